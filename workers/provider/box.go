package provider

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

var (
	// ErrOtherBoot means that an exec was meant for an earlier run of the box's processes, so its outcome is unknown.
	ErrOtherBoot = errors.New("the box has started afresh since the command was requested")
	// ErrNoExec means that the box was never given that exec, or has forgotten it.
	ErrNoExec = errors.New("the box has no such exec")
)

// CaptureLimit is how much of each of a command's two outputs its Result keeps.
const CaptureLimit = 1 << 20

// Box is a way into a running box. Calls run side by side: an exec takes no slot and waits for no other.
// Whatever comes out of a box is untrusted, so implementations bound and check it before they return it.
type Box interface {
	Execs
	Files
	// Close lets go of the box. Its commands go on running.
	Close() error
}

// Execs runs commands. A command belongs to the box and not to the caller: it outlives the call's context, the Box and
// the server process, and any later Box can go on with it by its id.
type Execs interface {
	// Start runs the command, unless one with its ID was started before, forgotten or not. A command that cannot be
	// started is no error here: its Result says why.
	Start(ctx context.Context, cmd Command) error
	// Stream connects to the input and output of a Streamed command, displacing an earlier Stream.
	Stream(ctx context.Context, id string) (Stream, error)
	// Wait returns once the command's own process has ended and, if it is Streamed, all its output has been acknowledged
	// or abandoned. Background children are neither waited for nor ended. The Result stays until Forget.
	Wait(ctx context.Context, id string) (Result, error)
	// Cancel ends the command and all its descendants. An id that has not been started yet never will be: it ends at once,
	// as if by that signal.
	Cancel(ctx context.Context, id string, how Cancellation) error
	// Forget frees an ended command's Result. An unknown id is a success.
	Forget(ctx context.Context, id string) error
}

// Command is one exec.
type Command struct {
	ID      string
	Boot    string   // the Instance.Boot that may run it; any other answers ErrOtherBoot
	Args    []string // Args[0] is looked up in the box's PATH; no shell sees them
	Env     []string // NAME=value, over the box's defaults; the last of a name wins
	Dir     string   // empty for /workspace, which a relative one also starts from
	User    string   // a name in the box's /etc/passwd; empty for root
	Path    []string // folders that go in front of PATH, whatever Env makes of that
	Timeout time.Duration
	// CPUTime ends the command and its descendants once they have together used that much processor time.
	CPUTime time.Duration
	// Streamed keeps all output for Stream, and holds the command back while protocol.StreamWindow of it is unacknowledged.
	// Otherwise output past CaptureLimit is counted and dropped.
	Streamed bool
	// StreamedInput takes standard input from Stream. Otherwise it is Input, and then at its end.
	StreamedInput bool
	Input         []byte
	// Terminal, if set, takes the place of all three.
	Terminal *Terminal
	// Process, if set, does so too.
	Process *Process
}

// Cancellation says how to end a command.
type Cancellation struct {
	// Signal, a Linux signal number, goes to the whole process tree first. What still lives after Grace is killed.
	Signal int
	Grace  time.Duration
	// Abandon says that nobody will read the rest of the output.
	Abandon bool
}

// Stream carries frames as protocol.Frame describes, from end to end: berth only relays them. One goroutine may Send
// while another calls Receive, and Close interrupts both.
type Stream interface {
	Send(frame protocol.Frame) error
	Receive() (protocol.Frame, error)
	Close() error
}

// Result is how a command ended.
type Result struct {
	PID          int // that it had in the box; needed only of a Process
	ExitCode     int // when Signal is 0
	Signal       int // the Linux signal that ended it, or 0
	TimedOut     bool
	OutOfCPUTime bool
	OutOfMemory  bool // the box's memory limit ended it, or made it fail by ending a descendant
	// NotStarted has protocol.CodeCommandNotFound, CodeCommandNotRunnable or CodeUserNotFound when the command never ran.
	NotStarted     *protocol.Error
	Started, Ended time.Time
	Stdout, Stderr Output
}

// Output sums up one of a command's outputs.
type Output struct {
	Size   int64
	SHA256 [32]byte // of all Size bytes
	Head   []byte   // the first bytes, CaptureLimit at most
}

// Files moves files in and out. Paths are the box's own, absolute or from /workspace, and links are followed only inside
// the box. Failures are protocol.CodeFileNotFound, protocol.CodeFileRefused or protocol.CodeDiskFull. A reader returns
// io.EOF only after the whole content, never for a transfer that was cut off.
type Files interface {
	Stat(ctx context.Context, path string) (protocol.FileInfo, error)
	ReadFile(ctx context.Context, path string) (io.ReadCloser, error)
	// WriteFile creates the parents, and replaces the file in one step once content has reached io.EOF.
	WriteFile(ctx context.Context, path string, mode uint32, content io.Reader) error
	// ReadTree returns what a folder holds as a tar archive, with names relative to it.
	ReadTree(ctx context.Context, path string) (io.ReadCloser, error)
	// WriteTree unpacks a tar archive into a folder, which it creates if need be. Each file is replaced in one step.
	WriteTree(ctx context.Context, path string, archive io.Reader) error
}
