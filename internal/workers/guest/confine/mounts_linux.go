//go:build amd64 || arm64

package confine

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/chore"
)

// CloneTree returns a detached copy of the mounts at a path that has no links in it, and refuses one that has gained any.
func CloneTree(path string) (int, error) {
	at, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return 0, err
	}
	defer unix.Close(at)
	return unix.OpenTree(at, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
}

// cloneMounts must run while the host's files are in sight.
func cloneMounts(mounts []Mount) error {
	for i, m := range mounts {
		if m.Host == nil || m.Tree != 0 {
			continue
		}
		tree, err := CloneTree(string(m.Host))
		if err != nil {
			return mountFailure(i, "open it on the host", err)
		}
		mounts[i].Tree = Descriptor(tree)
	}
	return nil
}

func mountFailure(index int, doing string, err error) error {
	errno, _ := errors.AsType[unix.Errno](err)
	if errors.Is(err, errOnHost) {
		doing = "make its place within another mount, where it does not exist"
	}
	return &Failure{Step: StepPlace, Doing: doing, Errno: errno, Mount: index}
}

// furnish covers what is hidden, and adds the plan's mounts, links and folder. It runs after the host's root has gone,
// and last, so that nothing else that the guest writes can land in a mount.
func furnish(plan *Plan) ([]chore.Placeholder, error) {
	own := []string{"/", "/root", UserHome, "/dev"}
	var covers []int
	for _, hidden := range plan.Hide {
		// Left writable for now, as mount points may be needed in it.
		if err := cover(string(hidden), 0); err != nil {
			return nil, Fail(StepMounts, "hide the host's private files", err)
		}
		if fd, err := unix.Open(string(hidden), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(fd)
			own, covers = append(own, string(hidden)), append(covers, fd)
		}
	}
	var made []chore.Placeholder
	if len(plan.Mounts) > 0 || plan.Dir != nil {
		for _, layer := range plan.Layers {
			own = append(own, layer.Path)
		}
		p := newPlacer(own, plan.Waking)
		for i, m := range plan.Mounts {
			if err := p.mount(m); err != nil {
				return nil, mountFailure(i, "put it in its place", err)
			}
		}
		// What a box did to its working folder must not keep it from waking.
		if err := p.folder(string(plan.Dir), plan.User); err != nil && !plan.Waking {
			return nil, mountFailure(len(plan.Mounts), "make it", err)
		}
		made = p.made
	}
	for _, fd := range covers {
		if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return nil, Fail(StepMounts, "hide the host's private files", err)
		}
	}
	return made, nil
}

func (p *placer) folder(at string, forUser bool) error {
	if info, err := os.Stat(at); at == "" || (err == nil && info.IsDir()) {
		return nil
	}
	p.waking = false
	fd, err := p.place(at, unix.S_IFDIR, "")
	if err != nil {
		return err
	}
	if forUser {
		err = unix.Fchownat(fd, "", userID, userID, unix.AT_EMPTY_PATH)
	}
	return errors.Join(err, unix.Close(fd))
}

func (p *placer) mount(m Mount) error {
	kind, tree := uint32(unix.S_IFLNK), int(m.Tree)
	if m.Host != nil {
		defer unix.Close(tree)
		var stat unix.Stat_t
		if err := unix.Fstat(tree, &stat); err != nil {
			return err
		}
		kind = stat.Mode & unix.S_IFMT
	}
	point, err := p.place(string(m.At), kind, string(m.LinkTo))
	if err != nil {
		return err
	}
	defer unix.Close(point)
	if m.Host == nil {
		return nil
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if m.ReadOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		return err
	}
	if err := unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return err
	}
	for _, hidden := range m.Hide {
		if err := coverWithin(tree, string(hidden), !m.ReadOnly); err != nil {
			return err
		}
	}
	return nil
}

// coverWithin can pin the folders on the way by making mount points of them. A box that renamed one could put a home of
// its own making in the place of berth's.
func coverWithin(tree int, hidden string, pin bool) error {
	way := descriptorPath(tree)
	for name := range strings.SplitSeq(path.Dir(hidden), "/") {
		if way += "/" + name; pin && name != "." {
			if err := bind(way, way, unix.MOUNT_ATTR_NOSUID); err != nil && !errors.Is(err, unix.EACCES) {
				return err
			}
		}
	}
	return cover(way+"/"+path.Base(hidden), unix.MS_RDONLY)
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
