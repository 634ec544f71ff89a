package e2b

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/workers/provider"
)

// box is what this process holds of one box.
type box struct {
	cloud *cloud
	ref   provider.Ref
	// changing is held by whatever changes the sandbox's state, and linking by who opens the link. The first comes first.
	changing, linking turn
	// calls counts the open connections to the guest.
	calls atomic.Int64

	mu      sync.Mutex
	note    note
	link    *relay.Link
	renewed time.Time
	// visited says that the box runs only so that its files can be read.
	visited bool
	// changed is closed and replaced when a change has ended.
	changed chan struct{}
	// resumed, if set, is closed when the box is no longer one that berth has paused.
	resumed chan struct{}
}

// turn is a lock for which nobody waits past the end of their context.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

func (c *cloud) box(ref provider.Ref) (*box, error) {
	if !isSound(ref) {
		return nil, provider.ErrNoBox
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.boxes[ref]; b != nil {
		return b, nil
	}
	b := &box{cloud: c, ref: ref, changing: make(turn, 1), linking: make(turn, 1), changed: make(chan struct{})}
	if err := read(c.notes.path(ref), &b.note); err != nil {
		return nil, err
	}
	c.boxes[ref] = b
	return b, nil
}

// change runs one change of a box at a time.
func (c *cloud) change(ctx context.Context, ref provider.Ref, do func(*box) error) error {
	for {
		b, err := c.box(ref)
		if err == nil {
			err = b.changing.take(ctx)
		}
		if err != nil {
			return err
		}
		if b.isCurrent() {
			defer b.endChange()
			return do(b)
		}
		b.changing.release()
	}
}

// isCurrent is false once the box has been let go of. Another may have its Ref by then.
func (b *box) isCurrent() bool {
	b.cloud.mu.Lock()
	defer b.cloud.mu.Unlock()
	return b.cloud.boxes[b.ref] == b
}

func (b *box) endChange() {
	if !b.noted().exists() {
		b.cloud.mu.Lock()
		delete(b.cloud.boxes, b.ref)
		b.cloud.mu.Unlock()
	}
	b.mu.Lock()
	close(b.changed)
	b.changed = make(chan struct{})
	if b.resumed != nil && b.note.Stopped != provider.Paused {
		close(b.resumed)
		b.resumed = nil
	}
	b.mu.Unlock()
	b.changing.release()
}

func (b *box) resumption() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.resumed == nil {
		b.resumed = make(chan struct{})
	}
	return b.resumed
}

func (b *box) noted() note {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.note
}

// amend stores a change of the note. The zero note is none.
func (b *box) amend(edit func(*note)) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	amended := b.note
	switch edit(&amended); {
	case amended == b.note:
	case amended.exists():
		err = write(b.cloud.notes.path(b.ref), amended)
	default:
		err = erase(b.cloud.notes.path(b.ref))
	}
	if err == nil {
		b.note = amended
	}
	return err
}

func (b *box) marks() map[string]string { return marksOf(b.cloud.ID(), b.ref) }

// found is a box's sandbox, and the account that has it.
type found struct {
	account
	sandbox
}

// look returns the box's sandbox as it is now, and changes nothing.
func (b *box) look(ctx context.Context) (f found, err error) {
	if f.account, err = b.cloud.accountOf(ctx, b.ref.Box); err != nil {
		return f, err
	}
	n := b.noted()
	id := n.Sandbox
	if id == "" {
		all, err := f.list(ctx, b.marks())
		if err != nil {
			return f, err
		} else if len(all) == 0 {
			return f, provider.ErrNoBox
		}
		id = all[len(all)-1].ID
	}
	switch f.sandbox, err = f.get(ctx, id); {
	case answered(err, http.StatusNotFound) && n.Sandbox != "" && n.Key != f.fingerprint():
		return f, protocol.Errorf(protocol.CodeProviderFailed, "store a key of the account that made the box; `berth rm --purge` gives the box up",
			"the secret %s has been replaced, and its new key does not see the sandbox", f.key.Account)
	case answered(err, http.StatusNotFound):
		return f, provider.ErrNoBox
	case err == nil && !f.has(b.marks()):
		return f, errMalformed
	}
	return f, err
}

// find is look for whoever is changing the box. It notes a sandbox that it meets for the first time.
func (b *box) find(ctx context.Context) (found, error) {
	f, err := b.look(ctx)
	if err == nil {
		err = b.adopt(f)
	}
	return f, err
}

func (b *box) adopt(f found) error {
	if !b.noted().exists() {
		if err := b.cloud.notes.addAccount(f.key.Account, f.box, true); err != nil {
			return err
		}
	}
	return b.amend(func(n *note) { n.Sandbox, n.Key = f.ID, f.fingerprint() })
}

// ifIdle runs a change that can as well be left for another time.
func (b *box) ifIdle(do func()) {
	select {
	case b.changing <- struct{}{}:
		if !b.isCurrent() {
			b.changing.release()
			return
		}
		defer b.endChange()
		do()
	default:
	}
}

// Probe also renews the lease, so a sandbox runs for as long as a server has it in its ledger.
func (c *cloud) Probe(ctx context.Context, ref provider.Ref) (status provider.Status, _ error) {
	b, err := c.box(ref)
	if err != nil {
		return status, err
	}
	b.mu.Lock()
	before, visited, changed := b.note, b.visited, b.changed
	b.mu.Unlock()
	if visited {
		return before.stoppedStatus(), nil
	}
	f, err := b.look(ctx)
	if err == nil && f.isPaused() {
		status = before.stoppedStatus()
	} else if err == nil {
		// One whose guest has ended counts as asleep, and so is left for E2B to pause.
		if status, err = b.runningStatus(ctx, f); status.State != provider.Asleep {
			b.renew(ctx, f)
		}
	}
	if b.isVisited() {
		return b.noted().stoppedStatus(), nil
	}
	b.ifIdle(func() {
		select {
		case <-changed: // so what was seen may be out of date
		default:
			if err == nil {
				err = b.observe(f, status)
			}
		}
	})
	return status, err
}

func (b *box) isVisited() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.visited
}

func (n note) stoppedStatus() provider.Status {
	if n.Stopped == provider.Asleep || n.Boot == "" {
		return provider.Status{State: provider.Asleep}
	}
	return provider.Status{State: provider.Paused, Boot: n.Boot}
}

func (b *box) runningStatus(ctx context.Context, f found) (provider.Status, error) {
	d, err := b.daemon(f.sandbox)
	if err != nil {
		return provider.Status{}, err
	}
	running, err := d.processes(ctx)
	if boot := running.boot(); boot != "" || err != nil {
		return provider.Status{State: provider.Running, Boot: boot}, err
	}
	return provider.Status{State: provider.Asleep}, nil
}

// observe notes what has happened behind berth's back.
func (b *box) observe(f found, status provider.Status) error {
	if err := b.adopt(f); err != nil || f.isPaused() {
		return err
	}
	return b.amend(func(n *note) { n.Boot, n.Stopped = status.Boot, "" })
}

// renew is tried again by the next probe if it fails, long before the lease ends.
func (b *box) renew(ctx context.Context, f found) {
	b.mu.Lock()
	due := time.Since(b.renewed) >= b.cloud.renewal
	b.mu.Unlock()
	if !due {
		return
	}
	err := f.renew(ctx, f.ID)
	if err == nil && b.noted().Doubt {
		err = b.killAll(ctx, f.account, f.ID)
	}
	if err == nil {
		b.markRenewed()
	} else if !errors.Is(err, context.Canceled) {
		b.cloud.Log.Warn("the lease of a sandbox on E2B could not be renewed", "box", b.ref.Box, "error", err)
	}
}

func (b *box) markRenewed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.renewed = time.Now()
}

// killAll ends the sandboxes that have the box's marks, but for the one to spare.
func (b *box) killAll(ctx context.Context, a account, spare string) error {
	all, err := a.list(ctx, b.marks())
	for _, s := range all {
		if s.ID != spare {
			err = errors.Join(err, a.kill(ctx, s.ID))
		}
	}
	return err
}
