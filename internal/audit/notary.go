package audit

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/mirror"
)

// Config sets up a Notary.
type Config struct {
	Log Log
	// Installation names a key that has to be made.
	Installation string
	// KeyPath is the file of the signing key. Dir is a folder for the tree, which can always be made again.
	KeyPath, Dir string
	Now          func() time.Time
	Logger       *slog.Logger
	// Mirror keeps the key on the other servers, and may be nil.
	Mirror *mirror.Leader
}

// Notary signs for one log. It does nothing until it is asked, and its methods may be called from any goroutine.
type Notary struct {
	config Config

	keyMu sync.Mutex
	key   *signer

	// turn is held while the tree changes. Proofs are read without it, since a hash that is stored stays as it is.
	turn     chan struct{}
	tree     *tree
	rebuilds int
}

// NewNotary touches no file.
func NewNotary(config Config) *Notary { return &Notary{config: config, turn: make(chan struct{}, 1)} }

// Close is for when no other call is under way, and no Signed is in use.
func (n *Notary) Close() error {
	if n.tree == nil {
		return nil
	}
	return n.tree.file.Close()
}

func (n *Notary) signer() (key *signer, err error) {
	n.keyMu.Lock()
	defer n.keyMu.Unlock()
	if n.key == nil {
		if err := n.config.Mirror.Settle(home.AuditKey, func() (err error) {
			key, err = loadSigner(n.config.KeyPath, originOf(n.config.Installation))
			return err
		}); err != nil {
			return nil, err
		}
		n.key = key
	}
	return n.key, nil
}

// Key returns the public key, after making one if there is none.
func (n *Notary) Key() (string, error) {
	key, err := n.signer()
	if err != nil {
		return "", err
	}
	return key.public, nil
}

func (n *Notary) inTurn(ctx context.Context, change func(*tree) error) error {
	key, err := n.signer()
	if err != nil {
		return err
	}
	select {
	case n.turn <- struct{}{}:
		defer func() { <-n.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if n.tree == nil {
		if n.tree, err = openTree(ctx, n.config.Dir, n.config.Log, key.seed); err != nil {
			return err
		}
	}
	return change(n.tree)
}

// CatchUp brings the tree up to a head, which spares a later Sign the wait.
func (n *Notary) CatchUp(ctx context.Context, head Head) error {
	return n.inTurn(ctx, func(t *tree) error { return t.grow(ctx, head) })
}

// Signed is a checkpoint, and the means to prove things against it. It is for one goroutine.
type Signed struct {
	Head
	notary   *Notary
	key      *signer
	note     string
	frontier frontier
	hashes   *hashReader
	rebuilds int // of the tree, when hashes was made
}

// Sign makes a checkpoint at the head that look returns. The tree stands still meanwhile, so it cannot pass that head.
func (n *Notary) Sign(ctx context.Context, look func() (Head, error)) (*Signed, error) {
	s := &Signed{notary: n}
	err := n.inTurn(ctx, func(t *tree) (err error) {
		if s.Head, err = look(); err == nil {
			err = t.grow(ctx, s.Head)
		}
		s.frontier, s.hashes, s.rebuilds = t.clone(), &hashReader{file: t.file}, n.rebuilds
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.Position == 0 || uint64(s.frontier.size) != s.Position {
		return nil, fmt.Errorf("the audit tree has %d leaves, and the log %d events", s.frontier.size, s.Position)
	}
	if s.key, err = n.signer(); err != nil {
		return nil, err
	}
	s.note, err = s.key.checkpoint(originOf(s.Installation), s.tree())
	return s, err
}

func (s *Signed) tree() tlog.Tree { return tlog.Tree{N: s.frontier.size, Hash: s.frontier.root()} }

// Checkpoint returns it, with the proof that it extends the one at an earlier position unless that is 0.
func (s *Signed) Checkpoint(ctx context.Context, extends uint64) (protocol.Checkpoint, error) {
	checkpoint := protocol.Checkpoint{Key: s.key.public, Position: s.Position, Note: s.note}
	if extends == 0 {
		return checkpoint, nil
	} else if extends > s.Position {
		return checkpoint, shorter(s.Position, extends)
	}
	now, then := s.tree(), int64(extends)
	var proof tlog.TreeProof
	err := s.mending(ctx, func() error {
		root, err := tlog.TreeHash(then, s.hashes)
		if err == nil {
			proof, err = tlog.ProveTree(now.N, then, s.hashes)
		}
		if err != nil {
			return err
		}
		return tlog.CheckTree(proof, now.N, now.Hash, then, root)
	})
	checkpoint.Extends = &protocol.Consistency{Position: extends, Proof: []string{}}
	for _, hash := range proof {
		checkpoint.Extends.Proof = append(checkpoint.Extends.Proof, hash.String())
	}
	return checkpoint, err
}

// prove appends the proof of the walk's next leaf.
func (s *Signed) prove(ctx context.Context, w *walk, leaf int64, hash tlog.Hash, proof []tlog.Hash) ([]tlog.Hash, error) {
	err := s.mending(ctx, func() error {
		siblings, _ := w.needs(leaf) // check refuses a leaf that is not ahead
		proof = proof[:0]
		for _, sibling := range siblings {
			if !sibling.whole() {
				proof = append(proof, s.frontier.tail(sibling.hi-sibling.lo))
			} else if stored, err := s.hashes.read(sibling.storedIndex()); err != nil {
				return err
			} else {
				proof = append(proof, stored)
			}
		}
		return w.check(leaf, hash, proof)
	})
	return proof, err
}

// mending makes the tree's file anew if a proof from it does not hold, and tries once more.
func (s *Signed) mending(ctx context.Context, prove func() error) error {
	fault := prove()
	if fault == nil {
		return nil
	}
	n := s.notary
	return n.inTurn(ctx, func(t *tree) error {
		// Another export may have begun the same, which is then only finished.
		if s.rebuilds != n.rebuilds {
			if err := s.regrow(ctx, t); err != nil || prove() == nil {
				return err
			}
		}
		n.config.Logger.Warn("the audit tree is damaged, and is made again from the log", "error", fault)
		n.rebuilds++
		if err := t.clear(); err != nil {
			return err
		}
		if err := s.regrow(ctx, t); err != nil {
			return err
		}
		return prove()
	})
}

func (s *Signed) regrow(ctx context.Context, t *tree) error {
	s.hashes, s.rebuilds = &hashReader{file: t.file}, s.notary.rebuilds
	return t.grow(ctx, s.Head)
}
