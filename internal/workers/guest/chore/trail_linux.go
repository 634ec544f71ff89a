package chore

import "golang.org/x/sys/unix"

// noFolder is a descriptor with which every call fails.
const noFolder = -1

// trail follows a walk through the folders of the same names in an earlier mark, as far as that has them.
type trail []int

// begin takes the path of that mark, which may be empty or gone.
func (t *trail) begin(mark string) { t.open(unix.AT_FDCWD, mark) }

func (t *trail) enter(name string) { t.open(t.here(), name) }

func (t *trail) open(parent int, name string) {
	folder, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		folder = noFolder
	}
	*t = append(*t, folder)
}

func (t *trail) leave() {
	if t.here() != noFolder {
		_ = unix.Close(t.here()) // nothing was written
	}
	*t = (*t)[:len(*t)-1]
}

func (t *trail) here() int { return (*t)[len(*t)-1] }
