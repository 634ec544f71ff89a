package workers

import (
	"context"

	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

type network struct{}

// join gives a box that has just got processes its way out.
func (b *Boxes) join(context.Context, provider.Provider, box.Box) error { return nil }
