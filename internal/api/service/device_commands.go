package service

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
)

const maxDeviceOutput = 64 << 10

// hail returns a stream on which the device has just said that it is there, or nil. The stream lasts as long as ctx.
func (l *deviceLink) hail(ctx context.Context) *mux.Stream {
	if l == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	late := time.AfterFunc(mux.Patience, cancel)
	stream, err := l.Open(ctx)
	if err == nil {
		err = stream.Receive(&struct{}{}, mux.Small)
	}
	if !late.Stop() || err != nil {
		cancel()
		return nil
	}
	return stream
}

// ask gives a device that has been hailed its task.
func (s *Service) ask(link *deviceLink, stream *mux.Stream, task devicelink.Task) (reply devicelink.Reply) {
	if stream.Send(task) != nil || stream.Receive(&reply, mux.Large) != nil {
		return devicelink.Reply{DeviceReply: protocol.DeviceReply{Message: errand.Cut}}
	}
	s.takeReport(link, reply.Report)
	reply.Message = said(reply.Message)
	reply.Output = strings.ToValidUTF8(reply.Output[max(len(reply.Output)-maxDeviceOutput, 0):], "")
	return reply
}

// CommandDevice implements protocol.OpDeviceCommand.
func (s *Service) CommandDevice(ctx context.Context, caller Caller, r protocol.DeviceCommandRequest) (protocol.DeviceReply, error) {
	if err := errand.Check(r); err != nil {
		return protocol.DeviceReply{}, err
	}
	row, err := s.runErrand(ctx, caller, change{op: protocol.OpDeviceCommand, request: r}, errand.Give{Request: r})
	if err != nil {
		return protocol.DeviceReply{}, err
	}
	reply := protocol.DeviceReply{OK: row.Result.OK, Refused: row.Result.Refused, Message: row.Result.Message}
	if row.Result.Output != nil {
		output, _ := s.Vault.Unseal(*row.Result.Output) // unless it has been erased
		reply.Output = string(output)
	}
	return reply, nil
}

// runErrand returns a command that has ended. A repeat under the same key waits for the first.
func (s *Service) runErrand(ctx context.Context, caller Caller, c change, give errand.Give) (errand.Errand, error) {
	var link *deviceLink
	if err := s.Engine.ReadLocal(ctx, func(v *state.View) error {
		if row, err := device.FindOwn(v, caller.Actor, give.Request.Device); err == nil {
			link = s.links.find(row.ID)
		}
		return nil
	}); err != nil {
		return errand.Errand{}, err
	}
	// A caller who leaves does not cost the log the result.
	life, end := context.WithCancel(s.Owner().ended)
	stream := link.hail(life)
	if give.ID = ident.New(); stream != nil {
		give.Answering = link.device.ID
	}
	c.command = give
	given, err := submit[errand.Given](context.WithoutCancel(ctx), s, caller, c)
	if err == nil && given.ID == give.ID {
		s.sessions.watching.Go(func() {
			defer end()
			s.seeThrough(life, link, stream, given)
		})
	} else {
		end()
	}
	if err != nil {
		return errand.Errand{}, err
	}
	row, changed, err := s.awaitErrand(ctx, given.Errand)
	if err == nil && row.Result.OK && row.Install != nil {
		s.awaitDevices(ctx, map[string]uint64{row.Device: changed})
	}
	return row, err
}

func (s *Service) seeThrough(ctx context.Context, link *deviceLink, stream *mux.Stream, given errand.Given) {
	var timing sync.WaitGroup
	defer timing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timing.Go(func() {
		_, _, _ = s.awaitErrand(ctx, given.Errand)
		_ = stream.Close() // which has the device give up on what has timed out
	})
	reply := s.ask(link, stream, devicelink.Task{
		Command: given.Command, Changed: given.Changed, Pairings: given.Pairings, Label: cmp.Or(given.BoxName, given.Box), Install: given.Install, Port: given.Port,
	})
	finish := errand.Finish{ID: given.ID, LocalDir: reply.LocalDir, Result: events.DeviceCommandFinished{OK: reply.OK, Refused: reply.Refused, Message: reply.Message}}
	if reply.Output != "" {
		if sealed, err := s.Vault.Seal(link.device.Owner, vault.Output, []byte(reply.Output)); err == nil {
			finish.Result.Output = &sealed
		} else {
			finish.Result.Message += "; its output could not be kept"
		}
	}
	_ = s.doFor(ctx, link, finish) // or else its deadline ends it
}

// awaitErrand also returns the position from which the device's orders show the result.
func (s *Service) awaitErrand(ctx context.Context, given errand.Errand) (row errand.Errand, changed uint64, err error) {
	err = s.Engine.Await(ctx, errand.Subject(given.ID), func(v *state.View) (bool, error) {
		row, _ = errand.Errands.Get(v, given.ID)
		changed = pairing.Changed(v, given.Device)
		return row.Result != nil, nil
	})
	return row, changed, err
}

// awaitDevices gives those that are connected a moment to carry out their orders. The others do when they are back.
func (s *Service) awaitDevices(ctx context.Context, changed map[string]uint64) (late bool) {
	ctx, cancel := context.WithTimeout(ctx, 2*mux.Patience)
	defer cancel()
	for id, position := range changed {
		late = s.links.find(id).awaitOrders(ctx, position) != nil || late
	}
	return late
}
