// Package wire is the protocol between berth and the guest in a box.
//
// A connection carries one call: a Request, a Reply, and for some calls a body or exec frames.
//
//	hello, start, cancel, forget, stat, pause, resume   → Request  ← Reply
//	wait                                                → Request  ← Reply, two bodies (the heads of the outputs)
//	start-terminal                                      → Request  ← Reply
//	stream, terminal                                    → Request  ← Reply  ↔ frames
//	listening                                           → Request  ← Reply
//	dial, sync                                          → Request  ← Reply  ↔ a body each way
//	serve-on                                            → Request  ← Reply  → a byte with a descriptor  ← Reply
//	recording                                           → Request  ← Reply, body
//	read-file, read-tree                                → Request  ← Reply, body, Reply
//	write-file, write-tree                              → Request, body  ← Reply
//
// The calls on the network, on processes and of provider.FileManager are described where they are declared.
//
// Boxes outlive server upgrades, so the protocol is promised like stored data. See Version.
package wire

import (
	"time"

	"github.com/berthworks/berth/events/protocol"
)

// Version is the newest protocol that this build speaks.
//
// A Request states the oldest version that understands all of it, and a guest refuses one that is newer than itself.
// So an old guest keeps serving what it knows, and never ignores a field that matters. Released calls and fields keep
// their meaning for good.
const Version = 1

// Call names what a Request asks for.
type Call string

// The calls of version 1.
const (
	CallHello     Call = "hello"
	CallPause     Call = "pause"
	CallResume    Call = "resume"
	CallStart     Call = "start"
	CallStream    Call = "stream"
	CallWait      Call = "wait"
	CallCancel    Call = "cancel"
	CallForget    Call = "forget"
	CallStat      Call = "stat"
	CallReadFile  Call = "read-file"
	CallWriteFile Call = "write-file"
	CallReadTree  Call = "read-tree"
	CallWriteTree Call = "write-tree"
	// CallStartTerminal is CallStart with a Command.Terminal, which a guest that has none must not overlook.
	CallStartTerminal Call = "start-terminal"
	CallTerminal      Call = "terminal"
	CallRecording     Call = "recording"
	CallNetwork       Call = "network"
	CallDial          Call = "dial"
	CallListening     Call = "listening"
	CallSync          Call = "sync"
	// CallServeOn gives the guest a second socket to answer calls on.
	CallServeOn Call = "serve-on"
)

const (
	// MaxRequest bounds an encoded Request, which holds a command's arguments, environment and fixed input.
	MaxRequest = 32 << 20
	// MaxReply bounds an encoded Reply.
	MaxReply = 16 << 10
	// MaxExecID is the longest id of an exec.
	MaxExecID = 128
	// MaxSignal is the highest Linux signal number.
	MaxSignal = 64
	// MaxExitCode is the highest exit code on Linux.
	MaxExitCode = 255
	// MaxPorts is how many listening ports a Reply names.
	MaxPorts = 1024
	// CaptureLimit is provider.CaptureLimit, which the guest cannot import, as that would bring package net.
	CaptureLimit = 1 << 20
)

// Request opens a call. Paths, arguments and environments are bytes, because JSON strings hold only UTF-8.
type Request struct {
	Version int      `json:"version"`
	Call    Call     `json:"call"`
	Exec    string   `json:"exec,omitzero"`
	Command *Command `json:"command,omitzero"`
	Cancel  *Cancel  `json:"cancel,omitzero"`
	Path    []byte   `json:"path,omitzero"`
	Mode    uint32   `json:"mode,omitzero"`
	Files   *Files   `json:"files,omitzero"`
	Port    uint16   `json:"port,omitzero"`
	// ThenWait has a start that succeeds go on as a wait, which spares a round trip. A guest may hang up instead.
	ThenWait bool `json:"thenWait,omitzero"`

	Steering  *Steering `json:"steering,omitzero"`
	FromStart bool      `json:"fromStart,omitzero"`
}

// Command is the wire form of provider.Command.
type Command struct {
	Boot          string        `json:"boot"`
	Args          [][]byte      `json:"args"`
	Env           [][]byte      `json:"env,omitzero"`
	Dir           []byte        `json:"dir,omitzero"`
	User          string        `json:"user,omitzero"`
	Timeout       time.Duration `json:"timeoutNs,omitzero"`
	Path          [][]byte      `json:"path,omitzero"`
	CPUTime       time.Duration `json:"cpuTimeNs,omitzero"`
	Streamed      bool          `json:"streamed,omitzero"`
	StreamedInput bool          `json:"streamedInput,omitzero"`
	Input         []byte        `json:"input,omitzero"`
	Terminal      *Terminal     `json:"terminal,omitzero"`
	Process       *Process      `json:"process,omitzero"`
}

// Terminal is the wire form of provider.Terminal.
type Terminal struct {
	Cols   int  `json:"cols"`
	Rows   int  `json:"rows"`
	Record bool `json:"record,omitzero"`
}

// Cancel is the wire form of provider.Cancellation.
type Cancel struct {
	Signal  int           `json:"signal"`
	Grace   time.Duration `json:"graceNs,omitzero"`
	Abandon bool          `json:"abandon,omitzero"`
}

// Reply answers a Request. With a Fault it holds nothing else.
type Reply struct {
	Fault  *Fault   `json:"fault,omitzero"`
	Hello  *Hello   `json:"hello,omitzero"`
	Result *Result  `json:"result,omitzero"`
	File   *File    `json:"file,omitzero"`
	Ports  []uint16 `json:"ports,omitzero"`
	PID    int      `json:"pid,omitzero"`
}

// Hello is what a guest says of itself.
type Hello struct {
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	Paused  bool   `json:"paused,omitzero"` // by CallPause
}

// Result is the wire form of provider.Result.
type Result struct {
	PID          int    `json:"pid,omitzero"`
	ExitCode     int    `json:"exitCode,omitzero"`
	Signal       int    `json:"signal,omitzero"`
	TimedOut     bool   `json:"timedOut,omitzero"`
	OutOfCPUTime bool   `json:"outOfCpuTime,omitzero"`
	OutOfMemory  bool   `json:"outOfMemory,omitzero"`
	NotStarted   *Fault `json:"notStarted,omitzero"`
	Started      int64  `json:"startedUnixNs"`
	Ended        int64  `json:"endedUnixNs"`
	Stdout       Output `json:"stdout"`
	Stderr       Output `json:"stderr"`
}

// Output sums up one of a command's outputs.
type Output struct {
	Size   int64  `json:"size"`
	SHA256 []byte `json:"sha256"`
}

// File is the wire form of protocol.FileInfo.
type File struct {
	Kind    protocol.FileKind `json:"kind"`
	Size    int64             `json:"size"`
	Mode    uint32            `json:"mode"`
	ModTime int64             `json:"modTimeUnixNs"`
}

// Fault is a guest's refusal. The host words the error from its Kind.
type Fault struct {
	Kind   FaultKind `json:"kind"`
	Reason string    `json:"reason,omitzero"`
}

// FaultKind names a refusal.
type FaultKind string

// The refusals of version 1.
const (
	FaultTooNew       FaultKind = "too-new"
	FaultBadRequest   FaultKind = "bad-request"
	FaultOtherBoot    FaultKind = "other-boot"
	FaultNoExec       FaultKind = "no-exec"
	FaultStillRunning FaultKind = "still-running"
	FaultTooManyExecs FaultKind = "too-many-execs"
	FaultNoMeter      FaultKind = "no-meter"  // for Command.CPUTime
	FaultNotFound     FaultKind = "not-found" // a file, or in Result.NotStarted a program
	FaultRefused      FaultKind = "refused"   // the same
	FaultNoUser       FaultKind = "no-user"
	FaultDiskFull     FaultKind = "disk-full"
)
