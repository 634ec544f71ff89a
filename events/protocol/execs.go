package protocol

import "time"

// ExecRequest asks for a command to be run in a box.
type ExecRequest struct {
	Box       string   `json:"box"`
	Args      []string `json:"args" doc:"The program and its arguments. No shell sees them."`
	Env       []string `json:"env,omitempty" doc:"NAME=value, over those of the box."`
	Cwd       string   `json:"cwd,omitempty" doc:"Defaults to /workspace."`
	User      string   `json:"user,omitempty" doc:"A name in the box's /etc/passwd. Defaults to the box's user."`
	TimeoutMs int64    `json:"timeoutMs,omitzero"`
	Input     []byte   `json:"input,omitempty" doc:"Standard input. Without any, it is at its end."`
	// StreamedInput is set by the Go client when it is given a reader.
	StreamedInput bool   `json:"streamedInput,omitzero" doc:"For exec.start: standard input comes through the stream."`
	Holder        string `json:"holder,omitempty" doc:"End the command if this holder's lease on the box expires."`
	Detach        bool   `json:"detach,omitzero" doc:"Detach that holder when the command has ended."`
}

// ExecState says how far a command has come.
type ExecState string

// The states of an exec.
const (
	ExecWaiting  ExecState = "waiting" // for its box to run
	ExecRunning  ExecState = "running"
	ExecFinished ExecState = "finished"
)

// Exec is one command that a box was given. An exit code other than 0 is a result, and no error.
type Exec struct {
	ID           string    `json:"id"`
	Box          string    `json:"box"`
	Actor        string    `json:"actor"`
	User         string    `json:"user,omitempty" doc:"Who it runs as in the box. Absent for root."`
	Node         string    `json:"node"`
	Args         []string  `json:"args,omitempty" doc:"From exec.get and exec.list, for those who may read it."`
	Cwd          string    `json:"cwd,omitempty" doc:"Likewise, if one was given."`
	Erased       bool      `json:"erased,omitzero" doc:"Its command line has been erased."`
	Terminal     string    `json:"terminal,omitempty" doc:"The name of the terminal that it runs in. All its output is then in stdout."`
	State        ExecState `json:"state" enum:"waiting,running,finished"`
	RequestedAt  time.Time `json:"requestedAt"`
	StartedAt    time.Time `json:"startedAt,omitzero"`
	EndedAt      time.Time `json:"endedAt,omitzero"`
	TimeoutMs    int64     `json:"timeoutMs,omitzero" doc:"Its own, or else its box's."`
	ExitCode     *int      `json:"exitCode" doc:"Null unless the command exited by itself."`
	Signal       int       `json:"signal,omitzero" doc:"The Linux signal that ended it."`
	TimedOut     bool      `json:"timedOut,omitzero"`
	OutOfCPUTime bool      `json:"outOfCpuTime,omitzero"`
	OutOfMemory  bool      `json:"outOfMemory,omitzero"`
	Error        *Error    `json:"error,omitempty" doc:"Why it never ran, was cut off with its box, or has an unknown outcome."`
	Stdout       Output    `json:"stdout"`
	Stderr       Output    `json:"stderr"`
}

// Output is one of a command's two outputs.
type Output struct {
	Size      int64  `json:"size" doc:"Of all that the command wrote."`
	Digest    string `json:"digest,omitempty" doc:"Keyed, as the log has it."`
	Erased    bool   `json:"erased,omitzero" doc:"The captured copy has been erased."`
	SHA256    string `json:"sha256,omitempty" doc:"Of all that the command wrote. It comes with data."`
	Data      []byte `json:"data,omitempty" doc:"The captured copy: the first 1 MiB."`
	Truncated bool   `json:"truncated,omitzero" doc:"The captured copy is shorter than size."`
}

// ExecQuery asks about an exec.
type ExecQuery struct {
	Exec string `json:"exec"`
	Wait bool   `json:"wait,omitzero" doc:"Answer once it has finished."`
}

// ExecListRequest asks for a page of the commands that a box was given, oldest first.
type ExecListRequest struct {
	Box   string `json:"box"`
	After uint64 `json:"after,omitzero" doc:"The previous page's next."`
}

// ExecPage is one page of commands, without their output.
type ExecPage struct {
	Execs []Exec `json:"execs"`
	Box   string `json:"box" doc:"The box's id. Use it for later pages, as a name can move on."`
	Next  uint64 `json:"next,omitzero" doc:"Set when there may be more: ask again with this as after."`
}

// CancelExecRequest ends a command and all its descendants.
type CancelExecRequest struct {
	Exec    string `json:"exec"`
	Signal  int    `json:"signal,omitzero" doc:"The Linux signal to send first, 15 by default. Two seconds later the rest is killed."`
	Abandon bool   `json:"abandon,omitzero" doc:"Nobody will read the rest of the streamed output."`
}
