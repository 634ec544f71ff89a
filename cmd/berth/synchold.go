package main

import (
	"context"
	"slices"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/timespan"
)

// syncsHere returns the caller's pairings that sync a folder of this machine.
func syncsHere(ctx context.Context, c *client.Client) ([]protocol.Pairing, error) {
	h, _ := deviceHome()
	identity, _ := h.Identity() // without one, no agent runs
	if identity.ID == "" {
		return nil, nil
	}
	device, err := findDevice(ctx, c, identity.ID)
	return slices.DeleteFunc(device.Pairings, func(p protocol.Pairing) bool { return p.Mode != events.ModeSync }), err
}

// holdSyncs keeps those of the syncs that touch a folder standing still, until release is called or this process is killed.
func holdSyncs(ctx context.Context, c *client.Client, syncs []protocol.Pairing, dir string) (release func(), err error) {
	dir, _ = deviceagent.Absolute(dir)
	var holds []protocol.HoldSyncRequest
	for _, p := range syncs {
		if dir != "" && (deviceagent.Within(dir, p.LocalDir) || deviceagent.Within(p.LocalDir, dir)) {
			holds = append(holds, protocol.HoldSyncRequest{PairingRequest: protocol.PairingRequest{Box: p.Box, Device: p.Device}, Transfer: "apply-" + ident.New()})
		}
	}
	send := func(lift bool) error {
		for _, hold := range holds {
			hold.Release = lift
			if _, err := c.HoldSync(context.WithoutCancel(ctx), hold); err != nil && protocol.CodeOf(err) != protocol.CodeNotPaired {
				return err
			}
		}
		return nil
	}
	stopRenewing := timespan.Repeat(context.WithoutCancel(ctx), protocol.TransferLease/5, func(context.Context) {
		_ = send(false) // the next makes up for it
	})
	return func() {
		stopRenewing()
		_ = send(true) // or else their leases end them
	}, send(false)
}
