package client

import (
	"context"
	"errors"
	"io"

	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

var _ provider.Processes = (*Box)(nil)

// PIDs implements provider.Processes.
func (b *Box) PIDs(ctx context.Context) (pids map[string]int, _ error) {
	c, _, err := b.accepted(ctx, wire.Request{Call: wire.CallProcesses})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := wire.Read(c.in, &pids, wire.MaxProcessList); err != nil {
		return nil, c.broken(err)
	}
	for _, pid := range pids {
		if !wire.IsPID(pid) {
			return nil, errMalformed
		}
	}
	return pids, nil
}

// Follow implements provider.Processes.
func (b *Box) Follow(ctx context.Context, id string, fromStart bool) (int, io.ReadCloser, error) {
	c, reply, err := b.accepted(ctx, wire.Request{Call: wire.CallFollow, Exec: id, FromStart: fromStart})
	if err != nil {
		return 0, nil, err
	}
	switch {
	case !wire.IsPID(reply.PID):
		err = errMalformed
	case !c.ignoreCtx() || !c.ignoreClose():
		err = c.broken(errClosed)
	default:
		return reply.PID, &output{c, wire.BodyReader{From: c.in}}, nil
	}
	return 0, nil, errors.Join(err, c.Close())
}

type output struct {
	io.Closer
	wire.BodyReader
}

// Steer implements provider.Processes.
func (b *Box) Steer(ctx context.Context, id string, how provider.Steering) error {
	_, err := b.ask(ctx, wire.Request{Call: wire.CallSteer, Exec: id, Steering: (*wire.Steering)(&how)})
	return err
}
