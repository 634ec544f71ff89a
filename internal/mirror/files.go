package mirror

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/berthworks/berth/internal/nodelink"
)

const (
	// maxSharedKeys bounds the keys that are remembered as shared. Past it they are sent again.
	maxSharedKeys = 4096
	pathsPerDrop  = 1024
)

// Share returns once a majority has a key, a blob or an upload that is on this server's disk. The others get it in the
// background. It is cheap to repeat for a key.
func (m *Leader) Share(path string) error {
	if m.alone() {
		return nil
	}
	needed, _ := m.config.Quorum()
	m.mu.Lock()
	reached, known := m.sharedKeys[path]
	m.mu.Unlock()
	if known && reached >= needed {
		return nil
	}
	f, err := parse(path)
	if err != nil {
		return err
	}
	holders, err := majority(m.term, m, m.config.wait, func(ctx context.Context, p *peer) (nodelink.None, error) {
		return nodelink.None{}, m.push(ctx, p, f)
	})
	switch {
	case m.term.Err() != nil:
		return errTermEnded()
	case isSettled(err):
		if f.kind == keyFile {
			m.store.keyChanges.Add(1)
		}
		return unavailable("%s could not be copied to the other servers: %v", path, err)
	case err == nil && f.kind == keyFile:
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.sharedKeys) >= maxSharedKeys {
			clear(m.sharedKeys)
		}
		m.sharedKeys[path] = len(holders)
	}
	return err
}

// Fetch gets a file that is missing or damaged here from another server. It returns fs.ErrNotExist if the ledger has given
// the file up or no other server has it, and protocol.CodeUnavailable if one that is away may have it.
func (m *Leader) Fetch(path string) error {
	if m.alone() {
		return fs.ErrNotExist
	}
	f, err := parse(path)
	if err != nil {
		return fs.ErrNotExist
	}
	_, err, _ = m.fetches.Do(path, func() (any, error) {
		if m.store.holds(f) {
			return nil, nil
		}
		return nil, m.fetch(m.term, f)
	})
	return err
}

func (m *Leader) fetch(ctx context.Context, f file) error {
	if gone, err := m.givenUp(ctx, f); err != nil {
		return unavailable("%s is not on this server, and the ledger cannot be asked about it: %v", f.path, err)
	} else if gone {
		return fs.ErrNotExist
	}
	var lacking []*peer
	for holds := range each(ctx, m.attached(), func(ctx context.Context, p *peer) (bool, error) { return holdsCall.ask(ctx, p, f.path) }) {
		err := holds.err
		if err == nil && !holds.answer {
			err = errAbsent
		} else if err == nil {
			err = m.pull(ctx, holds.peer, f)
		}
		if err == nil {
			for _, p := range lacking {
				m.tell(p, func(ctx context.Context) error { return m.push(ctx, p, f) })
			}
			return nil
		} else if isSettled(err) {
			lacking = append(lacking, holds.peer)
		}
	}
	if _, others := m.config.Quorum(); len(lacking) < others && !m.store.isBuried(f) {
		return unavailable("this server has no sound copy of %s, and %d of the other %d could not give theirs", f.path, others-len(lacking), others)
	}
	return fs.ErrNotExist
}

func (m *Leader) givenUp(ctx context.Context, f file) (bool, error) {
	if m.store.isBuried(f) {
		return true, nil
	}
	return m.config.GivenUp(ctx, f.owner)
}

// Erase destroys keys with their blobs, or deletes uploads, that the ledger has given up: here and on every attached server.
// One that does not answer counts as away, and is levelled when it is back. Alone, it leaves the files to its caller.
func (m *Leader) Erase(paths ...string) error {
	if m.alone() {
		return nil
	}
	files, err := parseAll(paths)
	if err != nil {
		return err
	}
	errs := []error{m.store.remove(files, func() {})}
	dropAll := func(ctx context.Context, p *peer) (_ nodelink.None, err error) {
		for chunk := range slices.Chunk(paths, pathsPerDrop) {
			if err == nil {
				err = p.drop(ctx, chunk...)
			}
		}
		return
	}
	var answering []*peer
	for _, p := range m.attached() {
		if !p.silent.Load() {
			answering = append(answering, p)
			continue
		}
		m.tell(p, func(ctx context.Context) error {
			_, err := dropAll(ctx, p)
			return err
		})
	}
	for dropped := range each(m.term, answering, dropAll) {
		if dropped.err == nil {
			continue
		}
		dropped.peer.fallBehind()
		if m.term.Err() != nil {
			return errTermEnded()
		}
		if errors.Is(dropped.err, errAway) {
			m.config.Logger.Warn("a server that does not answer will delete its copies when it is back", "node", dropped.peer.node)
		} else {
			errs = append(errs, unavailable("a copy could not be deleted yet, and berth goes on trying: %v", dropped.err))
		}
	}
	return errors.Join(errs...)
}

// Discard deletes a blob or an upload that no commit will name, and does not wait for the other servers. What one of them
// keeps goes with the blob's key, or when the upload expires. Alone, it leaves the file to its caller.
func (m *Leader) Discard(path string) {
	if m.alone() {
		return
	}
	if f, err := parse(path); err == nil {
		_ = m.store.remove([]file{f}, func() {})
		for _, p := range m.attached() {
			m.tell(p, func(ctx context.Context) error { return p.drop(ctx, path) })
		}
	}
}
