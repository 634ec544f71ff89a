package home

import (
	"context"
	"errors"
	"os"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
)

const (
	// lockWait outlasts a look by InUse, and the last moments of a server that was killed.
	lockWait = 500 * time.Millisecond
	lockPoll = 5 * time.Millisecond
)

// Lock takes the home for this process, until unlock is called or the process ends. It creates the home if there is none.
func (d Dir) Lock() (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	if unlock, err = d.lock(ctx, d.serverLock()); errors.Is(err, context.DeadlineExceeded) {
		return nil, protocol.Errorf(protocol.CodeHomeInUse, "use that server, stop it with `berth server stop`, or set BERTH_HOME to another folder",
			"another berth is already using %s", d)
	}
	return unlock, err
}

// LockStart waits until no other command is starting a server for this home.
func (d Dir) LockStart(ctx context.Context) (unlock func(), err error) {
	return d.lock(ctx, flock.New(d.Path(startLock)))
}

// serverLock is on the folder itself where that can be, since a file could be deleted and let a second server in.
func (d Dir) serverLock() *flock.Flock {
	if runtime.GOOS == "windows" {
		return flock.New(d.Path(serverLock))
	}
	return flock.New(string(d), flock.SetFlag(os.O_RDONLY))
}

func (d Dir) lock(ctx context.Context, lock *flock.Flock) (unlock func(), err error) {
	if err := d.checkOwner(); err != nil {
		return nil, err
	}
	if err := hostfs.MakeDir(d.Path(run)); err != nil {
		return nil, d.Unusable(err)
	}
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, d.Unusable(err)
	}
	return func() { _ = lock.Close() }, nil // the lock also ends with the process
}

// InUse reports whether a process holds the home.
func (d Dir) InUse() bool {
	lock := d.serverLock()
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// MarkBackground records whether the home's server is one that a command started. The mark outlasts a crash, and tells
// the clients of that server that it is theirs to start again.
func (d Dir) MarkBackground(marked bool) {
	// At worst those clients wait, and the next command starts the server.
	if marked {
		_ = os.WriteFile(d.Path(background), nil, 0o600)
	} else {
		_ = os.Remove(d.Path(background))
	}
}

// ServedInBackground reads that mark.
func (d Dir) ServedInBackground() bool {
	_, err := os.Stat(d.Path(background))
	return err == nil
}
