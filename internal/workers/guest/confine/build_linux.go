//go:build amd64 || arm64

package confine

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Box is a built box, as its guest sees it.
type Box struct {
	Listener     *os.File
	Cgroup       *os.File // nil without a version 2 cgroup
	MemoryEvents *os.File // nil without a memory controller
	Self         *os.File // the guest's program; nil where the kernel would not give it read-only
	Network      *Network
	Report       Report

	plan *Plan
}

// Build carries out the plan. Afterwards the process can reach nothing of the host's but its listener, its log and its program.
func Build(plan *Plan) (*Box, error) {
	box := &Box{plan: plan}
	unix.Umask(0o022)
	if err := closeInherited(); err != nil {
		return box, Fail(StepGuest, "close inherited descriptors", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return box, Fail(StepNamespaces, "use the new mount namespace", err)
	}
	// These lie in the server's private folders, which the box's root may not be able to enter.
	base, err := os.OpenFile(plan.Base, unix.O_PATH, 0)
	if err != nil {
		return box, Fail(StepOverlay, "open the base layer", err)
	}
	defer base.Close()
	if plan.Cgroup != "" {
		if box.Cgroup, err = openDetached(plan.Cgroup); err != nil {
			return box, Fail(StepCgroups, "open the commands' cgroup", err)
		}
	}
	if plan.MemoryEvents != 0 {
		box.MemoryEvents = os.NewFile(uintptr(plan.MemoryEvents), "memory events")
	}

	box.Self = openSelf()
	if err := cloneMounts(plan.Mounts); err != nil {
		return box, err
	}

	if err := becomeRoot(plan.MustDropGroups); err != nil {
		return box, Fail(StepIDs, "become the box's root", err)
	}
	raised := make(chan error)
	go func() { // beside the mounts, of which it needs none
		err := raiseLoopback()
		box.Network = openNetwork()
		raised <- err
	}()
	if box.Report.Notes, err = enterRoot(plan, descriptorPath(int(base.Fd()))); err != nil {
		return box, err
	}
	if err := errors.Join(nameHost(plan.Hostname), <-raised); err != nil {
		return box, Fail(StepNamespaces, "set up the box's network", err)
	}
	if plan.User {
		if err := addUser(plan); err != nil {
			return box, Fail(StepIDs, "add the box's user", err)
		}
	}
	if box.Report.Placeholders, err = furnish(plan); err != nil {
		return box, err
	}
	// This is what keeps commands from tracing the guest and from using its entries in /proc.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return box, Fail(StepGuest, "shield the guest", err)
	}
	if err := install(boxFilter(), unix.SECCOMP_FILTER_FLAG_TSYNC); err != nil {
		return box, Fail(StepSeccomp, "install the system call filter", err)
	}

	unix.CloseOnExec(ListenerFD)
	err = unix.SetNonblock(ListenerFD, true)
	box.Listener = os.NewFile(ListenerFD, "listener")
	return box, err
}

// ConfineCommands restricts the calling thread, for good, to what a command may do.
func (b *Box) ConfineCommands() error {
	for _, tasks := range b.plan.Tasks {
		// A thread that moves itself takes no global lock, which would cost several milliseconds.
		_, err := unix.Write(int(tasks), []byte("0"))
		if err = errors.Join(err, unix.Close(int(tasks))); err != nil {
			return Fail(StepCgroups, "join the commands' cgroup", err)
		}
	}
	if err := limitCapabilities(); err != nil {
		return Fail(StepNamespaces, "drop capabilities", err)
	}
	program := commandFilter(unix.RLIMIT_LOCKS, b.plan.ProcessLimit != 0, slices.ContainsFunc(b.plan.Mounts, Mount.IsWritable))
	return Fail(StepSeccomp, "install the commands' system call filter", install(program, 0))
}

// closeInherited closes what the server's own parent left open. All that Go opens is marked close-on-exec.
func closeInherited() error {
	dir, err := os.Open("/proc/self/fd")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > ListenerFD && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	return err
}

// openDetached opens a file or folder as a mount of its own, so that ".." leads nowhere.
func openDetached(path string) (*os.File, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// openSelf opens this program on a read-only mount of its own. The box can reach the file of any process that it runs,
// and may be its owner, while all boxes start from that same file.
func openSelf() *os.File {
	self, err := openDetached("/proc/self/exe")
	if err != nil {
		return nil
	}
	if unix.MountSetattr(int(self.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}) != nil {
		_ = self.Close()
		return nil
	}
	return self
}

// becomeRoot uses package syscall, whose calls reach every thread both with and without cgo.
func becomeRoot(mustDropGroups bool) error {
	// With a single mapped id the kernel insists that a user keeps their groups.
	if err := syscall.Setgroups(nil); err != nil && mustDropGroups {
		return err
	}
	if os.Getuid() == 0 && os.Getgid() == 0 {
		return nil
	}
	return errors.Join(syscall.Setresgid(0, 0, 0), syscall.Setresuid(0, 0, 0))
}

func nameHost(name string) error {
	for path, text := range map[string]string{
		"/etc/hostname": name + "\n",
		"/etc/hosts":    "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t" + name + "\n",
	} {
		// An earlier run of the box may have left anything here, and that must not keep it from waking.
		_ = os.Remove(path)
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = file.WriteString(text)
			_ = file.Close()
		}
	}
	return errors.Join(unix.Sethostname([]byte(name)), unix.Setdomainname([]byte("(none)")))
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
