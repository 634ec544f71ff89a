package berth

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/reserve"
)

// A restore builds a whole home inside the empty one. It takes effect when that folder gets its second name, and from
// then on it is finished by whoever next takes the home.
const (
	restoringHome = ".berth-restoring"
	restoredHome  = ".berth-restored"
)

// Restore makes an empty home a new incarnation of the server that a backup was taken of, whole or not at all. The boxes
// that were live stay the original's until they are adopted. An empty dir means the default home.
//
// Like Start, it needs Init. Whoever can change a backup can do all that an admin can, so restore only your own.
func Restore(ctx context.Context, dir string, from io.Reader) (protocol.Restored, error) {
	at, err := home.Find(dir)
	if err != nil {
		return protocol.Restored{}, err
	}
	unlock, err := at.Lock()
	if err != nil {
		return protocol.Restored{}, err
	}
	defer unlock()
	defer os.Remove(at.Path(path.Dir(home.Socket))) // which the lock has made, unless it holds something
	report, err := restore(ctx, at, from)
	if err != nil {
		return protocol.Restored{}, explainRestore(ctx, at, err)
	}
	return report, nil
}

func restore(ctx context.Context, at home.Dir, from io.Reader) (protocol.Restored, error) {
	if err := finishRestore(at); err != nil {
		return protocol.Restored{}, err
	}
	if err := checkEmpty(at); err != nil {
		return protocol.Restored{}, err
	}
	reader, err := backup.NewReader(from)
	if err != nil {
		return protocol.Restored{}, err
	}
	report, err := build(ctx, home.Dir(at.Path(restoringHome)), reader)
	if err == nil {
		crashpoint.Reach("restore.built")
		err = backup.Flush(at.Path(restoringHome))
	}
	if err == nil {
		err = os.Rename(at.Path(restoringHome), at.Path(restoredHome))
	}
	report.Home = string(at)
	return report, errors.Join(err, finishRestore(at))
}

func checkEmpty(at home.Dir) error {
	entries, err := os.ReadDir(string(at))
	for _, entry := range entries {
		if !slices.Contains([]string{path.Dir(home.Socket), home.ServerLog, "lost+found"}, entry.Name()) {
			return protocol.Errorf(protocol.CodeHomeNotEmpty, "set BERTH_HOME to a new or empty folder",
				"a backup is only restored into an empty home, and %s holds %.100q", at, entry.Name())
		}
	}
	return err
}

func explainRestore(ctx context.Context, at home.Dir, err error) error {
	failed, unfinished := errors.AsType[backup.Failed](err)
	coded, _ := errors.AsType[*protocol.Error](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case unfinished:
		return backup.Damaged("the server could not finish it: %.500s", failed.Cause.Message)
	case coded != nil && coded.Code == protocol.CodeLogDamaged:
		return backup.Damaged("%s", coded.Message)
	case coded != nil:
		return coded
	case reserve.IsNoSpace(err):
		return protocol.Errorf(protocol.CodeDiskFull, "free about twice the backup's size, then restore again", "there is no room in %s: %v", at, err)
	}
	return at.Unusable(err)
}

// finishRestore deletes a restore that has not taken effect, and moves one that has into place. It is safe to repeat.
func finishRestore(at home.Dir) error {
	if _, err := os.Stat(at.Path(restoringHome)); err == nil {
		if err := demolish(at, restoringHome); err != nil {
			return err
		}
	}
	parts, err := os.ReadDir(at.Path(restoredHome))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = hostfs.SyncDir(string(at))
	}
	for i := 0; err == nil && i < len(parts); i++ {
		crashpoint.Reach("restore.moving")
		err = os.Rename(at.Path(restoredHome+"/"+parts[i].Name()), at.Path(parts[i].Name()))
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(at.Path(restoredHome)), hostfs.SyncDir(string(at)))
}
