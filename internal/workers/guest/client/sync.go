package client

import (
	"context"

	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

var _ provider.Syncer = (*Box)(nil)

// OpenSync implements provider.Syncer.
func (b *Box) OpenSync(ctx context.Context) (provider.Tunnel, error) {
	return b.openTunnel(ctx, wire.Request{Call: wire.CallSync})
}
