package events

import "time"

// ExecRequested asks for a command to be run in a box, as soon as the box runs.
type ExecRequested struct {
	Node      string  `json:"node"`
	Command   Sealed  `json:"command"`         // a CommandLine as JSON
	Env       *Sealed `json:"env,omitempty"`   // a JSON array of NAME=value
	Input     *Sealed `json:"input,omitempty"` // standard input, when it was given with the request
	TimeoutMs int64   `json:"timeoutMs,omitzero"`
	User      string  `json:"user,omitempty"` // who it runs as in the box; absent for root
	// LeaseMs is set when a client streams the output. The command is ended if that client stays away for so long.
	LeaseMs       int64  `json:"leaseMs,omitzero"`
	StreamedInput bool   `json:"streamedInput,omitzero"`
	Holder        string `json:"holder,omitempty"` // the command is ended if this holder's lease expires
	Detach        bool   `json:"detach,omitzero"`  // and that holder is detached when the command has ended
	// Terminal is set when the command runs in one. With Detach, the holder's lease then stands still while it runs.
	Terminal *Terminal `json:"terminal,omitempty"`
	Process  *Process  `json:"process,omitzero"`
}

// Process says that a command needs no client, and that several may follow its output and give it input.
type Process struct {
	Tag   string `json:"tag,omitempty"`  // a name to find it by
	Input bool   `json:"input,omitzero"` // its standard input stays open
	// Cols and Rows are set when it has a pseudo-terminal, which unlike a Terminal keeps no screen.
	Cols uint16 `json:"cols,omitzero"`
	Rows uint16 `json:"rows,omitzero"`
}

// CommandLine is the content of ExecRequested.Command.
type CommandLine struct {
	Args []string `json:"args"`
	Cwd  string   `json:"cwd,omitempty"`
}

// ExecDeferred says that a command did not start because its box had no processes, and waits for the box to wake.
type ExecDeferred struct{}

// ExecCancelRequested asks for a command and all its descendants to be ended.
type ExecCancelRequested struct {
	Reason  Reason `json:"reason"`
	Signal  int    `json:"signal"`
	Abandon bool   `json:"abandon,omitzero"` // nobody will read the rest of the output
}

// ExecSignalled says that a signal is about to be sent, at most once, to a command's own process.
type ExecSignalled struct {
	Signal int `json:"signal"`
}

// ExecFinished says how a command ended.
type ExecFinished struct {
	// ExitCode is absent when the command was ended by a signal, never ran, or has an unknown outcome.
	ExitCode     *int          `json:"exitCode,omitempty"`
	Signal       int           `json:"signal,omitzero"`
	PID          int           `json:"pid,omitzero"` // that a process had in the box
	TimedOut     bool          `json:"timedOut,omitzero"`
	OutOfCPUTime bool          `json:"outOfCpuTime,omitzero"`
	OutOfMemory  bool          `json:"outOfMemory,omitzero"`
	Error        *Failure      `json:"error,omitempty"`
	StartedAt    time.Time     `json:"startedAt,omitzero"`
	EndedAt      time.Time     `json:"endedAt,omitzero"`
	Stdout       StreamSummary `json:"stdout,omitzero"`
	Stderr       StreamSummary `json:"stderr,omitzero"`
	Recording    *Sealed       `json:"recording,omitempty"` // of its terminal, if that was asked for
}

// StreamSummary stands in the log for bytes that flowed beside it. It is absent when there were none.
type StreamSummary struct {
	Size int64 `json:"size"`
	// Digest is the key's name, a colon, and an HMAC of the bytes' SHA-256. A plain hash would give short content away
	// even after its key was erased.
	Digest   string  `json:"digest"`
	Captured *Sealed `json:"captured,omitempty"` // the SHA-256 of all the bytes, then the first of them
}

// Direction says which way files travel.
type Direction string

// The directions of a transfer.
const (
	IntoBox  Direction = "in"
	OutOfBox Direction = "out"
)

// FileChange is a change to a box's files that carries no content.
type FileChange string

// The changes that are stored as transfers into a box.
const (
	ChangeMkdir  FileChange = "mkdir"
	ChangeMove   FileChange = "move"
	ChangeRemove FileChange = "remove"
)

// TransferStarted says that a file or folder is about to be copied into or out of a box, or made, moved or removed there.
type TransferStarted struct {
	Direction Direction  `json:"direction"`
	Path      Sealed     `json:"path"` // a JSON string, or for a move an array of the old path and the new
	Change    FileChange `json:"change,omitzero"`
	Tree      bool       `json:"tree,omitzero"`
	LeaseMs   int64      `json:"leaseMs"`
}

// TransferFinished says how a transfer ended.
type TransferFinished struct {
	Content StreamSummary `json:"content,omitzero"`
	Error   *Failure      `json:"error,omitempty"`
}

// EventType returns "exec.requested".
func (*ExecRequested) EventType() string { return "exec.requested" }

// EventType returns "exec.deferred".
func (*ExecDeferred) EventType() string { return "exec.deferred" }

// EventType returns "exec.cancel_requested".
func (*ExecCancelRequested) EventType() string { return "exec.cancel_requested" }

// EventType returns "exec.signalled".
func (*ExecSignalled) EventType() string { return "exec.signalled" }

// EventType returns "exec.finished".
func (*ExecFinished) EventType() string { return "exec.finished" }

// EventType returns "transfer.started".
func (*TransferStarted) EventType() string { return "transfer.started" }

// EventType returns "transfer.finished".
func (*TransferFinished) EventType() string { return "transfer.finished" }
