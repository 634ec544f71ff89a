package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
)

// StartSync implements protocol.OpSyncStart. It answers before the first files have travelled.
func (s *Service) StartSync(ctx context.Context, caller Caller, r protocol.StartSyncRequest) (protocol.Pairing, error) {
	install := protocol.DeviceCommandRequest{Device: r.Device, Command: protocol.CommandSyncInstall, Box: &r.Box}
	row, err := s.runErrand(ctx, caller, change{op: protocol.OpSyncStart, request: r}, errand.Give{Request: install, Start: &r})
	if err != nil {
		return protocol.Pairing{}, err
	}
	if !row.Result.OK {
		return protocol.Pairing{}, failureOfReply(protocol.DeviceReply{Refused: row.Result.Refused, Message: row.Result.Message})
	}
	list, err := s.SyncStatus(ctx, caller, protocol.PairingRequest{Box: row.Box, Device: row.Device})
	if err != nil {
		return protocol.Pairing{}, err
	} else if len(list.Pairings) == 0 {
		return protocol.Pairing{}, pairing.Ended()
	}
	return list.Pairings[0], nil
}

func failureOfReply(reply protocol.DeviceReply) error {
	if reply.Refused {
		return protocol.Errorf(protocol.CodeDeviceRefused, "`berth device set`, on the device, shows and changes what it allows", "%s", reply.Message)
	}
	return protocol.Errorf(protocol.CodeDeviceFailed, "put that right and try again; `berth sync status` may say more", "%s", reply.Message)
}

// SyncStatus implements protocol.OpSyncStatus.
func (s *Service) SyncStatus(ctx context.Context, caller Caller, r protocol.PairingRequest) (list protocol.Pairings, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		all, err := pairing.Visible(v, caller.Actor, r)
		list.Pairings = make([]protocol.Pairing, len(all))
		for i, row := range all {
			list.Pairings[i] = s.withReport(caller, row.Describe(v))
		}
		return err
	})
	return list, err
}

func pauseSync(op string, paused bool) func(*Service, context.Context, Caller, protocol.PairingRequest) (protocol.Pairings, error) {
	return func(s *Service, ctx context.Context, caller Caller, r protocol.PairingRequest) (protocol.Pairings, error) {
		return s.changePairings(ctx, caller, change{op: op, request: r, command: pairing.Pause{PairingRequest: r, Paused: paused}})
	}
}

// StopSync implements protocol.OpSyncStop.
func (s *Service) StopSync(ctx context.Context, caller Caller, r protocol.PairingRequest) (protocol.Pairings, error) {
	return s.changePairings(ctx, caller, change{op: protocol.OpSyncStop, request: r, command: pairing.Stop(r)})
}

func (s *Service) changePairings(ctx context.Context, caller Caller, c change) (protocol.Pairings, error) {
	outcome, err := submit[pairing.Outcome](ctx, s, caller, c)
	s.awaitDevices(ctx, outcome.Changed)
	return s.listOutcome(caller, outcome), err
}

func (s *Service) listOutcome(caller Caller, outcome pairing.Outcome) protocol.Pairings {
	list := protocol.Pairings{Pairings: []protocol.Pairing{}}
	for _, described := range outcome.Pairings {
		list.Pairings = append(list.Pairings, s.withReport(caller, described))
	}
	return list
}

// HoldSync implements protocol.OpSyncHold. Once it has placed a hold, the sync writes no more.
func (s *Service) HoldSync(ctx context.Context, caller Caller, r protocol.HoldSyncRequest) (protocol.Pairings, error) {
	outcome, err := engine.Do[pairing.Outcome](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: pairing.Transfer{HoldSyncRequest: r, For: caller.Actor}})
	if s.awaitDevices(ctx, outcome.Changed) && !r.Release {
		err = protocol.Errorf(protocol.CodeDeviceFailed, "try again, or end its agent with `berth device stop`", "the device is connected, and has not said that it has stopped syncing")
	}
	return s.listOutcome(caller, outcome), err
}

// FlushSync implements protocol.OpSyncFlush.
func (s *Service) FlushSync(ctx context.Context, caller Caller, r protocol.PairingRequest) (protocol.Pairings, error) {
	var all []pairing.Pairing
	err := s.Engine.Read(ctx, func(v *state.View) (err error) {
		all, err = pairing.Syncing(v, caller.Actor, r)
		return err
	})
	isOffline := func(row pairing.Pairing) bool {
		_, online := s.links.find(row.Device).latest()
		return !online
	}
	if online := slices.DeleteFunc(slices.Clone(all), isOffline); len(online) > 0 {
		all = online // and the answer says which are not
	}
	for _, row := range all {
		err = cmp.Or(err, s.flush(ctx, caller, row))
	}
	if err != nil {
		return protocol.Pairings{}, err
	}
	return s.SyncStatus(ctx, caller, r)
}

func (s *Service) flush(ctx context.Context, caller Caller, row pairing.Pairing) error {
	var paired box.Box
	var machine device.Device
	task := devicelink.Task{Command: devicelink.TaskFlush, Pairings: []string{row.ID}}
	if err := s.Engine.ReadLocal(ctx, func(v *state.View) error {
		paired, _ = box.Boxes.Get(v, row.Box)
		machine, _ = device.Devices.Get(v, row.Device)
		task.Changed = pairing.Changed(v, row.Device)
		return pairing.CheckFlushable(v, row.ID)
	}); err != nil {
		return err
	}
	if _, online := s.links.find(row.Device).latest(); !online {
		return errand.Unreachable(machine.Name)
	}
	_, done, err := s.wakePaired(ctx, caller.Actor, row, paired)
	defer done()
	if err != nil {
		return err
	}
	return s.watching(ctx, engine.BoxScope(row.Box), func(v *state.View) error {
		if now, _ := box.Boxes.Get(v, row.Box); now.State == protocol.BoxPaused || now.State == protocol.BoxAsleep {
			return cmp.Or[error](pairing.CheckFlushable(v, row.ID), protocol.Errorf(protocol.CodeTransferFailed, "flush again, which wakes it", "the box stopped running before the sync had ended"))
		}
		return pairing.CheckFlushable(v, row.ID)
	}, func(ctx context.Context) error {
		err := s.give(ctx, row.Device, machine.Name, task)
		if protocol.CodeOf(err) == protocol.CodeDeviceFailed {
			// Its reply may have brought a better reason.
			return cmp.Or(s.Engine.ReadLocal(ctx, func(v *state.View) error { return pairing.CheckFlushable(v, row.ID) }), err)
		}
		return err
	})
}

// give has a device do a task that is no device command.
func (s *Service) give(ctx context.Context, id, name string, task devicelink.Task) error {
	link := s.links.find(id)
	stream := link.hail(ctx)
	if stream == nil {
		return cmp.Or(ctx.Err(), errand.Unreachable(name))
	}
	defer stream.Close()
	if reply := s.ask(link, stream, task); !reply.OK {
		return cmp.Or(ctx.Err(), failureOfReply(reply.DeviceReply))
	}
	return nil
}

// ResolveSync implements protocol.OpSyncResolve.
func (s *Service) ResolveSync(ctx context.Context, caller Caller, r protocol.ResolveRequest) (protocol.Pairings, error) {
	halted, err := engine.Do[pairing.Outcome](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: pairing.Resolve(r)})
	for i := 0; i < len(halted.Pairings) && err == nil; i++ {
		row := halted.Pairings[i]
		err = s.give(ctx, row.Device, row.DeviceName, devicelink.Task{Command: devicelink.TaskResolve, Changed: halted.Changed[row.Device], Pairings: []string{row.ID}, Choice: r.Choice})
	}
	if err != nil {
		return protocol.Pairings{}, err
	}
	return s.SyncStatus(ctx, caller, r.PairingRequest)
}
