//go:build amd64 || arm64

package local

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

const badNumber = ^uintptr(0)

// filteredCalls have arguments that do nothing, and that a kernel with no filter would answer otherwise.
var filteredCalls = []struct {
	name string
	call [4]uintptr
	want unix.Errno
}{
	{"mount", [4]uintptr{unix.SYS_MOUNT}, unix.EPERM},
	{"umount2", [4]uintptr{unix.SYS_UMOUNT2, 0, badNumber}, unix.EPERM},
	{"open_tree", [4]uintptr{unix.SYS_OPEN_TREE, badNumber}, unix.EPERM},
	{"chroot", [4]uintptr{unix.SYS_CHROOT}, unix.EPERM},
	{"setns", [4]uintptr{unix.SYS_SETNS, badNumber}, unix.EPERM},
	{"unshare a user namespace", [4]uintptr{unix.SYS_UNSHARE, unix.CLONE_NEWUSER}, unix.EPERM},
	{"clone a user namespace", [4]uintptr{unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS}, unix.EPERM},
	{"keyctl", [4]uintptr{unix.SYS_KEYCTL, badNumber}, unix.EPERM},
	{"bpf", [4]uintptr{unix.SYS_BPF, badNumber}, unix.EPERM},
	{"io_uring_setup", [4]uintptr{unix.SYS_IO_URING_SETUP}, unix.EPERM},
	{"userfaultfd", [4]uintptr{unix.SYS_USERFAULTFD, badNumber}, unix.EPERM},
	{"perf_event_open", [4]uintptr{unix.SYS_PERF_EVENT_OPEN}, unix.EPERM},
	{"name_to_handle_at", [4]uintptr{unix.SYS_NAME_TO_HANDLE_AT, badNumber}, unix.EPERM},
	{"a packet socket", [4]uintptr{unix.SYS_SOCKET, unix.AF_PACKET, badNumber}, unix.EAFNOSUPPORT},
	{"a socket to the hypervisor", [4]uintptr{unix.SYS_SOCKET, unix.AF_VSOCK, badNumber}, unix.EAFNOSUPPORT},
	{"a netfilter socket", [4]uintptr{unix.SYS_SOCKET, unix.AF_NETLINK, badNumber, unix.NETLINK_NETFILTER}, unix.EPROTONOSUPPORT},
	{"change the mark of its tree", [4]uintptr{unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, 1}, unix.EPERM},
	{"change the guest's limits", [4]uintptr{unix.SYS_PRLIMIT64, 1, unix.RLIMIT_NOFILE, 1}, unix.EPERM},
	{"a call from the future", [4]uintptr{1000}, unix.ENOSYS},
	{"an allowed socket", [4]uintptr{unix.SYS_SOCKET, unix.AF_INET, badNumber}, unix.EINVAL},
	{"change its other limits", [4]uintptr{unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, 1}, unix.EFAULT},
}

func init() { roles["make calls"] = makeCalls }

func makeCalls([]string) (failures error) {
	for _, c := range filteredCalls {
		if _, _, got := unix.Syscall6(c.call[0], c.call[1], c.call[2], c.call[3], 0, 0, 0); got != c.want {
			failures = errors.Join(failures, fmt.Errorf("%s: got %q, want %q", c.name, unix.ErrnoName(got), unix.ErrnoName(c.want)))
		}
		fmt.Println(c.name)
	}
	return failures
}

func TestSystemCallsAreFiltered(t *testing.T) {
	b := boot(t, open(t), provider.Spec{})
	if made := strings.Count(b.play("make calls"), "\n"); made != len(filteredCalls) {
		t.Errorf("%d of %d calls were made", made, len(filteredCalls))
	}
	// No filter can read the flags of clone3.
	b.wantOutput("cat /proc/sys/user/max_user_namespaces", "0\n")
	b.wantOutput(`cat /proc/1/task/*/status | grep Seccomp: | sort -u`, "Seccomp:\t2\n")
}

func TestCommandsKeepFewCapabilities(t *testing.T) {
	const kept = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
		1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE
	want := fmt.Sprintf("CapInh:\t%016x\nCapPrm:\t%016[2]x\nCapEff:\t%016[2]x\nCapBnd:\t%016[2]x\nCapAmb:\t%016[1]x\nNoNewPrivs:\t1\n", 0, kept)
	b := boot(t, open(t), provider.Spec{})
	b.wantOutput(`grep -E '^(Cap|NoNewPrivs)' /proc/self/status`, want)
	b.wantOutput(`umask; grep -E '^Sig(Blk|Ign)' /proc/self/status | tr -d '0\t'`, "0022\nSigBlk:\nSigIgn:\n")
	if os.Geteuid() == 0 {
		b.wantOutput("id -G", "0\n")
	}
}

func TestCommandsCannotDisturbTheGuest(t *testing.T) {
	b := boot(t, open(t), provider.Spec{})
	b.sh(`for signal in $(seq 64); do kill -$signal 1; done`)
	b.sh(`sleep 1000 & kill -KILL -1; :`)
	b.wantOutput(`for entry in environ mem fd/2 root/etc/passwd exe; do if true < /proc/1/$entry; then echo $entry; fi; done`, "")

	// The guest's log and its program lie on the host.
	b.sh("ln -s /proc/self/fd/2 log; ln -s /proc/self/exe program")
	for _, link := range []string{"log", "program"} {
		_, err := b.ReadFile(patient(t), link)
		wantRefusal(t, err, protocol.CodeFileRefused, "")
	}
	_ = b.WriteFile(patient(t), "log", 0o644, strings.NewReader("planted"))
	if log, err := os.ReadFile(b.folder.path(logFile)); err != nil || len(log) > 0 {
		t.Errorf("the guest's log holds %q, %v", log, err)
	}
}
