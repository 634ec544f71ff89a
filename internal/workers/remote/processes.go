package remote

import (
	"context"
	"io"

	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

const (
	callPIDs   method = "box.pids"
	callFollow method = "box.follow"
	callSteer  method = "box.steer"

	noProcesses = "cannot let a command be followed"
	maxPIDs     = 1024
)

var processHandlers = map[method]handler{
	callPIDs:   askingBox(noProcesses, func(c *served, b provider.Processes) (any, error) { return b.PIDs(c.ctx) }),
	callSteer:  askingBox(noProcesses, func(c *served, b provider.Processes) (any, error) { return nil, b.Steer(c.ctx, c.Exec, c.Steering) }),
	callFollow: inBox(noProcesses, (*served).follow),
}

func (c *served) follow(b provider.Processes) {
	pid, output, err := b.Follow(c.ctx, c.Exec, c.FromStart)
	if c.reply(pid, err); err != nil {
		return
	}
	c.join(output, func(p *pipe) error {
		_, err := io.Copy(struct{ io.Writer }{p}, output)
		return err
	}, func(*pipe) error { return nil })
}

func (b *box) PIDs(ctx context.Context) (pids map[string]int, _ error) {
	err := b.ask(ctx, callPIDs, request{}, &pids)
	sound := len(pids) <= maxPIDs
	for _, pid := range pids {
		sound = sound && wire.IsPID(pid)
	}
	return checked(pids, err, sound)
}

func (b *box) Follow(ctx context.Context, id string, fromStart bool) (pid int, _ io.ReadCloser, _ error) {
	stream, err := b.begin(ctx, callFollow, request{Exec: id, FromStart: fromStart}, func(stream *nodelink.Stream) error {
		if err := stream.Await(&pid); err != nil || wire.IsPID(pid) {
			return err
		}
		return errMalformed
	})
	if err != nil {
		return 0, nil, err
	}
	return pid, &pipe{stream: stream}, nil
}

func (b *box) Steer(ctx context.Context, id string, how provider.Steering) error {
	return b.ask(ctx, callSteer, request{Exec: id, Steering: how}, nil)
}
