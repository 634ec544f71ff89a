package protocol

import "time"

// The operations and routes of terminals.
const (
	OpTerminalOpen = "terminal.open"
	OpTerminalList = "terminal.list"

	RouteTerminalStream    = "/v1/terminal.stream"
	RouteTerminalRecording = "/v1/terminal.recording"
)

// CodeTerminalRefused is for a connection that a terminal has turned away or dropped.
const CodeTerminalRefused Code = "terminal_refused"

// TerminalRequest asks for a terminal in a box: one that runs already, or else a new one.
type TerminalRequest struct {
	Box       string   `json:"box"`
	Name      string   `json:"name,omitempty" doc:"Without one: the terminal that runs these args, or with no args the box's only one."`
	New       bool     `json:"new,omitzero" doc:"Start one in any case."`
	Args      []string `json:"args,omitempty" doc:"The program and its arguments, for a new terminal. By default a shell."`
	Env       []string `json:"env,omitempty" doc:"NAME=value, over those of the box."`
	Cwd       string   `json:"cwd,omitempty" doc:"Defaults to /workspace."`
	User      string   `json:"user,omitempty" doc:"A name in the box's /etc/passwd. Defaults to the box's user."`
	TimeoutMs int64    `json:"timeoutMs,omitzero"`
	Cols      int      `json:"cols,omitzero" doc:"80 by default, until a viewer sets the size."`
	Rows      int      `json:"rows,omitzero" doc:"24 by default."`
	Record    bool     `json:"record,omitzero" doc:"Keep a recording of the output."`
	Holder    string   `json:"holder,omitempty" doc:"This holder's lease stands still while the command runs, and it is detached when that ends."`
}

// Terminal is a command that runs in a terminal.
type Terminal struct {
	Name        string    `json:"name"`
	Exec        string    `json:"exec" doc:"The id of its command."`
	Box         string    `json:"box"`
	Actor       string    `json:"actor" doc:"Who started it."`
	Args        []string  `json:"args,omitempty" doc:"From terminal.list, for those who may read it."`
	Shell       bool      `json:"shell,omitzero" doc:"It was given no command."`
	Recorded    bool      `json:"recorded,omitzero"`
	RequestedAt time.Time `json:"requestedAt"`
	Watchers    []string  `json:"watchers" doc:"The actor behind each viewer that is connected through the server."`
	// A box that does not answer may well have viewers, so these are null then, and not 0.
	Viewers       *int `json:"viewers" doc:"From terminal.list, as the box counts them. Null when it gives no answer."`
	RemoteViewers *int `json:"remoteViewers" doc:"Those of them that are outside the box."`
}

// Terminals has those that run in a box, oldest first.
type Terminals struct {
	Terminals []Terminal `json:"terminals"`
}
