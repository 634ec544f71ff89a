package client

import (
	"context"
	"io"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

var _ provider.Terminals = (*Box)(nil)

// Terminal implements provider.Terminals.
func (b *Box) Terminal(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	c, _, err := b.accepted(ctx, wire.Request{Call: wire.CallTerminal, Exec: id})
	if err != nil {
		return nil, err
	}
	// A command's last output may still be on its way when its result has been collected.
	c.ignoreCtx()
	c.ignoreClose()
	return struct {
		io.Reader
		io.WriteCloser
	}{c.in, c.conn}, nil
}

// Recording implements provider.Terminals.
func (b *Box) Recording(ctx context.Context, id string) ([]byte, error) {
	c, _, err := b.accepted(ctx, wire.Request{Call: wire.CallRecording, Exec: id})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	recording, err := io.ReadAll(io.LimitReader(&wire.BodyReader{From: c.in}, terminal.MaxRecording+1))
	if err != nil {
		return nil, c.broken(err)
	}
	if len(recording) > terminal.MaxRecording {
		return nil, errMalformed
	}
	return recording, nil
}
