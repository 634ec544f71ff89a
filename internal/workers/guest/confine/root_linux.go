//go:build amd64 || arm64

package confine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// newRoot is where the box's root is put together. Any folder would do, and without an image this one exists anyway.
const newRoot = "root.work"

const inert = unix.MS_NOSUID | unix.MS_NODEV

// enterRoot builds the box's file system and leaves the host's behind. All paths that it gives to overlayfs are relative
// or its own, so commas and colons in the server's home do no harm.
func enterRoot(plan *Plan, base string) (notes []string, err error) {
	if plan.Image != "" {
		if err := makeFolder(newRoot, 0o700); err != nil {
			return nil, Fail(StepOverlay, "mount an overlay", err)
		}
	}
	if err := mountOverlay(cmp.Or(plan.Image, "root"), base, newRoot); err != nil {
		return nil, Fail(StepOverlay, "mount an overlay", err)
	}
	if err := inheritHomes(plan); err != nil {
		return nil, Fail(StepGuest, "copy the image's home folders", err)
	}
	for _, layer := range plan.Layers {
		note, err := mountLayer(layer)
		if err != nil {
			return nil, Fail(StepOverlay, "mount an overlay of "+layer.Path, err)
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	if err := errors.Join(mountFolder(WorkspaceFolder, "/workspace", 0o755), mountFolder(HomeFolder, "/root", 0o700)); err != nil {
		return nil, Fail(StepMounts, "mount the workspace", err)
	}
	if err := mountUserHome(plan.User); err != nil {
		return nil, Fail(StepMounts, "mount the user's home", err)
	}
	if err := mountDev(plan.SharedMemoryBytes); err != nil {
		return nil, Fail(StepMounts, "set up /dev", err)
	}
	if err := mountKernelViews(); err != nil {
		return nil, Fail(StepMounts, "mount /proc", err)
	}
	if err := pivot(); err != nil {
		return nil, Fail(StepMounts, "change the root", err)
	}

	// From here on, links that an earlier run of the box planted can lead nowhere but into the box.
	if err := restrictKernelViews(); err != nil {
		return nil, Fail(StepMounts, "restrict /proc", err)
	}
	if err := setBootID(); err != nil {
		return nil, Fail(StepMounts, "give the box its boot id", err)
	}
	return notes, nil
}

func pivot() error {
	if err := unix.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// mountOverlay is volatile, or each unmount would flush all of the host's file system.
func mountOverlay(name, lower, target string) error {
	upper, work := name+".upper", name+".work"
	if err := makeFolder(upper, 0o755); err != nil {
		return err
	}
	if err := unix.Mkdir(work, 0o700); errors.Is(err, unix.EEXIST) {
		// The marker refuses a second mount, in case the host crashed and recent writes are missing. A box is better off
		// with the rest of its files than with none.
		_ = unix.Unlink(work + "/work/incompat/volatile/dirty")
		_ = unix.Rmdir(work + "/work/incompat/volatile")
	} else if err != nil {
		return err
	}
	return unix.Mount("overlay", target, "overlay", inert, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile", lower, upper, work))
}

func mountLayer(layer Layer) (note string, err error) {
	name := strings.ReplaceAll(layer.Path[1:], "/", "-")
	target, err := mountPoint(layer.Path)
	if err != nil {
		return "", err
	}
	if layer.Mapped != 0 {
		// The lower layer has to be mounted somewhere, and beneath its own overlay it is out of reach.
		err := unix.MoveMount(int(layer.Mapped), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
		if err = errors.Join(err, unix.Close(int(layer.Mapped))); err != nil {
			return "", err
		}
		if err := mountOverlay(name, target, target); !errors.Is(err, unix.EINVAL) {
			return "", err
		}
		if err := unix.Unmount(target, 0); err != nil {
			return "", err
		}
		note = UnmappedNote(layer.Path)
	}

	lower := layer.Path
	if len(layer.Writable) > 0 {
		if err := mountEmptyFolders(target, layer.Writable); err != nil {
			return "", err
		}
		lower = target + ":" + lower
	}
	if err := mountOverlay(name, lower, target); !errors.Is(err, unix.EINVAL) {
		return note, err
	}
	// A user namespace may not look beneath the host's mounts, and so cannot overlay a folder that has any.
	return layer.Path + " is read-only in this box, because the host has other file systems mounted below it",
		bind(layer.Path, target, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

// mountEmptyFolders makes a layer that gives the box's root those folders, as a merged folder takes its owner from the
// highest layer. It is in memory because making and deleting folders on disk is much of a short-lived box's cost.
func mountEmptyFolders(target string, folders []string) error {
	if err := unix.Mount("tmpfs", target, "tmpfs", inert, "mode=755,size=4k"); err != nil {
		return err
	}
	for _, folder := range folders {
		if err := unix.Mkdir(path.Join(target, folder), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// UnmappedNote tells the user of a box that the host could not map a layer's owners.
func UnmappedNote(path string) string {
	return "existing files in " + path + " cannot be changed in this box, because the host cannot map their owners (idmapped mounts)"
}

func mountFolder(folder, at string, mode uint32) error {
	target, err := mountPoint(at)
	if err = errors.Join(err, makeFolder(folder, mode)); err != nil {
		return err
	}
	return bind(folder, target, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

// mountPoint makes sure that a path in the new root is a folder and not a link, which would lead out into the host.
// Its parent must be the root or a mount point itself.
func mountPoint(at string) (string, error) {
	target := newRoot + at
	var stat unix.Stat_t
	if err := unix.Lstat(target, &stat); err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return target, nil
	}
	_ = unix.Unlink(target)
	return target, unix.Mkdir(target, 0o755)
}

func makeFolder(path string, mode uint32) error {
	if err := unix.Mkdir(path, mode); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func bind(source, target string, attributes uint64) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
}

// cover makes a file or folder look empty. What the guest cannot reach, no command can.
func cover(path string, flags uintptr) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EACCES):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		return unix.Mount("tmpfs", path, "tmpfs", inert|flags, "mode=755,size=1m")
	}
	return unix.Mount(os.DevNull, path, "", unix.MS_BIND, "")
}
