package service

import (
	"context"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

const (
	listenerPoll = time.Second
	// answeredBeat is how often a sync that is connected tells the ledger so.
	answeredBeat = time.Minute
)

// deviceCall is one stream that a device has opened for a pairing.
type deviceCall struct {
	*Service
	devicelink.Call
	link    *deviceLink
	stream  *mux.Stream
	pairing pairing.Pairing
	box     box.Box
	taken   bool
}

func (s *Service) serveCall(link *deviceLink, stream *mux.Stream, talks *sync.Once) {
	c := &deviceCall{Service: s, link: link, stream: stream}
	if stream.ReceiveSoon(&c.Call) != nil {
		return
	}
	if c.Kind == devicelink.Talk {
		first := false
		if talks.Do(func() { first = true }); first && c.take() == nil {
			s.talk(link, stream)
		}
		return
	}
	if c.Kind == devicelink.Host {
		c.host()
		return
	}
	serve, known := map[devicelink.Kind]func(context.Context) error{
		devicelink.Sync: c.sync, devicelink.Ports: c.listPorts, devicelink.Dial: c.dialPort, devicelink.Hold: c.hold,
		devicelink.Start: c.archive(s.DownloadStart), devicelink.Workspace: c.archive(s.DownloadWorkspace),
	}[c.Kind]
	var err error = protocol.Errorf(protocol.CodeUnknownRoute, "upgrade the server", "the server does not know the call %.40q", c.Kind)
	if known {
		err = c.whileAllowed(link.ended, serve)
	}
	if err != nil && !c.taken {
		_ = stream.Send(devicelink.Answer{Error: Coded(err)})
	}
}

func (c *deviceCall) take() error {
	c.taken = true
	return c.stream.Send(devicelink.Answer{})
}

// look says whether the log allows the call now. So a hold or an unpairing does not depend on the device's good will.
func (c *deviceCall) look(v *state.View) (pairing.Pairing, box.Box, error) {
	row, lives := pairing.Pairings.Get(v, c.Pairing)
	if !lives || row.Device != c.link.device.ID {
		return row, box.Box{}, pairing.Ended()
	}
	paired, err := box.Reach(v, row.Owner, row.Box, box.MayExec)
	ofPorts := c.Kind == devicelink.Ports || c.Kind == devicelink.Dial
	switch {
	case err != nil:
	case ofPorts && (!row.Mirroring || slices.Contains(row.IgnoredPorts, c.Port)), !ofPorts && row.Mode != events.ModeSync:
		err = protocol.Errorf(protocol.CodeForbidden, "`berth sync status` shows what it is for", "the pairing does not allow that")
	case c.Kind == devicelink.Sync:
		err = row.CheckFree()
	}
	return row, paired, err
}

func (c *deviceCall) read(ctx context.Context) error {
	return c.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		c.pairing, c.box, err = c.look(v)
		return err
	})
}

func (c *deviceCall) whileAllowed(ctx context.Context, serve func(context.Context) error) error {
	if err := c.read(ctx); err != nil {
		return err
	}
	return c.during(ctx, func(box.Box) bool { return true }, serve)
}

// during runs work with a context that ends when the call is no longer allowed, or the box no longer fits.
func (c *deviceCall) during(ctx context.Context, fits func(box.Box) bool, work func(context.Context) error) error {
	return c.watching(ctx, engine.BoxScope(c.pairing.Box), func(v *state.View) error {
		_, row, err := c.look(v)
		if err == nil && !fits(row) {
			return protocol.Errorf(protocol.CodeUnavailable, "call again", "the box has stopped running")
		}
		return err
	}, work)
}

// wakePaired returns a pairing's box once it runs, and keeps it from idling until done is called.
func (s *Service) wakePaired(ctx context.Context, actor string, row pairing.Pairing, paired box.Box) (_ box.Box, done func(), err error) {
	done = func() {}
	if paired.Spec.IdleMs != nil {
		done = s.every(ctx, beatFor(*paired.Spec.IdleMs), actor, box.InUse{ID: row.Box})
	}
	if !paired.Ready() || paired.Spec.IdleMs != nil {
		var woken seenBox
		if _, err = engine.Do[any](ctx, s.Engine, engine.Request{Actor: actor, Command: pairing.Wake{Pairing: row.ID}}); err == nil {
			woken, err = s.awaitAwake(ctx, row.Box)
		}
		paired = woken.Box
	}
	return paired, done, err
}

// sync waits for the box to run. It wakes nothing, and is no activity.
func (c *deviceCall) sync(ctx context.Context) error {
	err := c.doFor(ctx, c.link, pairing.Observe{Device: c.link.device.ID, Sightings: map[string]pairing.Sighting{c.Pairing: {Disk: c.Disk}}})
	if err == nil {
		err = c.read(ctx)
	}
	if err == nil && !c.box.Ready() {
		err = c.awaitRunning(ctx)
	}
	if err != nil {
		return err
	}
	boot := c.box.Boot
	return c.during(ctx, func(row box.Box) bool { return row.State == protocol.BoxRunning && row.Boot == boot }, c.joinSync)
}

// awaitRunning ends the call when the box runs, since only reading can tell meanwhile whether the device has hung up.
func (c *deviceCall) awaitRunning(ctx context.Context) error {
	ctx, cancel := c.stream.UntilHangUp(ctx)
	defer cancel()
	if _, err := c.awaitBox(ctx, c.box.ID, seenBox.Ready); err != nil {
		return err
	}
	return protocol.Errorf(protocol.CodeUnavailable, "call again", "the box has just begun to run")
}

func (c *deviceCall) joinSync(ctx context.Context) error {
	tunnel, err := c.openSync(ctx)
	if err != nil {
		if ctx.Err() == nil {
			_ = c.probe(ctx, c.box) // which may place a hold sooner than the next round would
		}
		return err
	}
	defer tunnel.Close()
	defer context.AfterFunc(ctx, func() { _ = c.stream.Close() })()
	answered := pairing.Answered{Pairing: c.Pairing}
	if err := c.doFor(ctx, c.link, answered); err != nil {
		return err
	}
	defer c.every(ctx, answeredBeat, c.link.device.Actor(), answered)()
	if err = c.take(); err == nil {
		defer context.AfterFunc(ctx, func() { _ = tunnel.Close() })()
		c.stream.Join(tunnel)
	}
	return err
}

func (c *deviceCall) openSync(ctx context.Context) (provider.Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, teardownWait)
	defer cancel()
	guest, err := c.Boxes.Connect(ctx, c.box)
	if err != nil {
		return nil, asTransferFailure(ctx, err)
	}
	var tunnel provider.Tunnel
	err = protocol.Errorf(protocol.CodeCannotEnforce, "use a box of another provider", "the box's provider cannot sync folders")
	if syncer, can := guest.(provider.Syncer); can {
		tunnel, err = syncer.OpenSync(ctx)
	}
	if err != nil {
		_ = guest.Close()
		return nil, asTransferFailure(ctx, err)
	}
	return ownedTunnel{tunnel, guest}, nil
}

// listPorts goes on for a paused box, which a connection wakes.
func (c *deviceCall) listPorts(ctx context.Context) error {
	ctx, cancel := c.stream.UntilHangUp(ctx)
	defer cancel()
	ticker := time.NewTicker(listenerPoll)
	defer ticker.Stop()
	var sent []uint16
	for err, first := c.take(), true; err == nil; err, first = c.read(ctx), false {
		if ports := c.listening(ctx); first || !slices.Equal(ports, sent) {
			if err, sent = c.stream.Send(ports), ports; err != nil {
				break
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// listening returns nothing for a box that cannot be asked, since it could not be dialed either.
func (c *deviceCall) listening(ctx context.Context) []uint16 {
	if c.box.State != protocol.BoxRunning && c.box.State != protocol.BoxPaused {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, mux.Patience)
	defer cancel()
	guest, err := c.Boxes.Connect(ctx, c.box)
	if err != nil {
		return nil
	}
	defer guest.Close()
	lister, can := guest.(provider.PortLister)
	if !can {
		return nil
	}
	ports, _ := lister.Listening(ctx)
	return ports
}

func (c *deviceCall) dialPort(ctx context.Context) error {
	if c.Port < 1 || c.Port > math.MaxUint16 {
		return protocol.Invalid("port", "give one that the box listens on", "must be from 1 to %d", math.MaxUint16)
	}
	row, done, err := c.wakePaired(ctx, c.link.device.Actor(), c.pairing, c.box)
	defer done()
	if err != nil {
		return err
	}
	tunnel, err := c.dial(ctx, row, c.Port)
	if err != nil {
		return asTransferFailure(ctx, err)
	}
	defer tunnel.Close()
	if err = c.take(); err == nil {
		defer context.AfterFunc(ctx, func() { _, _ = c.stream.Close(), tunnel.Close() })()
		c.stream.Carry(tunnel)
	}
	return err
}

func (c *deviceCall) hold(ctx context.Context) error {
	transfer := pairing.Transfer{For: c.pairing.Owner}
	transfer.Box, transfer.Device, transfer.Transfer = c.pairing.Box, c.pairing.Device, "delivery-"+ident.New()
	outcome, err := engine.Do[pairing.Outcome](ctx, c.Engine, engine.Request{Actor: c.link.device.Actor(), Command: transfer})
	if err != nil {
		return err
	}
	release := transfer
	release.Release = true
	defer func() { _ = c.doFor(context.WithoutCancel(ctx), c.link, release) }() // or else its lease ends it
	defer c.every(ctx, protocol.TransferLease/5, c.link.device.Actor(), transfer)()
	ctx, cancel := c.stream.UntilHangUp(ctx)
	defer cancel()
	if err = c.link.awaitOrders(ctx, outcome.Changed[transfer.Device]); err == nil && c.take() == nil {
		<-ctx.Done()
	}
	return err
}

func (c *deviceCall) archive(download func(context.Context, Caller, string, io.Writer) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := c.stream.UntilHangUp(ctx)
		defer cancel()
		defer context.AfterFunc(ctx, func() { _ = c.stream.Close() })()
		if err := c.take(); err != nil {
			return err
		}
		return download(ctx, Caller{Session: &Session{Actor: c.pairing.Owner}}, c.box.ID, c.stream)
	}
}
