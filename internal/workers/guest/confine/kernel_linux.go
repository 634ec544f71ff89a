//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

var (
	devices     = []string{"null", "zero", "full", "random", "urandom", "tty"}
	deviceLinks = [][2]string{
		{"fd", "/proc/self/fd"}, {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
		{"ptmx", "pts/ptmx"},
	}
	// The box's root is nobody to the host, so the kernel refuses it most of these anyway.
	coveredViews = []string{
		"/proc/kcore", "/proc/kallsyms", "/proc/keys", "/proc/key-users", "/proc/timer_list", "/proc/sched_debug",
		"/proc/sysrq-trigger", "/proc/cmdline", "/proc/interrupts", "/proc/acpi", "/proc/scsi", "/sys/firmware",
	}
	readOnlyViews = []string{"/proc/sys", "/proc/irq", "/proc/bus"}
)

// mountDev makes one small file system for /dev and /dev/shm.
func mountDev(size int64) error {
	dev, err := mountPoint("/dev")
	if err != nil {
		return err
	}
	const bytesPerInode = 4096
	options := fmt.Sprintf("mode=755,size=%d,nr_inodes=%d", size, size/bytesPerInode)
	if err := unix.Mount("tmpfs", dev, "tmpfs", inert, options); err != nil {
		return err
	}
	var failures []error
	for _, name := range devices {
		target := dev + "/" + name
		failures = append(failures, unix.Mknod(target, unix.S_IFREG|0o666, 0), unix.Mount("/dev/"+name, target, "", unix.MS_BIND, ""))
	}
	for _, link := range deviceLinks {
		failures = append(failures, unix.Symlink(link[1], dev+"/"+link[0]))
	}
	return errors.Join(append(failures,
		unix.Mkdir(dev+"/shm", 0o755), unix.Chmod(dev+"/shm", 0o1777), unix.Mkdir(dev+"/pts", 0o755),
		unix.Mount("devpts", dev+"/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,max=256"),
	)...)
}

// mountKernelViews must run while the host's own are in sight, or the kernel refuses.
func mountKernelViews() error {
	if sys, err := mountPoint("/sys"); err == nil {
		// Programs use it only to count processors and the like, so a box can do without.
		_ = unix.Mount("sysfs", sys, "sysfs", inert|unix.MS_NOEXEC|unix.MS_RDONLY, "")
	}
	proc, err := mountPoint("/proc")
	if err != nil {
		return err
	}
	return unix.Mount("proc", proc, "proc", inert|unix.MS_NOEXEC, "")
}

func restrictKernelViews() error {
	// A filter cannot read the flags of clone3, so this is what keeps it from nesting a user namespace.
	if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
		return err
	}
	for _, view := range readOnlyViews {
		if err := bind(view, view, unix.MOUNT_ATTR_RDONLY); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	for _, view := range coveredViews {
		if err := cover(view, unix.MS_RDONLY); err != nil {
			return err
		}
	}
	return nil
}

// setBootID hides the host's, so that programs can tell when the box's processes have started afresh.
func setBootID() error {
	const source = "/dev/boot_id"
	id, err := os.ReadFile("/proc/sys/kernel/random/uuid")
	if err == nil {
		err = os.WriteFile(source, id, 0o444)
	}
	if err != nil {
		return err
	}
	return errors.Join(bind(source, "/proc/sys/kernel/random/boot_id", unix.MOUNT_ATTR_RDONLY), unix.Unlink(source))
}
