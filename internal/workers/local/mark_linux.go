//go:build amd64 || arm64

package local

import (
	"context"

	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/workers/provider"
)

// Mark takes no lock on the earlier one. That is renamed before it is deleted, and what cannot be linked is copied.
func (p *local) Mark(ctx context.Context, ref provider.Ref, name, earlier string) error {
	copying := chore.Chore{Kind: chore.Mark}
	if s, err := p.saved(earlier); err == nil {
		copying.Earlier = []byte(s)
	}
	return p.save(ctx, ref, name, copying)
}

func (p *local) Unchanged(ctx context.Context, ref provider.Ref, mark string) (unchanged bool, err error) {
	s, err := p.saved(mark)
	if err != nil {
		return false, err
	}
	err = p.withBox(ctx, ref, func(b box) error {
		if _, err := b.lastRun(); err != nil {
			return err
		}
		// A server that died during a mark has left the box frozen.
		if err := b.thaw(); err != nil {
			return pathless("let the box go on", err)
		}
		changed, err := p.attempt(ctx, chore.Chore{Kind: chore.Differ, From: []byte(b.path(filesFolder)), Earlier: []byte(s)})
		unchanged = !changed && err == nil
		return pathless("look for changes", err)
	})
	return unchanged, err
}
