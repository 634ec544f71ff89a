package workers

import (
	"context"
	"io"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

func processesOf(guest provider.Box) (provider.Processes, error) {
	processes, ok := guest.(provider.Processes)
	if !ok {
		return nil, protocol.Errorf(protocol.CodeCannotEnforce, "use another provider", "the box's provider cannot let a command be followed")
	}
	return processes, nil
}

// Follow is provider.Processes.Follow, once a worker has started the command or taken it up again.
func (b *Boxes) Follow(ctx context.Context, exec string, fromStart bool) (pid int, output io.ReadCloser, _ error) {
	guest, err := b.started.await(ctx, exec)
	if err != nil {
		return 0, nil, err
	}
	processes, err := processesOf(guest)
	if err != nil {
		return 0, nil, err
	}
	return processes.Follow(ctx, exec, fromStart)
}

// WithProcesses reaches a box that runs.
func (b *Boxes) WithProcesses(ctx context.Context, row box.Box, use func(provider.Processes) error) error {
	guest, err := b.Connect(ctx, row)
	if err != nil {
		return err
	}
	defer guest.Close()
	processes, err := processesOf(guest)
	if err != nil {
		return err
	}
	return use(processes)
}
