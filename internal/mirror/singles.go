package mirror

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
)

// maxTurns bounds how often a leader tries a higher turn before it takes another for the leader.
const maxTurns = 4

var errOutbid = errors.New("another leader has had a later turn")

// agreement is which ca.key, audit.key and admin.token count in this term.
//
// These have fixed names, so two leaders can each make one. The copy that was accepted in the highest turn wins. A leader
// has a majority promise a turn above all earlier ones, takes the winner among their copies, and has a majority accept it
// before it is used. Any two majorities share a server, so a copy that has ever been used is the winner from then on.
type agreement struct {
	busy gate
	// current is nil until a majority has accepted it. It is replaced, and never changed.
	current *proposal
	// doubtful files have changed on some server, and one that is away may have them as they were.
	doubtful []string
	// inUse has what callers have loaded, which they would not load again.
	inUse   map[string][]byte
	highest uint64
}

// Settle calls load once a single file of the home is the fleet's. load reads it, and makes it if there is none. What it
// has read may be used only if Settle succeeds, by when a majority has it.
func (m *Leader) Settle(part string, load func() error) (err error) {
	if m == nil {
		return load()
	} else if !slices.Contains(singleFiles, part) {
		return notMirrored(part)
	}
	a, ctx := &m.singles, m.term
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = errTermEnded()
		}
	}()
	if err := a.busy.enter(ctx); err != nil {
		return err
	}
	defer a.busy.leave()
	alone := m.alone()
	if alone || slices.Contains(a.doubtful, part) {
		a.current = nil
	}
	if !alone {
		if err := m.agree(ctx); err != nil {
			return err
		} else if slices.Contains(a.doubtful, part) {
			return protocol.Errorf(protocol.CodeUnavailable, "bring back the servers that are away, or put the file back from a backup",
				"%s is damaged, and no server that answers has a sound copy", part)
		} else if _, err := m.store.accept(*a.current); err != nil { // which undoes any damage since
			return err
		}
	}
	if err := load(); err != nil {
		return err
	}
	content, err := m.store.readSingle(part)
	if err != nil || len(content) == 0 {
		return err
	}
	if !alone && !bytes.Equal(content, a.current.Files[part]) {
		next := proposal{a.current.Turn, maps.Clone(a.current.Files)}
		next.Files[part] = content
		if err := m.propose(ctx, next); errors.Is(err, errOutbid) {
			return unavailable("%s could not be stored: %v", part, err)
		} else if err != nil {
			return err
		}
	}
	a.inUse[part] = content
	return nil
}

func (m *Leader) agreed(ctx context.Context) (proposal, error) {
	if err := m.singles.busy.enter(ctx); err != nil {
		return proposal{}, err
	}
	defer m.singles.busy.leave()
	if err := m.agree(ctx); err != nil {
		return proposal{}, err
	}
	return *m.singles.current, nil
}

// offerSingles gives a peer the files that a majority has accepted.
func (m *Leader) offerSingles(ctx context.Context, p *peer) error {
	for range maxTurns {
		current, err := m.agreed(ctx)
		if err != nil {
			return err
		}
		promised, err := acceptCall.ask(ctx, p, current)
		if err != nil || promised == current.Turn {
			return err
		}
		// It has promised a turn to a server that never came to lead.
		if err := m.singles.busy.enter(ctx); err != nil {
			return err
		}
		if m.singles.highest < promised || m.singles.current != nil && m.singles.current.Turn < promised {
			m.singles.current, m.singles.highest = nil, max(m.singles.highest, promised)
		}
		m.singles.busy.leave()
	}
	return errOutbid
}

func (m *Leader) agree(ctx context.Context) error {
	for turns := 0; m.singles.current == nil; turns++ {
		if turns == maxTurns {
			return unavailable("%v", errOutbid)
		} else if err := m.takeTurn(ctx); err != nil && !errors.Is(err, errOutbid) {
			return err
		}
	}
	return nil
}

func (m *Leader) takeTurn(ctx context.Context) error {
	a := &m.singles
	own, err := m.store.promise(0)
	if err != nil {
		return err
	}
	turn := max(a.highest, own.Earlier) + 1
	if own, err = m.store.promise(turn); err != nil {
		return err
	}
	promises, err := majority(ctx, m, m.config.wait, func(ctx context.Context, p *peer) (promise, error) { return promiseCall.ask(ctx, p, turn) })
	if err != nil {
		return err
	}
	promises = append([]promise{own}, promises...)
	for _, p := range promises {
		a.highest = max(a.highest, p.Earlier)
	}
	if a.highest >= turn {
		return errOutbid
	}
	heardAll := false
	if slices.ContainsFunc(singleFiles, func(part string) bool { return a.inUse[part] == nil && choose(part, promises).lost }) {
		heard := 0
		for read := range each(ctx, m.attached(), func(ctx context.Context, p *peer) (promise, error) { return promiseCall.ask(ctx, p, 0) }) {
			if read.err == nil {
				promises, heard = append(promises, read.answer), heard+1
			}
		}
		_, others := m.config.Quorum()
		heardAll = heard >= others
	}
	next := proposal{turn, map[string][]byte{}}
	a.doubtful = nil
	for _, part := range singleFiles {
		switch found := choose(part, promises); {
		case a.inUse[part] != nil:
			next.Files[part] = a.inUse[part]
		case found.sound != nil:
			next.Files[part] = found.sound
		case found.changed == nil:
		case heardAll || part == home.AdminToken: // which its owner may edit
			next.Files[part] = found.changed
		default:
			a.doubtful = append(a.doubtful, part)
		}
	}
	return m.propose(ctx, next)
}

type choice struct {
	// sound is the copy of the highest turn, and changed one that is not as it was accepted. The leader's wins a tie.
	sound, changed []byte
	// lost says that a copy of a yet higher turn has been deleted or changed.
	lost bool
}

func choose(part string, promises []promise) (c choice) {
	var turn, newest uint64
	for _, p := range promises {
		v := p.Versions[part]
		switch newest = max(newest, v.Newest); {
		case len(v.Content) == 0:
		case v.Changed && c.changed == nil:
			c.changed = v.Content
		case !v.Changed && (c.sound == nil || v.Turn > turn):
			c.sound, turn = v.Content, v.Turn
		}
	}
	c.lost = newest > turn
	return c
}

// propose ends the turn if it fails, so that no turn ever has two versions of a file.
func (m *Leader) propose(ctx context.Context, next proposal) error {
	a := &m.singles
	a.current = nil
	own, err := m.store.accept(next)
	if err != nil {
		return err
	}
	turns, err := majority(ctx, m, m.config.wait, func(ctx context.Context, p *peer) (uint64, error) { return acceptCall.ask(ctx, p, next) })
	if err != nil {
		return err
	}
	if a.highest = slices.Max(append(turns, own, a.highest)); a.highest > next.Turn {
		return errOutbid
	}
	a.current = &next
	m.store.arrivals.Add(1)
	return nil
}
