//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/confine"
)

// attempt does a chore that can be repeated, and starts a helper only if the server itself may not.
func (p *local) attempt(ctx context.Context, c chore.Chore) (changed bool, err error) {
	changed, err = c.Run(ctx, nil, nil)
	if errors.Is(err, fs.ErrPermission) {
		return p.perform(ctx, c, nil, nil)
	}
	return changed, err
}

// delete removes a folder that may hold a box's files.
func (p *local) delete(ctx context.Context, path string) error {
	_, err := p.attempt(ctx, chore.New(chore.Delete, p.dir, path))
	return err
}

// perform does a chore with power over all of a box's files. At most one of in and out is given.
func (p *local) perform(ctx context.Context, c chore.Chore, in io.Reader, out io.Writer) (changed bool, err error) {
	if os.Geteuid() == 0 {
		return c.Run(ctx, in, out)
	}
	ids, err := p.ids()
	if err != nil {
		return false, err
	}
	program, _, err := p.sharedFiles(ids)
	if err != nil {
		return false, err
	}
	plan := &confine.Plan{Chore: &c}
	if in != nil || out != nil {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return false, err
		}
		var ours *os.File
		if in != nil {
			ours, plan.Input = os.NewFile(uintptr(ends[1]), "archive"), confine.Descriptor(ends[0])
			out = ours
		} else {
			ours, plan.Output = os.NewFile(uintptr(ends[0]), "archive"), confine.Descriptor(ends[1])
			in = ours
		}
		relayed := make(chan error)
		go func() {
			_, err := io.Copy(out, in)
			relayed <- errors.Join(err, ours.Close())
		}()
		defer func() {
			plan.Close()
			err = errors.Join(err, <-relayed)
		}()
	}
	helper, err := p.startHelper(program)
	if err != nil {
		return false, err
	}
	defer helper.release()
	defer helper.abort()
	if _, err := ids.apply(ctx, helper.pid); err != nil {
		return false, err
	}
	report, err := helper.carryOut(ctx, plan)
	if err == nil {
		crashpoint.Reach("local.helper.done")
	}
	return report.Changed, err
}

// startHelper starts a guest that has a user namespace but no box. It ends when the server does.
func (p *local) startHelper(program string) (*child, error) {
	return launch{
		dir: p.dir, program: filepath.Join(guestsFolder, program), log: os.DevNull, id: "helper",
		namespaces: unix.CLONE_NEWUSER | unix.CLONE_NEWPID,
	}.start()
}
