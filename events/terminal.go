package events

var terminalTypes = []func() Payload{of[TerminalJoined], of[TerminalLeft], of[TerminalRestarted]}

// Terminal says that a command runs in a terminal, which outlives its viewers.
type Terminal struct {
	Name string `json:"name"` // no two that run in one box have the same
	Cols int    `json:"cols"` // until a viewer sets the size
	Rows int    `json:"rows"`
	// Shell is set when no command was given. It counts as work only while it has a viewer.
	Shell  bool `json:"shell,omitzero"`
	Record bool `json:"record,omitzero"`
}

// TerminalJoined says that the actor has connected to a command's terminal, and can type into it.
type TerminalJoined struct {
	Connection string `json:"connection"`
	Control    bool   `json:"control,omitzero"` // it is shown no output, and is no viewer
	LeaseMs    int64  `json:"leaseMs"`
}

// TerminalLeft says that a connection to a terminal has ended.
type TerminalLeft struct {
	Connection string `json:"connection"`
	Reason     Reason `json:"reason,omitzero"` // absent when it just closed
}

// TerminalRestarted says that the actor has asked for a terminal's command to be ended and started again.
type TerminalRestarted struct{}

// EventType returns "terminal.joined".
func (*TerminalJoined) EventType() string { return "terminal.joined" }

// EventType returns "terminal.left".
func (*TerminalLeft) EventType() string { return "terminal.left" }

// EventType returns "terminal.restarted".
func (*TerminalRestarted) EventType() string { return "terminal.restarted" }
