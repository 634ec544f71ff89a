//go:build amd64 || arm64

package confine

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// filter is a classic BPF program. It is put together by hand because it is installed at every boot: as ranges of
// numbers it is a fraction of the size of one test for each call, and the kernel compiles it that much sooner.
type filter = []unix.SockFilter

// Offsets into the kernel's struct seccomp_data, on a little-endian machine.
const (
	numberAt = 0
	archAt   = 4
)

func argumentAt(index uint32) uint32 { return 16 + 8*index }

var (
	allow   = verdict(unix.SECCOMP_RET_ALLOW)
	deny    = fail(unix.EPERM)
	unknown = fail(unix.ENOSYS)
)

// boxFilter is the allow-list for every thread in the box, the guest's included.
func boxFilter() filter {
	// Every other namespace needs a capability that no command has. The guest gives each command a cgroup namespace.
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	noNamespaces := filter{load(argumentAt(0)), jump(unix.BPF_JSET, namespaces, 0, 1), deny, allow}
	noFamily := fail(unix.EAFNOSUPPORT)
	return slices.Concat(
		// Another ABI numbers its calls differently, so it gets none.
		filter{load(archAt), jump(unix.BPF_JEQ, auditArch, 1, 0), verdict(unix.SECCOMP_RET_KILL_PROCESS), load(numberAt)},
		when(unix.SYS_CLONE, noNamespaces...),
		when(unix.SYS_UNSHARE, noNamespaces...),
		when(unix.SYS_SOCKETPAIR, slices.Concat(filter{load(argumentAt(0))}, when(unix.AF_UNIX, allow), filter{noFamily})...),
		when(unix.SYS_SOCKET, slices.Concat(
			filter{load(argumentAt(0))},
			when(unix.AF_UNIX, allow), when(unix.AF_INET, allow), when(unix.AF_INET6, allow),
			when(unix.AF_NETLINK, slices.Concat(
				filter{load(argumentAt(2))},
				when(unix.NETLINK_ROUTE, allow), when(unix.NETLINK_SOCK_DIAG, allow), filter{fail(unix.EPROTONOSUPPORT)},
			)...),
			filter{noFamily},
		)...),
		allowOnly(slices.Concat(allowedCalls, allowedArchCalls)),
	)
}

// commandFilter guards the resource limits that the guest relies on: its own, the one that marks each command's tree,
// and the limit on processes where no cgroup holds that.
func commandFilter(marker uint32, guardProcessLimit, writesToHost bool) filter {
	var modes filter
	if writesToHost {
		modes = noSetID()
	}
	guarded := when(marker, deny)
	if guardProcessLimit {
		guarded = append(guarded, when(unix.RLIMIT_NPROC, deny)...)
	}
	guarded = append(guarded, allow)
	return slices.Concat(
		filter{load(numberAt)},
		modes,
		when(unix.SYS_SETRLIMIT, append(filter{load(argumentAt(0))}, guarded...)...),
		when(unix.SYS_PRLIMIT64, slices.Concat(
			// With a null pointer for the new limit, the call only reads.
			filter{load(argumentAt(2)), jump(unix.BPF_JEQ, 0, 0, 3), load(argumentAt(2) + 4), jump(unix.BPF_JEQ, 0, 0, 1), allow},
			// Any thread's id would name the guest, so a process may change only its own limits.
			filter{load(argumentAt(0)), jump(unix.BPF_JEQ, 0, 1, 0), deny, load(argumentAt(1))},
			guarded,
		)...),
		filter{allow},
	)
}

// modeCall is a call that gives a file its mode. For one that opens, the argument before the mode holds the flags.
type modeCall struct {
	number, modeAt uint32
	opens          bool
}

// noSetID keeps set-id bits off files. They do nothing in a box, but on the host they would lend out the rights of a
// mounted folder's owner. A filter sees no paths, so this holds for all the box's files.
func noSetID() filter {
	const creates = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	// Its mode is out of a filter's sight, and programs fall back to openat.
	program := when(unix.SYS_OPENAT2, unknown)
	for _, call := range append([]modeCall{
		{unix.SYS_FCHMOD, 1, false}, {unix.SYS_FCHMODAT, 2, false}, {unix.SYS_FCHMODAT2, 2, false}, {unix.SYS_MKNODAT, 2, false}, {unix.SYS_OPENAT, 3, true},
	}, archModeCalls...) {
		check := filter{load(argumentAt(call.modeAt)), jump(unix.BPF_JSET, unix.S_ISUID|unix.S_ISGID, 0, 1), deny, allow}
		if call.opens {
			check = append(filter{load(argumentAt(call.modeAt - 1)), jump(unix.BPF_JSET, creates, 1, 0), allow}, check...)
		}
		program = append(program, when(call.number, check...)...)
	}
	return program
}

// allowOnly denies the calls between those listed. Higher ones are unknown, so that programs fall back to older ones.
func allowOnly(numbers []uint32) filter {
	slices.Sort(numbers)
	var program filter
	for len(numbers) > 0 {
		run := 1
		for run < len(numbers) && numbers[run] <= numbers[run-1]+1 {
			run++
		}
		program = append(program, jump(unix.BPF_JGT, numbers[run-1], 3, 0), jump(unix.BPF_JGE, numbers[0], 0, 1), allow, deny)
		numbers = numbers[run:]
	}
	return append(program, unknown)
}

// when runs body, which must end in a verdict, if the loaded word is value.
func when(value uint32, body ...unix.SockFilter) filter {
	return append(filter{jump(unix.BPF_JEQ, value, 0, uint8(len(body)))}, body...)
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, skipIfTrue, skipIfFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: skipIfTrue, Jf: skipIfFalse}
}

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func fail(errno unix.Errno) unix.SockFilter { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// install also sets no_new_privs, on the same threads as the filter.
func install(program filter, flags uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return errno
	}
	if thread != 0 {
		return fmt.Errorf("thread %d did not take the filter", thread)
	}
	return nil
}
