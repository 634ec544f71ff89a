package berth

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/logstore"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/reserve"
)

// A repair builds the new log beside the old one. The new anchor gets its name last, and from then on the repair is
// finished by whoever next takes the home.
const (
	mendedLog        = home.Log + ".mended"
	mendedAnchor     = home.Anchor + ".mended"
	unfinishedAnchor = mendedLog + "/anchor"
)

// Repair makes a damaged log whole again, in a home that no server is using. It saves every commit that is intact, puts a
// loss record in the place of each of the others, and keeps the damaged store. A log that is whole is left as it is.
// An empty dir means the default home.
func Repair(ctx context.Context, dir string) (protocol.Repair, error) {
	at, err := home.Find(dir)
	if err != nil {
		return protocol.Repair{}, err
	}
	unlock, err := at.Lock()
	if err != nil {
		return protocol.Repair{}, err
	}
	defer unlock()
	report, err := repair(ctx, at)
	if err != nil && protocol.CodeOf(err) == "" && ctx.Err() == nil {
		_ = at.Remove(mendedLog)
		if reserve.IsNoSpace(err) {
			return report, protocol.Errorf(protocol.CodeDiskFull, "free as much space as the log takes, then repair again", "there is no room for a second copy of the log: %v", err)
		}
		return report, at.Unusable(err)
	}
	return report, err
}

// checkLogIsOwn keeps a repair from taking a log that is elsewhere for one that has been lost.
func checkLogIsOwn(at home.Dir) error {
	settings, settingsErr := loadNodeSettings(at)
	member, err := fleet.Open(fleet.Config{Dir: at.Path(home.Fleet)})
	if err = cmp.Or(settingsErr, err); err == nil && (settings.ExternalLog || member != nil && !member.LeadsAlone()) {
		return protocol.Errorf(protocol.CodeHomeUnusable, "a damaged replica is fetched again from the others; if all are damaged, restore a backup",
			"%s has no log of its own to repair, as that is kept by a cluster", at)
	}
	return err
}

func repair(ctx context.Context, at home.Dir) (protocol.Repair, error) {
	if _, err := finishRepair(at); err != nil {
		return protocol.Repair{}, err
	}
	if err := checkLogIsOwn(at); err != nil {
		return protocol.Repair{}, err
	}
	remains := salvage(at)
	anchor := at.Path(home.Anchor)
	mended, err := engine.Mend(ctx, remains, anchor, nil, "")
	report := protocol.Repair{Commits: mended.Commits, Lost: append([]events.LostRange{}, mended.Lost...)}
	if err != nil || len(mended.Lost) == 0 && opensWhole(ctx, at, mended.Commits) {
		return report, err
	}

	if err := at.Remove(mendedLog); err != nil {
		return report, err
	}
	fresh, err := openQuietly(ctx, at.Path(mendedLog), 0)
	if err != nil {
		return report, err
	}
	_, err = engine.Mend(ctx, remains, anchor, fresh, at.Path(unfinishedAnchor))
	if err := errors.Join(err, fresh.Close()); err != nil {
		return report, err
	}
	if err := os.Rename(at.Path(unfinishedAnchor), at.Path(mendedAnchor)); err != nil {
		return report, err
	}
	report.Repaired = true
	report.KeptAt, err = finishRepair(at)
	return report, err
}

// salvage reads the log's files. The projections can know of a later commit than the anchor does, after a power cut.
func salvage(at home.Dir) engine.Remains {
	remains := engine.Remains{Salvage: logstore.Salvage(at.Path(home.Log))}
	if store, err := projections.Open(at.Path(home.Projections), slog.New(slog.DiscardHandler), func() {}); err == nil {
		remains.Reached = engine.StatusIn(store)
		_ = store.Close() // it was only read
	}
	return remains
}

func openQuietly(ctx context.Context, dir string, anchored uint64) (*logstore.Store, error) {
	return logstore.Open(ctx, logstore.Config{Dir: dir, Anchored: anchored, OnDiskFull: func() {}, Logger: slog.New(slog.DiscardHandler)})
}

// opensWhole reports whether JetStream can serve a log whose commits are all intact: its own files may not be.
func opensWhole(ctx context.Context, at home.Dir, commits uint64) bool {
	store, err := openQuietly(ctx, at.Path(home.Log), commits)
	if err != nil {
		return false
	}
	defer store.Close()
	last, err := store.Last(ctx)
	return err == nil && last == commits && store.Check(commits) == nil
}

// finishRepair puts a mended log in the place of the damaged one, if there is one. Each step is safe to repeat.
// Whoever takes a home calls it first, so it also deals with a restore that was cut off.
func finishRepair(at home.Dir) (keptAt string, err error) {
	if err := finishRestore(at); err != nil {
		return "", err
	}
	ready, err := os.Stat(at.Path(mendedAnchor))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	keptAt = filepath.Join(at.Path(home.Damaged), ready.ModTime().UTC().Format("20060102T150405.000Z"))
	if err := os.MkdirAll(keptAt, 0o700); err != nil {
		return "", err
	}
	if _, err := os.Stat(at.Path(mendedLog)); err == nil {
		for _, part := range []string{home.Projections, home.Anchor, home.Log} {
			if err := os.Rename(at.Path(part), filepath.Join(keptAt, part)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
		if err := os.Rename(at.Path(mendedLog), at.Path(home.Log)); err != nil {
			return "", err
		}
	}
	if err := os.Rename(at.Path(mendedAnchor), at.Path(home.Anchor)); err != nil {
		return "", err
	}
	return keptAt, hostfs.SyncDir(string(at))
}
