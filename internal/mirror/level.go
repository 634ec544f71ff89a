package mirror

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/nodelink"
)

const (
	// namesPerList bounds the memory of a comparison, in folders of up to 256 times as many names.
	namesPerList = 8192
	// transfersAtOnce is for each peer that is being levelled.
	transfersAtOnce = 8
	// levelInterval is how often peers are compared without a reason, which also finds keys that have been damaged.
	levelInterval = 10 * time.Minute
	forever       = time.Duration(math.MaxInt64)
)

// Recover waits for a majority, and then fetches the keys and the single files that this server lacks.
func (m *Leader) Recover(ctx context.Context) error {
	if m.alone() {
		return nil
	}
	if err := m.gather(ctx, forever, home.Keys); err != nil {
		return err
	}
	if err := m.sweep(ctx); err != nil {
		return err
	}
	for {
		_, err := m.agreed(ctx)
		if protocol.CodeOf(err) != protocol.CodeUnavailable || m.term.Err() != nil {
			return err
		}
	}
}

// Gather returns once this server has every file that had reached a majority. Unlike Level it does not depend on a server
// that is slow, or whose disk is full.
func (m *Leader) Gather(ctx context.Context) error {
	if m.alone() {
		return nil
	}
	return m.gather(ctx, m.config.wait, home.Keys, home.Uploads, home.Blobs)
}

func (m *Leader) gather(ctx context.Context, wait time.Duration, folders ...string) error {
	_, err := majority(ctx, m, wait, func(ctx context.Context, p *peer) (nodelink.None, error) {
		return nodelink.None{}, pass{Leader: m, peer: p}.run(ctx, folders...)
	})
	return err
}

// Level returns once this server and all that are attached, who must make a majority, have every file that any of them had.
func (m *Leader) Level(ctx context.Context) error {
	if m.alone() {
		return nil
	}
	if _, err := majority(ctx, m, m.config.wait, func(context.Context, *peer) (nodelink.None, error) { return nodelink.None{}, nil }); err != nil {
		return err
	}
	peers := m.attached()
	if needed, _ := m.config.Quorum(); len(peers) < needed {
		return unavailable("a server has left while the files were being compared")
	}
	// What one peer gives in the first round, the others get in the second.
	for range 2 {
		before := m.store.arrivals.Load()
		for levelled := range each(ctx, peers, func(ctx context.Context, p *peer) (nodelink.None, error) { return nodelink.None{}, m.level(ctx, p) }) {
			if levelled.err != nil && ctx.Err() != nil {
				return ctx.Err()
			} else if levelled.err != nil {
				return unavailable("the servers' files could not be brought level: %v", levelled.err)
			}
		}
		if m.store.arrivals.Load() == before {
			break
		}
	}
	return nil
}

// keepLevel pauses between passes, for longer each time that one fails.
func (m *Leader) keepLevel(p *peer, level func(context.Context, *peer) error) {
	shortest, longest := m.config.wait/5, 4*m.config.wait
	for pause := shortest; ; {
		err := level(p.attached, p)
		if err == nil {
			pause = shortest
		} else if p.fallBehind(); p.attached.Err() == nil && pause > shortest {
			m.config.Logger.Warn("a server's files could not be brought level", "node", p.node, "error", err)
		}
		select {
		case <-time.After(pause):
		case <-p.attached.Done():
			return
		}
		if err != nil {
			pause = min(2*pause, longest)
		}
		select {
		case <-p.behind:
		case <-time.After(levelInterval):
		case <-p.attached.Done():
			return
		}
	}
}

func (m *Leader) level(ctx context.Context, p *peer) error {
	ctx, cancel := within(ctx, p.attached)
	defer cancel()
	if err := p.levelling.enter(ctx); err != nil {
		return err
	}
	defer p.levelling.leave()
	if err := m.sweep(ctx); err != nil {
		return err
	}
	both := pass{Leader: m, peer: p, gives: true}
	// One failure holds up nothing else: a server whose disk is full must still delete.
	return errors.Join(both.run(ctx, home.Keys), m.offerSingles(ctx, p), both.run(ctx, home.Uploads), both.run(ctx, home.Blobs))
}

// sweep deletes what was given up while this server was away. A comparison would miss it if the peer was away too.
func (m *Leader) sweep(ctx context.Context) error {
	if m.swept.Load() {
		return nil
	}
	if err := m.store.prepare(); err != nil {
		return err
	}
	for _, folder := range []string{home.Keys, home.Uploads, home.Blobs} {
		if err := m.store.eachFile(ctx, folder, func() {}, func(f file) error {
			gone, err := m.givenUp(ctx, f)
			if err != nil || !gone {
				return err
			}
			defer m.othersFallBehind(nil)
			return m.store.remove([]file{classify(f.owner)}, func() {})
		}); err != nil {
			return err
		}
	}
	m.swept.Store(true)
	return nil
}

func (m *Leader) othersFallBehind(than *peer) {
	for _, p := range m.attached() {
		if p != than {
			p.fallBehind()
		}
	}
}

// pass is one comparison with one peer.
type pass struct {
	*Leader
	peer *peer
	// gives is false if only this server is to get what it lacks.
	gives bool
}

func (p pass) run(ctx context.Context, folders ...string) error {
	var transfers errgroup.Group
	transfers.SetLimit(transfersAtOnce)
	var err error
	for i := 0; i < len(folders) && err == nil; i++ {
		err = p.compare(ctx, folders[i], &transfers)
	}
	return errors.Join(err, transfers.Wait())
}

func (p pass) compare(ctx context.Context, folder string, transfers *errgroup.Group) error {
	theirs, err := tallyCall.ask(ctx, p.peer, folder)
	if err != nil {
		return err
	}
	mine, err := p.store.tally(ctx, folder, func() {})
	if err != nil {
		return err
	}
	batch, names := listing{Folder: folder}, 0
	for i := range math.MaxUint8 + 1 {
		if bucket := uint8(i); mine[bucket] != theirs[bucket] {
			batch.Buckets, names = append(batch.Buckets, bucket), names+max(mine[bucket].Count, theirs[bucket].Count)
		}
		if names >= namesPerList || names > 0 && i == math.MaxUint8 {
			if err := p.compareNames(ctx, batch, transfers); err != nil {
				return err
			}
			batch.Buckets, names = nil, 0
		}
	}
	return nil
}

func (p pass) compareNames(ctx context.Context, batch listing, transfers *errgroup.Group) error {
	theirs, err := listCall.ask(ctx, p.peer, batch)
	if err != nil {
		return err
	}
	mine, err := p.store.list(ctx, batch, func() {})
	if err != nil {
		return err
	}
	for name, mark := range theirs {
		f := classify(batch.Folder + "/" + name)
		if f.kind == stray || f.name() != name {
			return notMirrored(f.path)
		}
		myMark, have := mine[name]
		if delete(mine, name); !have || myMark != mark {
			if err := p.reconcile(ctx, f, have && myMark == 0, mark == 0, transfers); err != nil {
				return err
			}
		}
	}
	for name, mark := range mine {
		if err := p.reconcile(ctx, classify(batch.Folder+"/"+name), mark == 0, false, transfers); err != nil {
			return err
		}
	}
	return nil
}

// reconcile deals with one difference. here and there say who has a sound copy.
func (p pass) reconcile(ctx context.Context, f file, here, there bool, transfers *errgroup.Group) (err error) {
	if p.peer.silent.Load() || ctx.Err() != nil || p.peer.attached.Err() != nil {
		return errAway
	}
	gone, doomed := p.store.isBuried(f), f
	if f.kind != blobFile { // for which the ledger was asked about the folder
		if gone, err = p.givenUp(ctx, f); err != nil {
			return err
		}
		doomed = classify(f.owner)
	}
	switch {
	case gone:
		transfers.Go(func() error {
			return errors.Join(p.store.remove([]file{doomed}, func() {}), p.peer.drop(ctx, doomed.path))
		})
	case f.kind == blobFolder:
		return p.compare(ctx, f.path, transfers)
	case f.kind == besideUpload:
	case there && !here:
		transfers.Go(func() error { return p.take(ctx, f) })
	case here && !there && p.gives:
		transfers.Go(func() error { return p.give(ctx, f) })
	}
	return nil
}

func (p pass) take(ctx context.Context, f file) error {
	err := p.pull(ctx, p.peer, f)
	switch {
	case err == nil:
		p.othersFallBehind(p.peer)
	case errors.Is(err, errDamaged):
		return p.mend(ctx, f)
	case isSettled(err):
		return nil
	}
	return err
}

func (p pass) give(ctx context.Context, f file) error {
	if err := p.push(ctx, p.peer, f); errors.Is(err, errDamaged) {
		return p.mend(ctx, f)
	} else if !isSettled(err) {
		return err
	}
	return nil
}

// mend looks for a third copy. Without one the damaged file is left where it is, and holds up no other.
func (p pass) mend(ctx context.Context, f file) error {
	err := p.fetch(ctx, f)
	if err == nil {
		if err = p.push(ctx, p.peer, f); !isSettled(err) {
			return err
		}
	} else if errors.Is(err, fs.ErrNotExist) {
		err = errDamaged
	}
	p.config.Logger.Warn("no server that answers has a sound copy of a file", "path", f.path, "error", err)
	return ctx.Err()
}
