package service

import (
	"context"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
)

func deviceOps() []Op {
	return []Op{
		define(protocol.OpDevicePair, Command, Members, (*Service).PairDevice, "Invite one machine to become a device of the caller's"),
		define(protocol.OpDeviceList, Query, Readers, (*Service).ListDevices, "List devices, with their pairings and boxes"),
		define(protocol.OpSyncStart, Command, Members, (*Service).StartSync, "Pair a folder of a device with one in a box"),
		define(protocol.OpSyncStatus, Query, Readers, (*Service).SyncStatus, "List pairings, with their holds and conflicts"),
		define(protocol.OpSyncFlush, Control, Members, (*Service).FlushSync, "Wake the box, and answer once all changes so far have been synced"),
		define(protocol.OpSyncResolve, Control, Members, (*Service).ResolveSync, "Decide how a halted sync goes on"),
		define(protocol.OpSyncPause, Command, Members, pauseSync(protocol.OpSyncPause, true), "Place the owner's hold"),
		define(protocol.OpSyncResume, Command, Members, pauseSync(protocol.OpSyncResume, false), "Lift the owner's hold, and no other"),
		define(protocol.OpSyncHold, Control, Members, (*Service).HoldSync, "Place, renew or lift the hold of a transfer"),
		define(protocol.OpSyncStop, Command, Members, (*Service).StopSync, "End a pairing, and leave the folder"),
		define(protocol.OpDeviceCommand, Command, Members, (*Service).CommandDevice, "Give a device one of the closed set of commands").open(),
		define(protocol.OpDeviceRevoke, Command, Members, (*Service).RevokeDevice, "End a device's key and its pairings, and give up the boxes that it hosts"),
	}
}

// PairDevice implements protocol.OpDevicePair.
func (s *Service) PairDevice(ctx context.Context, caller Caller, r protocol.PairRequest) (protocol.DeviceInvitation, error) {
	token := "berthjoin_" + newSecret()
	invite := device.Invite{Request: r, ID: ident.New(), Hash: hashOf(token)}
	row, err := submit[device.Device](ctx, s, caller, change{op: protocol.OpDevicePair, request: r, command: invite})
	if err != nil {
		return protocol.DeviceInvitation{}, err
	}
	if row.ID != invite.ID {
		return protocol.DeviceInvitation{}, protocol.Errorf(protocol.CodeAlreadyIssued, "if it never reached you, ask for another",
			"the join URL was made by an earlier request with this key, and is given only once")
	}
	server, err := s.Server.Describe(ctx)
	return protocol.DeviceInvitation{Device: row.ID, JoinURL: server.URL + "/#" + token, ExpiresAt: row.ExpiresAt}, err
}

// EnrolDevice uses a join token up. One that is not valid takes no turn in the sequencer's queue.
func (s *Service) EnrolDevice(ctx context.Context, token string, encoded []byte) (protocol.Device, error) {
	enrol := device.Enrol{Hash: hashOf(token)}
	err := Op{Name: "device.enrol", Open: true}.Decode(encoded, &enrol.Request)
	var row device.Device
	if err == nil {
		err = s.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
			row, err = enrol.Check(v, time.Time{})
			return err
		})
	}
	if err == nil {
		row, err = engine.Do[device.Device](ctx, s.Engine, engine.Request{Actor: row.Actor(), Command: enrol})
	}
	return row.Describe(), err
}

// RevokeDevice implements protocol.OpDeviceRevoke. Once it has answered, the device is cut off.
func (s *Service) RevokeDevice(ctx context.Context, caller Caller, r protocol.DeviceRequest) (protocol.Device, error) {
	row, err := submit[device.Device](ctx, s, caller, change{op: protocol.OpDeviceRevoke, request: r, command: device.Revoke(r)})
	if link := s.links.find(row.ID); link != nil {
		link.end()
	}
	if err == nil {
		err = s.review(ctx, row.Provider()) // which gives up the boxes that it has hosted
	}
	return row.Describe(), err
}

// ListDevices implements protocol.OpDeviceList.
func (s *Service) ListDevices(ctx context.Context, caller Caller, _ protocol.Empty) (list protocol.Devices, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		list.Devices = []protocol.Device{}
		for _, row := range device.Visible(v, caller.Actor) {
			described := row.Describe()
			for _, paired := range pairing.OfDevice(v, row.ID) {
				described.Pairings = append(described.Pairings, s.withReport(caller, paired.Describe(v)))
			}
			report, online := s.links.find(row.ID).latest()
			if described.Online = online; online && row.Owner == caller.Actor {
				described.Switches, described.Boxes, described.BoxesProblem = &report.Switches, report.Boxes, report.BoxesProblem
			}
			list.Devices = append(list.Devices, described)
		}
		return nil
	})
	return list, err
}
