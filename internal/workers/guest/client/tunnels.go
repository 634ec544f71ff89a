package client

import (
	"context"
	"errors"
	"io"

	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

var (
	_ provider.Dialer     = (*Box)(nil)
	_ provider.PortLister = (*Box)(nil)
	_ provider.Syncer     = (*Box)(nil)
)

// Listening implements provider.PortLister.
func (b *Box) Listening(ctx context.Context) ([]uint16, error) {
	reply, err := b.ask(ctx, wire.Request{Call: wire.CallListening})
	return checked(reply.Ports, err, wire.SoundPorts(reply.Ports))
}

// Dial implements provider.Dialer.
func (b *Box) Dial(ctx context.Context, port uint16) (provider.Tunnel, error) {
	return b.openTunnel(ctx, wire.Request{Call: wire.CallDial, Port: port})
}

func (b *Box) openTunnel(ctx context.Context, request wire.Request) (provider.Tunnel, error) {
	c, err := b.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	var reply wire.Reply
	switch err = wire.Read(c.in, &reply, wire.MaxReply); {
	case err != nil:
		err = c.broken(err)
	case reply.Fault != nil && reply.Fault.Kind == wire.FaultNotFound && request.Call == wire.CallDial:
		err = provider.ErrNotListening
	case reply.Fault != nil:
		err = refusal(c.request, *reply.Fault)
	case !c.ignoreCtx():
		err = ctx.Err()
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	c.ctx = context.Background()
	return &tunnel{call: c, from: wire.BodyReader{From: c.in}, to: wire.NewTunnelWriter(c.conn)}, nil
}

type tunnel struct {
	*call
	from   wire.BodyReader
	to     wire.TunnelWriter
	closed bool // for writing
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = t.broken(err)
	}
	return n, err
}

func (t *tunnel) Write(p []byte) (int, error) {
	if t.closed {
		return 0, io.ErrClosedPipe
	}
	n, err := t.to.Write(p)
	if err != nil {
		err = t.broken(err)
	}
	return n, err
}

func (t *tunnel) CloseWrite() error {
	if t.closed {
		return nil
	}
	t.closed = true
	if err := t.to.End(); err != nil {
		return t.broken(err)
	}
	return nil
}

// OpenSync implements provider.Syncer.
func (b *Box) OpenSync(ctx context.Context) (provider.Tunnel, error) {
	return b.openTunnel(ctx, wire.Request{Call: wire.CallSync})
}
