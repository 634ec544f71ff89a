package mcpapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/ident"
)

const (
	defaultTimeout = 2 * time.Minute
	maxWait        = time.Hour
	// firstMoment is how long a background command is watched, so that one which cannot start says so.
	firstMoment = 300 * time.Millisecond
	// killWait outlasts a cancelled command's grace, unless its box is frozen or silent.
	killWait = 10 * time.Second
)

func addExecTools(t toolbox) {
	offer(t, about{"sandbox_exec", "Run a command", runs, boxToken,
		"Run shell text in a box with bash, or sh if it has none, and give the exit code and output. Each call is a new shell without a terminal: " +
			"files last, and cd and export do not. Long output is cut in the middle, and the note says how to get the rest. " +
			"For a server or a long job set background: the call then answers at once, and all output goes to logFile, which sandbox_read_file can read meanwhile."}, (*agent).exec)
	offer(t, about{"sandbox_output", "Read a command's output", reads, boxToken,
		"Say whether a command has ended, perhaps after waiting for that, and give a page of what it wrote. The first 1 MiB of each output is kept."}, (*agent).output)
	offer(t, about{"sandbox_kill", "End a command", destroys, boxToken,
		"End a command and all that it has started: SIGTERM, and SIGKILL two seconds later."}, (*agent).kill)
}

type execInput struct {
	target
	Command        string            `json:"command" jsonschema:"Shell text, of one line or many."`
	Cwd            string            `json:"cwd,omitempty" jsonschema:"The working folder, which is usually /workspace."`
	Env            map[string]string `json:"env,omitempty" jsonschema:"Variables for this command."`
	Stdin          string            `json:"stdin,omitempty" jsonschema:"Standard input. Without any, it is at its end."`
	TimeoutSeconds int64             `json:"timeoutSeconds,omitzero" jsonschema:"Kill it after so long: 120 by default, and at most 3600. In the background the default is never."`
	Background     bool              `json:"background,omitzero" jsonschema:"Do not wait. sandbox_output says how it has ended, and sandbox_kill ends it."`
}

type outcome struct {
	Exec     string `json:"exec" jsonschema:"The command's id."`
	Running  bool   `json:"running,omitzero"`
	ExitCode *int   `json:"exitCode,omitzero" jsonschema:"Absent unless it has exited by itself."`
	Signal   int    `json:"signal,omitzero" jsonschema:"The signal that ended it."`
	TimedOut bool   `json:"timedOut,omitzero"`
	Note     string `json:"note,omitempty" jsonschema:"Why it was ended, what has been cut, and how to get the rest."`
}

func outcomeOf(exec protocol.Exec, n notes) outcome {
	switch {
	case exec.TimedOut:
		n.addf("It was killed at its time-out of %v: raise timeoutSeconds, or set background.", time.Duration(exec.TimeoutMs)*time.Millisecond)
	case exec.OutOfMemory:
		n.addf("The box ran out of memory.")
	case exec.OutOfCPUTime:
		n.addf("It was killed for using more processor time than the box allows.")
	case exec.Error != nil:
		n.addf("%v.", exec.Error)
	}
	return outcome{exec.ID, exec.State != protocol.ExecFinished, exec.ExitCode, exec.Signal, exec.TimedOut, n.String()}
}

type execOutput struct {
	outcome
	Stdout      string `json:"stdout"`
	Stderr      string `json:"stderr"`
	StdoutBytes int64  `json:"stdoutBytes,omitzero" jsonschema:"The full size, when stdout is not all of it."`
	StderrBytes int64  `json:"stderrBytes,omitzero" jsonschema:"The full size, when stderr is not all of it."`
	LogFile     string `json:"logFile,omitempty" jsonschema:"In the box: both outputs of a background command."`
}

func (in execInput) request(box reached) (r protocol.ExecRequest, _ error) {
	timeout, err := seconds("timeoutSeconds", in.TimeoutSeconds, maxWait)
	if err != nil {
		return r, err
	} else if strings.TrimSpace(in.Command) == "" {
		return r, protocol.Invalid("command", "give shell text, such as ls -l", "is empty")
	}
	r = protocol.ExecRequest{Box: box.ID, Cwd: in.Cwd, Input: []byte(in.Stdin), TimeoutMs: timeout.Milliseconds()}
	if usual := defaultTimeout.Milliseconds(); timeout == 0 && !in.Background {
		r.TimeoutMs = min(usual, cmp.Or(box.timeoutMs, usual))
	}
	for _, name := range slices.Sorted(maps.Keys(in.Env)) {
		if name == "" || strings.Contains(name, "=") {
			return r, protocol.Invalid("env", `write it as {"NAME": "value"}`, "has %.70q, which is not the name of a variable", name)
		}
		r.Env = append(r.Env, name+"="+in.Env[name])
	}
	return r, nil
}

func (a *agent) exec(ctx context.Context, in execInput) (out execOutput, _ error) {
	box, err := a.enter(ctx, in.Box)
	if err != nil {
		return out, err
	}
	r, err := in.request(box)
	if err != nil {
		return out, err
	}
	if in.Background {
		// On a line of its own, so that a mistake in the text is in the file too.
		out.LogFile = "/tmp/berth-" + ident.New() + ".log"
		in.Command = "exec >" + out.LogFile + " 2>&1\n" + in.Command
	}
	var exec protocol.Exec
	for _, shell := range []string{"bash", "sh"} {
		r.Args = []string{shell, "-c", in.Command}
		if exec, err = a.run(ctx, r, in.Background); err != nil {
			return out, err
		} else if exec.Error == nil || exec.Error.Code != protocol.CodeCommandNotFound {
			break
		}
	}
	if exec.Error != nil && exec.Stdout.Size+exec.Stderr.Size == 0 {
		return out, exec.Error
	}
	var n notes
	out.Stdout, out.StdoutBytes = n.excerpt("stdout", exec.Stdout)
	out.Stderr, out.StderrBytes = n.excerpt("stderr", exec.Stderr)
	out.outcome = outcomeOf(exec, n)
	return out, nil
}

// run ends the command if the call ends first, since nobody would learn of it.
func (a *agent) run(ctx context.Context, r protocol.ExecRequest, background bool) (protocol.Exec, error) {
	lasting := context.WithoutCancel(ctx)
	exec, err := a.service.BeginCaptured(lasting, a.caller, r)
	if err != nil {
		return exec, err
	}
	id := exec.ID
	if background {
		exec, err = a.awaitExec(ctx, id, firstMoment)
	} else {
		exec, err = a.service.Exec(ctx, a.caller, protocol.ExecQuery{Exec: id, Wait: true})
	}
	if err != nil {
		if _, refused := a.service.CancelExec(lasting, a.caller, protocol.CancelExecRequest{Exec: id}); refused != nil {
			// The caller's token has ended. If the server is stopping too, the command's time-out is left.
			_, _ = a.service.CancelExec(lasting, service.System, protocol.CancelExecRequest{Exec: id})
		}
	}
	return exec, err
}

// awaitExec returns a command once it has ended, or as it stands after so long.
func (a *agent) awaitExec(ctx context.Context, id string, limit time.Duration) (protocol.Exec, error) {
	if err := within(ctx, limit, func(ctx context.Context) error {
		_, err := a.service.Exec(ctx, a.caller, protocol.ExecQuery{Exec: id, Wait: true})
		return err
	}); err != nil {
		return protocol.Exec{}, err
	}
	return a.service.Exec(ctx, a.caller, protocol.ExecQuery{Exec: id})
}

// excerpt returns an output with its middle left out if need be, and its size if the text is not all of it.
func (n *notes) excerpt(stream string, output protocol.Output) (text string, size int64) {
	data := output.Data
	if len(data) > maxShown {
		head, tail := runeStart(data, maxShown/2), runeStart(data, len(data)-maxShown/2)
		data = slices.Concat(data[:head], fmt.Appendf(nil, "\n[… %d bytes cut …]\n", tail-head), data[tail:])
		n.addf("%s is cut: it has %d bytes. Call sandbox_output with stream %s and offset %d for the rest.", stream, output.Size, stream, head)
	}
	n.addLoss(stream, output)
	if text = n.text(stream+" (see sandbox_output)", data); text != string(output.Data) || output.Truncated {
		size = output.Size
	}
	return text, size
}

func (n *notes) addLoss(stream string, output protocol.Output) {
	if output.Erased {
		n.addf("%s has been erased.", stream)
	} else if output.Truncated {
		n.addf("Only the first %d of the %d bytes of %s were kept, so its true end is missing: to see that, send the output to a file.", len(output.Data), output.Size, stream)
	}
}

type execTarget struct {
	Exec string `json:"exec" jsonschema:"The command's id, from sandbox_exec or workflow_show."`
}

// reachExec leaves out terminals, in which people type.
func (a *agent) reachExec(ctx context.Context, id string) (protocol.Exec, error) {
	exec, err := a.service.Exec(ctx, a.caller, protocol.ExecQuery{Exec: id})
	var box reached
	if err == nil {
		box, err = a.enter(ctx, exec.Box)
	}
	typedIn := exec.Terminal != ""
	if err == nil && !typedIn {
		typedIn, err = a.service.HasPTY(ctx, exec.ID)
	}
	if code := protocol.CodeOf(err); code == protocol.CodeExecNotFound || code == protocol.CodeBoxNotFound || err == nil && (box.ID != exec.Box || typedIn) {
		err = protocol.Errorf(protocol.CodeExecNotFound, "give the exec of an answer of sandbox_exec", "no command of these tools has the id %.70q", id)
	}
	return exec, err
}

type outputInput struct {
	execTarget
	Stream      string `json:"stream,omitempty" jsonschema:"stdout, which is the default, or stderr."`
	Offset      uint32 `json:"offset,omitzero" jsonschema:"The first byte to give, from 0."`
	Base64      bool   `json:"base64,omitzero" jsonschema:"Give the exact bytes, in base64."`
	WaitSeconds int64  `json:"waitSeconds,omitzero" jsonschema:"Wait up to so long for it to end."`
}

type outputPage struct {
	outcome
	Content    string `json:"content"`
	Bytes      int64  `json:"bytes" jsonschema:"The size of all that it wrote to this stream."`
	NextOffset int    `json:"nextOffset,omitzero" jsonschema:"Set when more has been kept."`
}

func (a *agent) output(ctx context.Context, in outputInput) (page outputPage, _ error) {
	stream := cmp.Or(in.Stream, "stdout")
	wait, err := seconds("waitSeconds", in.WaitSeconds, maxWait)
	if err != nil {
		return page, err
	} else if stream != "stdout" && stream != "stderr" {
		return page, protocol.Invalid("stream", "leave it out for stdout", "must be stdout or stderr")
	}
	exec, err := a.reachExec(ctx, in.Exec)
	if err == nil && wait > 0 {
		exec, err = a.awaitExec(ctx, exec.ID, wait)
	}
	if err != nil {
		return page, err
	}
	output := exec.Stdout
	if stream == "stderr" {
		output = exec.Stderr
	}
	var n notes
	from := int(min(int64(in.Offset), int64(len(output.Data))))
	to := runeStart(output.Data, from+maxPage)
	if in.Base64 {
		page.Content = base64.StdEncoding.EncodeToString(output.Data[from:to])
	} else {
		page.Content = n.text(stream, output.Data[from:to])
	}
	if to < len(output.Data) {
		page.NextOffset = to
		n.addf("Cut: %s has %d bytes. Call again with offset %d for more.", stream, output.Size, to)
	}
	if n.addLoss(stream, output); exec.State != protocol.ExecFinished {
		n.addf("Output is here once the command has ended. That of a background command is in its logFile.")
	}
	page.outcome, page.Bytes = outcomeOf(exec, n), output.Size
	return page, nil
}

func (a *agent) kill(ctx context.Context, in execTarget) (outcome, error) {
	exec, err := a.reachExec(ctx, in.Exec)
	if err == nil {
		_, err = a.service.CancelExec(ctx, a.caller, protocol.CancelExecRequest{Exec: exec.ID})
	}
	if err == nil {
		exec, err = a.awaitExec(ctx, exec.ID, killWait)
	}
	return outcomeOf(exec, nil), err
}
