package deviceagent

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/filesync"
	"github.com/berthworks/berth/internal/scrub"
)

// flushTries is how many connections in a row may fail before a flush does.
const flushTries = 3

// folder keeps one pairing's sync connected for as long as no hold stands.
type folder struct {
	session    *session
	pairing    string
	label, dir string
	sync       *filesync.Session
	closed     context.Context
	markClosed context.CancelFunc
	wake       chan struct{} // to connect now
	moved      chan struct{} // the sync's status has changed

	// Under the session's lock:
	syncing, delivering *job
	transferring        bool

	mu        sync.Mutex
	floorMB   uint32
	failure   error
	failed    chan struct{} // closed and replaced at each failure
	delivered string
}

func openFolder(s *session, order devicelink.Order, dir string) (f *folder, err error) {
	f = &folder{session: s, pairing: order.ID, label: order.Label, dir: dir, wake: make(chan struct{}, 1), moved: make(chan struct{}, 1), failed: make(chan struct{})}
	f.sync, err = filesync.Open(filesync.Config{
		Local: dir, Exact: true, Remote: order.RemoteDir, State: s.Home.path(pairingsDir, order.ID), Ignore: order.Ignore, Private: []string{string(s.Home.Dir)},
		OnChange: func() {
			poke(s.changes)
			poke(f.moved)
		},
	})
	if err != nil {
		return nil, err
	}
	f.closed, f.markClosed = context.WithCancel(s.ctx)
	return f, nil
}

func (f *folder) converge(order devicelink.Order, settings Settings) {
	f.mu.Lock()
	f.floorMB = settings.DiskFloorMB
	f.mu.Unlock()
	f.syncing = f.syncing.keep(f.closed, !isHeld(order.HeldBy), f.staySynced)
	transferring := slices.Contains(order.HeldBy, events.HoldTransfer)
	if transferring && !f.transferring {
		if err := f.sync.ExpectDelivery(f.closed); err != nil {
			f.session.Logger.Warn("a transfer could not be noted", "folder", f.dir, "error", err)
		}
	}
	f.transferring = transferring
	f.delivering = f.delivering.keep(f.closed, order.Deliver && !isHeld(order.HeldBy, events.HoldTransfer), f.deliverCommits)
}

func (f *folder) close() {
	f.markClosed()
	f.syncing.end()
	f.delivering.end()
	if err := f.sync.Close(); err != nil {
		f.session.Logger.Warn("a sync did not end cleanly", "folder", f.dir, "error", err)
	}
}

func (f *folder) disk() *events.DiskReading {
	free, total, err := f.session.Space(f.dir)
	if err != nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return &events.DiskReading{FreeBytes: int64(free), TotalBytes: int64(total), FloorBytes: int64(f.floorMB) << 20}
}

func (f *folder) staySynced(ctx context.Context) {
	defer f.note(nil)
	persist(ctx, f.wake, func() bool {
		f.note(nil)
		stream, err := devicelink.Call{Kind: devicelink.Sync, Pairing: f.pairing, Disk: f.disk()}.Open(ctx, f.session.link)
		if err == nil {
			err = f.sync.Run(ctx, stream)
		}
		code := protocol.CodeOf(err)
		if ctx.Err() == nil && code != protocol.CodeUnavailable && code != protocol.CodeSyncHeld {
			f.note(err)
		}
		return code == protocol.CodeUnavailable
	})
}

func (f *folder) note(failure error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure = failure; failure != nil {
		close(f.failed)
		f.failed = make(chan struct{})
	}
	poke(f.session.changes)
}

// during runs work on the sync, and gives up when that is closed or keeps failing.
func (f *folder) during(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() { cancel(f.awaitFailures(ctx)) })
	poke(f.wake)
	if err := work(ctx); err == nil || ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

func (f *folder) awaitFailures(ctx context.Context) error {
	for failures := 0; ; failures++ {
		f.mu.Lock()
		failure, failed := f.failure, f.failed
		f.mu.Unlock()
		if failures >= flushTries && failure != nil {
			return failure
		}
		select {
		case <-failed:
		case <-f.closed.Done():
			return fmt.Errorf("the sync of %s has ended, or its settings have changed", f.dir)
		case <-ctx.Done():
			return nil
		}
	}
}

func shortened(texts []string) (short []string) {
	for _, text := range texts {
		short = append(short, scrub.Shorten(text, maxSaid))
	}
	return short
}

func (f *folder) state() devicelink.State {
	status := f.sync.Status()
	state := devicelink.State{Phase: status.Phase, Halted: &status.Halted, Disk: f.disk(), PairingProgress: protocol.PairingProgress{
		Conflicts: status.Conflicts, ConflictPaths: shortened(status.ConflictPaths), Leftovers: shortened(status.Leftovers), Problems: shortened(status.Problems),
		Files: status.Files, Bytes: status.Bytes, Done: status.Done, Total: status.Total, SyncedAt: status.SyncedAt.UTC(),
	}}
	if status.Polling != "" {
		state.Notes = append(state.Notes, status.Polling)
	}
	for _, rule := range shortened(status.KeptRules) {
		state.Notes = append(state.Notes, "the box has taken out a rule, which still counts: "+rule)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if state.Delivered = f.delivered; f.failure != nil {
		state.Phase, state.Failure = "failing", wordsOf(f.failure)
	} else if state.Phase == "idle" {
		state.Phase = "connecting"
	}
	return state
}
