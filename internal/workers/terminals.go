package workers

import (
	"context"
	"io"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

func terminalsOf(guest provider.Box) (provider.Terminals, error) {
	terminals, ok := guest.(provider.Terminals)
	if !ok {
		return nil, protocol.Errorf(protocol.CodeCannotEnforce, "run the command without a terminal, or use another provider", "the box's provider has no terminals")
	}
	return terminals, nil
}

// awaitTerminals waits, as Stream does, for the worker that runs a command.
func (b *Boxes) awaitTerminals(ctx context.Context, exec string) (provider.Terminals, error) {
	guest, err := b.started.await(ctx, exec)
	if err != nil {
		return nil, err
	}
	return terminalsOf(guest)
}

// Terminal connects to a command's terminal. The frames that come back are the box's own, unchecked and unfiltered.
func (b *Boxes) Terminal(ctx context.Context, exec string) (io.ReadWriteCloser, error) {
	terminals, err := b.awaitTerminals(ctx, exec)
	if err != nil {
		return nil, err
	}
	return terminals.Terminal(ctx, exec)
}

// Recording returns what has been recorded so far of a terminal whose command runs.
func (b *Boxes) Recording(ctx context.Context, exec string) ([]byte, error) {
	terminals, err := b.awaitTerminals(ctx, exec)
	if err != nil {
		return nil, err
	}
	return terminals.Recording(ctx, exec)
}

// sealRecording returns nil for a recording that cannot be kept, since the command's result matters more.
func (b *Boxes) sealRecording(ctx context.Context, guest provider.Terminals, exec box.Exec) *events.Sealed {
	recording, err := guest.Recording(ctx, exec.ID)
	var sealed events.Sealed
	if err == nil {
		sealed, err = b.vault.Seal(exec.Actor, events.ClassRecordings, recording)
	}
	if err != nil {
		b.logger.Warn("a terminal's recording could not be kept", "exec", exec.ID, "error", err)
		return nil
	}
	return &sealed
}
