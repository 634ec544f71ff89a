package e2bapi

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/workers/provider"
)

func (d *door) processRoutes() (routes []daemonRoute) {
	keepalive := processReply{processEvent{Keepalive: &struct{}{}}}
	for method, serve := range map[string]daemonHandler{
		"Start": stream(keepalive, d.startProcess), "Connect": stream(keepalive, d.connectProcess), "List": unary(d.listProcesses),
		"SendInput": unary(d.sendInput), "CloseStdin": unary(d.closeStdin), "SendSignal": unary(d.sendSignal), "Update": unary(d.resizeProcess),
	} {
		routes = append(routes, daemonRoute{pattern: "POST /process.Process/" + method, name: "e2b.process." + strings.ToLower(method), serve: serve})
	}
	return routes
}

type selector struct {
	PID uint32 `json:"pid"`
	Tag string `json:"tag"`
}

// processRequest is that of any method about a process that runs.
type processRequest struct {
	Process selector `json:"process"`
	Input   struct {
		Stdin *[]byte `json:"stdin"`
		PTY   *[]byte `json:"pty"`
	} `json:"input"`
	Signal any  `json:"signal"` // an enum's name or number
	PTY    *pty `json:"pty"`
}

// findProcess takes the oldest of those that share a tag.
func (d *door) findProcess(ctx context.Context, v visit, wanted selector) (none service.Process, _ error) {
	if (wanted.PID == 0) == (wanted.Tag == "") {
		return none, connectError("invalid_argument", "name the process by either its pid or its tag")
	}
	running, err := d.service.Processes(ctx, v.caller, v.box.ID)
	if err != nil {
		return none, err
	}
	i := slices.IndexFunc(running, func(p service.Process) bool {
		return int64(p.PID) == int64(wanted.PID) || wanted.Tag != "" && p.Tag == wanted.Tag
	})
	switch {
	case i >= 0:
		return running[i], nil
	case wanted.Tag != "":
		return none, connectError("not_found", "no running process has the tag %.64q", wanted.Tag)
	}
	return none, connectError("not_found", "no running process that was started through this API has the pid %d", wanted.PID)
}

type processInfo struct {
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
	Config processConfig `json:"config"`
}

type processList struct {
	Processes []processInfo `json:"processes,omitempty"`
}

func (d *door) listProcesses(ctx context.Context, v visit, _ struct{}) (list processList, _ error) {
	running, err := d.service.Processes(ctx, v.caller, v.box.ID)
	for _, p := range running {
		line, env := d.service.CommandOf(v.caller, p)
		config := processConfig{Cwd: line.Cwd, Envs: map[string]string{}}
		if len(line.Args) > 0 {
			config.Cmd, config.Args = line.Args[0], line.Args[1:]
		}
		for _, entry := range env {
			name, value, _ := strings.Cut(entry, "=")
			config.Envs[name] = value
		}
		list.Processes = append(list.Processes, processInfo{p.PID, p.Tag, config})
	}
	return list, err
}

func (d *door) sendInput(ctx context.Context, v visit, r processRequest) (done struct{}, _ error) {
	if (r.Input.Stdin == nil) == (r.Input.PTY == nil) {
		return done, connectError("invalid_argument", "give the input as either stdin or pty")
	}
	p, err := d.findProcess(ctx, v, r.Process)
	switch {
	case err != nil:
		return done, err
	case r.Input.PTY != nil && p.Cols == 0:
		return done, connectError("invalid_argument", "the process has no terminal: send its input as stdin")
	case r.Input.Stdin != nil && p.Cols != 0:
		return done, connectError("invalid_argument", "the process has a terminal: send its input as pty")
	case r.Input.Stdin != nil && !p.Input:
		return done, connectError("failed_precondition", "the process takes no input: start it with stdin set to true")
	}
	return done, d.service.SteerProcess(ctx, p, provider.Steering{Input: *cmp.Or(r.Input.Stdin, r.Input.PTY)})
}

func (d *door) closeStdin(ctx context.Context, v visit, r processRequest) (done struct{}, _ error) {
	p, err := d.findProcess(ctx, v, r.Process)
	if err != nil {
		return done, err
	}
	return done, d.service.SteerProcess(ctx, p, provider.Steering{EndInput: true})
}

func (d *door) sendSignal(ctx context.Context, v visit, r processRequest) (done struct{}, _ error) {
	var signal int
	switch r.Signal {
	case "SIGNAL_SIGKILL", float64(sigkill):
		signal = sigkill
	case "SIGNAL_SIGTERM", float64(sigterm):
		signal = sigterm
	default:
		return done, connectError("invalid_argument", "the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")
	}
	p, err := d.findProcess(ctx, v, r.Process)
	if err != nil {
		return done, err
	}
	return done, d.service.SignalProcess(ctx, v.caller, p, signal)
}

func (d *door) resizeProcess(ctx context.Context, v visit, r processRequest) (done struct{}, _ error) {
	p, err := d.findProcess(ctx, v, r.Process)
	if err != nil || r.PTY == nil {
		return done, err
	}
	cols, rows := r.PTY.size()
	return done, d.service.SteerProcess(ctx, p, provider.Steering{Cols: cols, Rows: rows})
}

func (d *door) connectProcess(ctx context.Context, v visit, r processRequest, send func(any) error) error {
	p, err := d.findProcess(ctx, v, r.Process)
	if err != nil {
		return err
	}
	return tellProcess(send, p.Process, func(to service.Follower) (protocol.Exec, error) { return d.service.FollowProcess(ctx, v.caller, p, to) })
}
