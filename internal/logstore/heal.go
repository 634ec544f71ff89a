package logstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/timespan"
)

// A damaged replica is healed in one of two ways. Bytes that went bad are mended in place from another replica, which
// Raft never learns of. If that cannot be done, as when JetStream got there first and cut the file off, the replica is
// condemned: its server stops voting, waits until the others hold all it ever acknowledged, and starts again with nothing.
const (
	// cleanMark exists while the replica is closed in good order.
	cleanMark = "closed"
	// condemnedMark holds the reason, from the verdict until the files are set aside.
	condemnedMark = "condemned"
	// asideDir keeps the files that were last set aside.
	asideDir = "set-aside"

	watchInterval = 100 * time.Millisecond
	retryInterval = 2 * time.Second
	// A scrub reads a block file, of up to 8 MiB, every scrubPause.
	firstScrub    = time.Minute
	scrubInterval = 6 * time.Hour
	scrubPause    = 250 * time.Millisecond
	// suspicionRest is the least time between two checks that a failed read sets off.
	suspicionRest = 30 * time.Second
)

// checkAtStart reports whether JetStream may open the files.
func (r *Replica) checkAtStart() bool {
	dir := r.config.Dir
	r.crashed = os.Remove(filepath.Join(dir, cleanMark)) != nil
	if reason, err := os.ReadFile(filepath.Join(dir, condemnedMark)); err == nil {
		r.condemn(errors.New(string(reason)))
		return false
	}
	if err := checkRaftLog(dir, r.crashed); err != nil {
		r.condemn(err)
		return false
	}
	survey := surveyor{dir: dir, crashed: r.crashed}
	if !r.crashed {
		survey.newest = cleanCheckBlocks
	}
	flaws, err := survey.flaws()
	r.damaged.Store(err != nil || len(flaws) > 0)
	return !r.damaged.Load()
}

func (r *Replica) condemn(reason error) {
	r.damaged.Store(true)
	if r.condemned.CompareAndSwap(nil, &reason) {
		r.config.Logger.Error("this replica of the log is damaged, and will be fetched again once the others can do without it", "reason", reason)
		// Without the mark, a restart finds the damage again.
		_ = hostfs.WriteFile(filepath.Join(r.config.Dir, condemnedMark), []byte(reason.Error()), 0o600)
	}
}

// inspect checks all files, mends what it can, and reports whether the replica is sound.
func (r *Replica) inspect(ctx context.Context) bool {
	r.files.Lock()
	defer r.files.Unlock()
	survey := surveyor{dir: r.config.Dir, crashed: r.crashed && !r.running.Load().holdsLog, between: func() bool { return ctx.Err() == nil }}
	for mended := (flaw{}); r.condemned.Load() == nil; {
		flaws, err := survey.flaws()
		switch {
		case ctx.Err() != nil:
			return false
		case err == nil && len(flaws) == 0:
			r.damaged.Store(false)
			return true
		case errors.Is(err, os.ErrNotExist): // JetStream is moving the replica away
			return false
		case err != nil:
			r.condemn(err)
			return false
		case flaws[0] == mended || slices.ContainsFunc(flaws, func(f flaw) bool { return f.length == 0 }):
			r.condemn(flaws[0].error())
			return false
		}
		r.damaged.Store(true)
		for i, f := range flaws {
			if i > 0 && f.after == flaws[i-1].after {
				continue // it goes on in the next file, at a number that the next survey knows
			}
			if err := f.mend(func(from uint64) ([]byte, error) { return r.borrow(ctx, from) }); errors.Is(err, errUnmendable) {
				r.condemn(f.error())
				return false
			} else if err != nil {
				r.complain("this replica of the log is damaged, and cannot be mended yet", fmt.Errorf("%w: %w", f.error(), err))
				return false
			}
			r.config.Logger.Warn("mended this replica of the log from another; check the disk", "damage", f.error())
		}
		mended = flaws[0]
		r.running.Load().mended.Store(true)
	}
	return false
}

// complain logs what keeps a repair waiting, once a minute.
func (r *Replica) complain(message string, err error) {
	r.complaints.Do(func() { r.config.Logger.Error(message, "error", err) })
}

// suspect asks for a check of the files.
func (r *Replica) suspect() {
	select {
	case r.suspicion <- struct{}{}:
	default:
	}
}

// scrub looks for damage in files that nobody reads, and wherever it is suspected.
func (r *Replica) scrub(ctx context.Context) {
	defer r.scrubDue.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.suspicion:
		case <-r.scrubDue.C:
			r.scrubDue.Reset(scrubInterval)
			slowly := func() bool { return len(r.suspicion) == 0 && timespan.Pause(ctx, scrubPause) }
			if flaws, err := (surveyor{dir: r.config.Dir, between: slowly}).flaws(); err == nil && len(flaws) == 0 {
				continue
			}
		}
		for !r.inspect(ctx) && r.damaged.Load() && r.condemned.Load() == nil {
			if !timespan.Pause(ctx, retryInterval) {
				return
			}
		}
		timespan.Pause(ctx, suspicionRest)
	}
}

// tend keeps the server running, and keeps a damaged replica from leading.
func (r *Replica) tend(ctx context.Context) {
	for timespan.Pause(ctx, watchInterval) {
		var err error
		switch now := r.running.Load(); {
		case !now.Running() || now.heard.failedWrite.Load() != nil:
			err = r.restart(ctx, now)
		case !now.holdsLog:
			err = r.rejoin(ctx)
		default:
			if loss := now.loss(); loss != nil {
				r.condemn(loss)
			}
			if now.heard.failedRead.Swap(false) {
				now.misread.Store(true)
				r.suspect()
			}
			if r.damaged.Load() {
				err = r.standBack(ctx)
			} else if now.misread.Load() && now.mended.Load() {
				r.handOver()
				err = r.start(ctx, true)
			}
		}
		if err != nil && ctx.Err() == nil {
			r.complain("this replica of the log is out of service", err)
		}
	}
}

// loss reports commits that JetStream has dropped on finding a file damaged, or was told to drop by a damaged leader.
func (s *runningServer) loss() error {
	if words := s.heard.cutOff.Load(); words != nil {
		return errors.New(*words)
	}
	if detail, err := s.JszAccount(&server.JSzOptions{Account: account, Streams: true}); err == nil && len(detail.Streams) > 0 {
		if state := detail.Streams[0].State; state.NumDeleted > 0 || state.FirstSeq > 1 {
			return fmt.Errorf("JetStream has only %d of its %d commits left", state.Msgs, state.LastSeq)
		}
	}
	return nil
}

// restart replaces a server whose write has failed, since it never writes again.
func (r *Replica) restart(ctx context.Context, old *runningServer) error {
	if failure := old.heard.failedWrite.Load(); failure != nil && reserve.IsNoSpace(errors.New(*failure)) {
		r.config.OnDiskFull()
	}
	// In the meantime it passes requests on to the others.
	if err := r.start(ctx, false); err != nil || !timespan.Pause(ctx, retryInterval) {
		timespan.Pause(ctx, retryInterval)
		return err
	}
	r.files.Lock()
	defer r.files.Unlock()
	if !r.checkAtStart() {
		return nil
	}
	return r.start(ctx, true)
}

// standBack gives the lead to a sound replica. A condemned server then leaves the group, unless the group needs its vote.
// One that leads and has nobody to hand over to leaves even so: whoever it brought up to date would inherit its loss.
func (r *Replica) standBack(ctx context.Context) error {
	condemned := r.condemned.Load() != nil
	if r.Leads() {
		if r.yield(ctx) || !condemned {
			return nil
		}
		return r.leave(ctx)
	}
	if !condemned {
		return nil
	}
	// The watch must go on, in case this server is elected.
	ask, cancel := context.WithTimeout(ctx, askAgain)
	defer cancel()
	if _, err := r.othersSuffice(ask); err != nil || !r.isNextToLeave(ask) {
		return nil //nolint:nilerr // it stays as a follower
	}
	return r.leave(ctx)
}

func (r *Replica) leave(ctx context.Context) error {
	r.left = r.running.Load().group()
	return r.start(ctx, false)
}

// isMissed reports whether another damaged server left along with this one, so that each waits for a quorum that needs
// the other. This one may then vote again, provided that a sound replica has nothing to learn from it.
func (r *Replica) isMissed(ctx context.Context) bool {
	var anotherLeft, soundIsAhead bool
	for _, peer := range r.left.Peers {
		if peer.Name == r.config.Node {
			continue
		}
		s := r.standingOf(ctx, peer.Name)
		anotherLeft = anotherLeft || s.Damaged && s.Term == 0
		soundIsAhead = soundIsAhead || !s.Damaged && cmp.Or(cmp.Compare(s.LastTerm, r.left.PTerm), cmp.Compare(s.LastIndex, r.left.PIndex)) >= 0
	}
	return anotherLeft && soundIsAhead
}

// yield hands the lead to a sound replica that keeps up, and reports whether it is rid of it.
func (r *Replica) yield(ctx context.Context) bool {
	if info, err := r.info(ctx); err == nil {
		for _, peer := range info.Cluster.Replicas {
			if keepsUp(peer) && r.Leads() && !r.standingOf(ctx, peer.Name).Damaged && r.handTo(ctx, peer.Name) == nil {
				return true
			}
		}
	}
	return !r.Leads()
}

// isNextToLeave lets damaged servers leave one at a time, in the order of their names.
func (r *Replica) isNextToLeave(ctx context.Context) bool {
	info, err := r.info(ctx)
	return err == nil && !slices.ContainsFunc(holders(info), func(name string) bool {
		return name < r.config.Node && r.standingOf(ctx, name).Damaged
	}) && ctx.Err() == nil
}

// rejoin brings back a server that stands outside the group, once its files are mended or may be thrown away.
func (r *Replica) rejoin(ctx context.Context) error {
	if r.running.Load().NumRemotes() == 0 {
		return errors.New("no other server is within reach")
	}
	if r.inspect(ctx) {
		return r.start(ctx, true)
	}
	leader, err := r.othersSuffice(ctx)
	if err == nil {
		err = r.vouch(ctx, leader)
	} else if r.isMissed(ctx) {
		return r.start(ctx, true)
	}
	if err != nil {
		timespan.Pause(ctx, askAgain)
		return err
	}
	r.files.Lock()
	defer r.files.Unlock()
	r.condemn(errors.New("no other replica has the damaged records"))
	if err := setAside(r.config.Dir); err != nil {
		return err
	}
	r.config.Logger.Warn("set this replica of the log aside, and is fetching it again; check the disk", "folder", filepath.Join(r.config.Dir, asideDir))
	r.left = server.RaftzGroup{}
	r.condemned.Store(nil)
	r.damaged.Store(false)
	return r.start(ctx, true)
}

// setAside moves the stream and its Raft log away. The record of votes stays, so that none is cast twice in a term. The
// mark goes last, and after a crash the rest is done again.
func setAside(dir string) error {
	aside := filepath.Join(dir, asideDir)
	moves := map[string]string{streamDir(dir): StreamName}
	for _, group := range raftDirs(dir) {
		entries, err := os.ReadDir(group)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if name := entry.Name(); name != "tav.idx" && name != "peers.idx" {
				moves[filepath.Join(group, name)] = "raft-" + name
			}
		}
	}
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return err
	}
	for from, name := range moves {
		if _, err := os.Stat(from); errors.Is(err, os.ErrNotExist) {
			continue
		}
		to := filepath.Join(aside, name)
		if err := errors.Join(os.RemoveAll(to), os.Rename(from, to), hostfs.SyncDir(filepath.Dir(from))); err != nil {
			return err
		}
	}
	if err := os.Remove(filepath.Join(dir, condemnedMark)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return hostfs.SyncDir(dir)
}

// Check reads all of this replica's files, and names the first damage at or before commit through, which it then sets out
// to heal. Commits that have not arrived yet are no damage.
func (r *Replica) Check(through uint64) error {
	flaws, err := surveyor{dir: r.config.Dir}.flaws()
	if err != nil || len(flaws) > 0 {
		r.suspect()
	}
	if len(flaws) > 0 && flaws[0].after < through {
		return flaws[0].error()
	}
	if reason := r.condemned.Load(); reason != nil {
		return fmt.Errorf("this replica of the log waits to be fetched again: %w", *reason)
	}
	return err
}
