//go:build amd64 || arm64

package local

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/confine"
)

type owner struct{ uid, gid int }

// lendMounts makes the box's root stand for the owner of each mounted file or folder. Only root can, and only root must.
func (p *local) lendMounts(mounts []confine.Mount, program string, ids idMap) (notes []string, err error) {
	spaces := map[owner]*os.File{}
	defer func() {
		for _, space := range spaces {
			_ = space.Close()
		}
	}()
	for i, m := range mounts {
		if m.Host == nil {
			continue
		}
		tree, err := confine.CloneTree(string(m.Host))
		var stat unix.Stat_t
		if err == nil {
			mounts[i].Tree = confine.Descriptor(tree)
			err = unix.Fstat(tree, &stat)
		}
		if err != nil {
			errno, _ := errors.AsType[unix.Errno](err)
			return nil, &confine.Failure{Step: confine.StepPlace, Doing: "open it on the host", Errno: errno, Mount: i}
		}
		o := owner{int(stat.Uid), int(stat.Gid)}
		if spaces[o] == nil {
			if spaces[o], err = p.ownerSpace(o, program, ids); err != nil {
				return nil, err
			}
		}
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(spaces[o].Fd())})
		if err != nil && !m.ReadOnly {
			return nil, protocol.Errorf(protocol.CodeCannotEnforce, "mount it read-only, copy it in, or run berth as its owner",
				"cannot let the box write to %.200q as its owner: its file system, or one mounted below it, cannot map owners (%v)", m.Host, err)
		}
		if err != nil {
			notes = append(notes, fmt.Sprintf("in %.200q this box reads only what any user may, because the host cannot map its owners", m.At))
		}
	}
	return notes, nil
}

// ownerSpace returns a user namespace that turns the owner's ids into those of a box's root.
func (p *local) ownerSpace(o owner, program string, ids idMap) (*os.File, error) {
	helper, err := p.startHelper(program)
	if err != nil {
		return nil, err
	}
	defer helper.release()
	defer helper.abort()
	proc := "/proc/" + strconv.Itoa(helper.pid) + "/"
	if err := errors.Join(mapOwner(proc+"uid_map", o.uid, ids.rootUID()), mapOwner(proc+"gid_map", o.gid, ids.rootGID())); err != nil {
		return nil, confine.Fail(confine.StepNamespaces, "map ids in a user namespace", err)
	}
	return os.Open(proc + "ns/user")
}

// mapOwner leaves other ids as they are, since nobody can write to a file whose group is not mapped. It leaves out the
// box's other ids, so that no file on the host can come to have one.
func mapOwner(file string, id, root int) error {
	alone := fmt.Appendf(nil, "%d %d 1\n", id, root)
	table, next := slices.Clone(alone), 0
	gaps := [][2]int{{id, id + 1}, {root, root + idsPerBox}, {math.MaxUint32, math.MaxUint32}}
	slices.SortFunc(gaps, func(a, b [2]int) int { return a[0] - b[0] })
	for _, gap := range gaps {
		if next < gap[0] {
			table = fmt.Appendf(table, "%d %d %d\n", next, next, gap[0]-next)
		}
		next = max(next, gap[1])
	}
	if os.WriteFile(file, table, 0) == nil {
		return nil
	}
	// In a container, root does not have all the ids.
	return os.WriteFile(file, alone, 0)
}
