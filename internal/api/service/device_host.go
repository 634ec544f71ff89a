package service

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/workers"
)

// host uses the device's provider for as long as the stream lasts.
func (c *deviceCall) host() {
	if c.take() != nil {
		return
	}
	ctx, id := c.link.ended, c.link.device.Provider()
	link := nodelink.New(c.stream, false)
	lender := Lender{Provider: id, Version: c.Version, Link: link, Taken: func() {
		soon, cancel := context.WithTimeout(ctx, mux.Patience)
		defer cancel()
		_, _ = workers.Taken.Call(soon, link, nodelink.None{}) // or it goes on without
	}}
	_ = c.Borrow(ctx, lender)                    // the device offers it again
	_ = c.review(context.WithoutCancel(ctx), id) // in case it has been revoked; or else the next probe does that
}

// explainAbsence says why a device takes no box, where the ledger knows only that it does not lend its provider.
func (s *Service) explainAbsence(ctx context.Context, caller Caller, provider string, refusal error) error {
	code := protocol.CodeOf(refusal)
	if code != protocol.CodeNodeSilent && code != protocol.CodeDeviceRefused {
		return refusal
	}
	var row device.Device
	if s.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		row, err = device.FindHost(v, caller.Actor, provider)
		return err
	}) != nil {
		return refusal
	}
	switch report, online := s.links.find(row.ID).latest(); {
	case !online:
		return protocol.Errorf(protocol.CodeDeviceUnreachable, "start `berth device run --manage-boxes` on that machine, or name another provider after it",
			"device %s is offline", row.Name)
	case !report.Switches.ManageBoxes:
		return row.NotHosting()
	}
	return protocol.Errorf(protocol.CodeDeviceFailed, "try again, and see what its agent prints", "device %s allows boxes, but does not offer its provider", row.Name)
}
