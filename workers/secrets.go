package workers

import (
	"context"
	"net"

	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

type secrets struct{}

// Interceptor carries a connection that a box has opened, in the place of a plain relay. It calls dial for each
// connection that it needs to the host, and returns when the box's has ended.
type Interceptor func(ctx context.Context, fromBox net.Conn, dial func(context.Context) (net.Conn, error))

// interceptor returns nil unless one of the box's secrets is bound to that host and port.
func (b *Boxes) interceptor(_ context.Context, _, _ string, _ uint16) Interceptor { return nil }

// secretEnv returns the variables that a box's secrets add to a command.
func (b *Boxes) secretEnv(context.Context, provider.Box, box.Job) ([]string, error) { return nil, nil }
