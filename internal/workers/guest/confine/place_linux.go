//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/chore"
)

// maxPlaceholderBytes keeps a Report within its packet. What is not reported counts as the box's own work.
const maxPlaceholderBytes = 32 << 10

var errOnHost = errors.New("that would write to the host")

// placer makes mount points among whatever an earlier run of the box has left. It writes only to the box's own file
// systems, which it knows by their mounts and not by any path.
type placer struct {
	own       map[uint64]bool
	workspace uint64
	waking    bool
	made      []chore.Placeholder
	madeBytes int
}

func newPlacer(own []string, waking bool) *placer {
	p := &placer{own: map[uint64]bool{}, workspace: mountOf(unix.AT_FDCWD, "/workspace"), waking: waking}
	p.own[p.workspace] = true
	for _, path := range own {
		p.own[mountOf(unix.AT_FDCWD, path)] = true
	}
	delete(p.own, 0)
	return p
}

// mountOf returns 0 if it cannot tell.
func mountOf(parent int, name string) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(parent, name, unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id
}

// place opens a clean, absolute path, after making it a folder, a file or that link.
func (p *placer) place(at string, kind uint32, linkTo string) (int, error) {
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	for rest := at[1:]; rest != "" && err == nil; {
		parent := fd
		var name string
		if name, rest, _ = strings.Cut(rest, "/"); rest == "" {
			fd, err = p.step(parent, name, "", kind, linkTo)
		} else {
			fd, err = p.step(parent, name, rest, unix.S_IFDIR, "")
		}
		_ = unix.Close(parent)
	}
	return fd, err
}

func (p *placer) step(parent int, name, rest string, kind uint32, linkTo string) (int, error) {
	open := func() (int, error) { return unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0) }
	var stat unix.Stat_t
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return 0, err
	}
	found := stat.Mode & unix.S_IFMT
	if found == unix.S_IFLNK && kind == unix.S_IFDIR {
		if fd, ok := p.follow(parent, name, rest); ok {
			return fd, nil
		}
	}
	if found == kind && (kind != unix.S_IFLNK || leadsTo(parent, name, linkTo)) {
		return open()
	}
	if !p.own[mountOf(parent, "")] {
		return 0, errOnHost
	}
	if found != 0 {
		if err := p.displace(parent, name, found, kind); err != nil {
			return 0, err
		}
	}
	switch kind {
	case unix.S_IFDIR:
		err = unix.Mkdirat(parent, name, 0o755)
	case unix.S_IFLNK:
		err = unix.Symlinkat(linkTo, parent, name)
	default:
		err = unix.Mknodat(parent, name, unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return 0, err
	}
	p.note(parent, name, linkTo)
	return open()
}

func leadsTo(parent int, name, target string) bool {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(parent, name, text)
	return err == nil && string(text[:n]) == target
}

// follow takes a link, such as /bin, to a folder of the box's own, or to a mounted one in which nothing has to be made.
func (p *placer) follow(parent int, name, rest string) (int, bool) {
	fd, err := unix.Openat2(parent, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return 0, false
	}
	target, _ := os.Readlink(descriptorPath(fd))
	if target != "/" && !IsKernelView(target) && (p.own[mountOf(fd, "")] || unix.Faccessat(fd, "./"+rest, unix.F_OK, 0) == nil) {
		return fd, true
	}
	_ = unix.Close(fd)
	return 0, false
}

// displace renames what is in the way, so that a box always wakes and loses nothing. In a new box, a file where a folder
// is wanted or the other way round is a mistake in the request.
func (p *placer) displace(parent int, name string, found, kind uint32) error {
	switch {
	case !p.waking && found == unix.S_IFDIR:
		return unix.EISDIR
	case !p.waking && found != unix.S_IFLNK && kind == unix.S_IFDIR:
		return unix.ENOTDIR
	}
	return unix.Renameat2(parent, name, parent, fmt.Sprintf("%.48s.displaced-%08x", name, rand.Uint32()), unix.RENAME_NOREPLACE)
}

func (p *placer) note(parent int, name, linkTo string) {
	folder, err := os.Readlink(descriptorPath(parent))
	if err != nil || mountOf(parent, "") != p.workspace {
		return
	}
	const overhead = 32
	made := chore.Placeholder{Path: []byte(strings.TrimPrefix(folder+"/"+name, "/workspace/"))}
	if linkTo != "" {
		made.LinkTo = []byte(linkTo)
	}
	if p.madeBytes += len(made.Path) + len(linkTo) + overhead; p.madeBytes <= maxPlaceholderBytes {
		p.made = append(p.made, made)
	}
}

// IsKernelView reports whether a clean path lies in /proc or /sys.
func IsKernelView(path string) bool {
	return strings.HasPrefix(path+"/", "/proc/") || strings.HasPrefix(path+"/", "/sys/")
}
