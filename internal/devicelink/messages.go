// Package devicelink is the protocol between a device and its server: streams over one WebSocket, which the device opens.
//
// A stream of the device's begins with a Call and its Answer. A stream of the server's carries one Task: the device first
// says that it is there, and only then hears what to do, so that nothing waits in a buffer to be run later.
// Devices are upgraded when their owners please, so messages may only gain fields.
package devicelink

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Kind says what a device's stream is for.
type Kind string

// The kinds of call, with what follows the Answer.
const (
	Talk      Kind = "talk"      // Orders one way and Reports the other
	Sync      Kind = "sync"      // the bytes of the folder sync; it is answered once the box runs
	Ports     Kind = "ports"     // a list of the box's listening ports, at each change
	Dial      Kind = "dial"      // a connection to a port, for Carry
	Hold      Kind = "hold"      // nothing; the transfer hold stands until the stream ends
	Start     Kind = "start"     // an archive of the workspace as it began
	Workspace Kind = "workspace" // an archive of it as it is
	Host      Kind = "host"      // a link between nodes, over which the device lends its provider
)

// The tasks that are no device commands.
const (
	TaskFlush   = "flush"
	TaskResolve = "resolve"
)

// Call opens a stream.
type Call struct {
	Kind    Kind                `json:"kind"`
	Pairing string              `json:"pairing,omitzero"`
	Port    int                 `json:"port,omitzero"`
	Disk    *events.DiskReading `json:"disk,omitzero"`
	// Version is the agent's release, for Host.
	Version string `json:"version,omitzero"`
}

// Answer takes or refuses a Call.
type Answer struct {
	Error *protocol.Error `json:"error,omitzero"`
}

// Orders is all that a device is to do. Each replaces the one before.
type Orders struct {
	Changed  uint64  `json:"changed"`
	Pairings []Order `json:"pairings"`
}

// Order is one pairing.
type Order struct {
	ID    string `json:"id"`
	Label string `json:"label"` // the box's name, or else its id
	events.PairingSetup
	IgnoredPorts []int         `json:"ignoredPorts,omitempty"`
	HeldBy       []events.Hold `json:"heldBy,omitempty"`
}

// Report is all that a device says of itself.
type Report struct {
	// Serial orders the reports of one link, which travel on several streams.
	Serial uint64 `json:"serial"`
	// Changed is that of the latest Orders that it has carried out.
	Changed      uint64                  `json:"changed"`
	Switches     protocol.DeviceSwitches `json:"switches"`
	Boxes        []protocol.DeviceBox    `json:"boxes,omitempty"`
	BoxesProblem string                  `json:"boxesProblem,omitzero"`
	Pairings     map[string]State        `json:"pairings,omitempty"`
}

// State is how one pairing stands on its device.
type State struct {
	Phase  string              `json:"phase,omitzero"`
	Halted *string             `json:"halted,omitzero"` // nil if it has not looked
	Disk   *events.DiskReading `json:"disk,omitzero"`   // nil if it cannot be read
	protocol.PairingProgress
}

// Task is a device command, or one of the other tasks.
type Task struct {
	Command string `json:"command"`
	// Changed names the Orders that come first.
	Changed  uint64               `json:"changed"`
	Pairings []string             `json:"pairings,omitempty"`
	Label    string               `json:"label,omitzero"`
	Install  *events.PairingSetup `json:"install,omitzero"`
	Port     int                  `json:"port,omitzero"`
	Choice   string               `json:"choice,omitzero"`
}

// Reply ends a Task.
type Reply struct {
	protocol.DeviceReply
	LocalDir string `json:"localDir,omitzero"`
	Report   Report `json:"report"`
}
