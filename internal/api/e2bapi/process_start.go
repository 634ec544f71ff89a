package e2bapi

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

// Linux's numbers, whatever the server runs on.
const sigkill, sigterm = 9, 15

// signalNames are those that Go prints on Linux, which E2B's clients match.
var signalNames = map[int]string{
	1: "hangup", 2: "interrupt", 3: "quit", 4: "illegal instruction", 5: "trace/breakpoint trap", 6: "aborted", 7: "bus error",
	8: "floating point exception", sigkill: "killed", 10: "user defined signal 1", 11: "segmentation fault",
	12: "user defined signal 2", 13: "broken pipe", 14: "alarm clock", sigterm: "terminated",
}

type processConfig struct {
	Cmd  string            `json:"cmd,omitempty"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type pty struct {
	Size struct {
		Cols uint16 `json:"cols"`
		Rows uint16 `json:"rows"`
	} `json:"size"`
}

// size has a default, since a client whose own output is no terminal sends none.
func (p pty) size() (cols, rows uint16) { return cmp.Or(p.Size.Cols, 80), cmp.Or(p.Size.Rows, 24) }

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *pty          `json:"pty"`
	Tag     string        `json:"tag"`
	Stdin   *bool         `json:"stdin"` // true unless it is given
}

type processReply struct {
	Event processEvent `json:"event"`
}

type processEvent struct {
	Start     *processStart     `json:"start,omitzero"`
	Data      map[string][]byte `json:"data,omitzero"`
	End       *processEnd       `json:"end,omitzero"`
	Keepalive *struct{}         `json:"keepalive,omitzero"`
}

type processStart struct {
	PID int `json:"pid"`
}

type processEnd struct {
	ExitCode int    `json:"exitCode,omitzero"`
	Exited   bool   `json:"exited,omitzero"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

func (d *door) startProcess(ctx context.Context, v visit, r startRequest, send func(any) error) error {
	exec := protocol.ExecRequest{
		Box: v.box.ID, Args: append([]string{r.Process.Cmd}, r.Process.Args...), User: v.user, Cwd: v.workingFolder(r.Process.Cwd), TimeoutMs: v.timeout.Milliseconds(),
	}
	for _, name := range slices.Sorted(maps.Keys(r.Process.Envs)) {
		if strings.Contains(name, "=") {
			return connectError("invalid_argument", "a variable's name cannot hold =")
		}
		exec.Env = append(exec.Env, name+"="+r.Process.Envs[name])
	}
	how := events.Process{Tag: r.Tag, Input: r.Stdin == nil || *r.Stdin}
	if r.PTY != nil {
		how.Input = true
		how.Cols, how.Rows = r.PTY.size()
	}
	return tellProcess(send, how, func(to service.Follower) (protocol.Exec, error) {
		return d.service.RunProcess(ctx, v.caller, exec, how, to)
	})
}

func (v visit) workingFolder(cwd string) string {
	home := v.home()
	switch {
	case cwd == "" || cwd == "~":
		return home
	case strings.HasPrefix(cwd, "/"):
		return cwd
	}
	return home + "/" + strings.TrimPrefix(cwd, "~/")
}

// tellProcess sends the events of the process that follow follows.
func tellProcess(send func(any) error, p events.Process, follow func(service.Follower) (protocol.Exec, error)) error {
	tell := func(event processEvent) error { return send(processReply{event}) }
	result, err := follow(service.Follower{
		Started: func(pid int) error { return tell(processEvent{Start: &processStart{pid}}) },
		Output: func(kind protocol.FrameKind, data []byte) error {
			name := "stdout"
			if p.Cols != 0 {
				name = "pty"
			} else if kind == protocol.FrameStderr {
				name = "stderr"
			}
			return tell(processEvent{Data: map[string][]byte{name: data}})
		},
	})
	switch {
	case err != nil:
		return err
	case result.Error != nil:
		return processFailure(result.Error)
	case result.TimedOut:
		return connectError("deadline_exceeded", "the process was killed at the end of its %d ms", result.TimeoutMs)
	}
	return tell(processEvent{End: endOf(result)})
}

func processFailure(err *protocol.Error) error {
	switch err.Code {
	case protocol.CodeUserNotFound:
		return connectError("unauthenticated", "%v", err)
	case protocol.CodeExecInterrupted, protocol.CodeExecOutcomeUnknown:
		return connectError("unavailable", "%v", err)
	}
	return err
}

func endOf(result protocol.Exec) *processEnd {
	if result.ExitCode == nil {
		status := "signal: " + cmp.Or(signalNames[result.Signal], "signal "+strconv.Itoa(result.Signal))
		return &processEnd{ExitCode: -1, Status: status, Error: status}
	}
	end := &processEnd{ExitCode: *result.ExitCode, Exited: true, Status: "exit status " + strconv.Itoa(*result.ExitCode)}
	if end.ExitCode != 0 {
		end.Error = end.Status
	}
	return end
}
