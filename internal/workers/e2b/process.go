package e2b

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// keepalive is how often a silent stream is to show life. One that shows none for silenceLimit is cut.
	keepalive    = 15 * time.Second
	silenceLimit = 4 * keepalive

	frameHeader, endOfStream = 5, 2
	maxFrame                 = 4 << 20
	maxInput                 = 256 << 10
	// maxSaid is how much of a script's output is kept.
	maxSaid = 4 << 10
)

var errCut = errors.New("the stream from the sandbox was cut off")

// process is one that the daemon runs: its standard output and input as a pipe. Close lets go of it, and leaves it running.
type process struct {
	daemon daemon
	pid    uint32
	ctx    context.Context
	cut    context.CancelFunc
	body   io.Reader
	// These belong to whoever reads.
	unread, stderr []byte
	end            *processEnd
}

type processEnd struct {
	ExitCode int `json:"exitCode"`
}

type processEvent struct {
	Start *struct {
		PID uint32 `json:"pid"`
	} `json:"start"`
	Data struct {
		Stdout []byte `json:"stdout"`
		Stderr []byte `json:"stderr"`
	} `json:"data"`
	End *processEnd `json:"end"`
}

// start runs a script with no time limit. The first context bounds the start, and the second the pipe.
func (d daemon) start(ctx, lasting context.Context, tag, script string, args ...string) (_ *process, err error) {
	p := &process{daemon: d}
	p.ctx, p.cut = context.WithCancel(lasting)
	ignoreCtx, late := context.AfterFunc(ctx, p.cut), time.AfterFunc(callLimit, p.cut)
	defer func() {
		late.Stop()
		if !ignoreCtx() {
			err = ctx.Err()
		} else if errors.Is(err, context.Canceled) {
			err = errCut
		}
		if err != nil {
			p.cut()
		}
	}()
	request, _ := json.Marshal(map[string]any{ // it has only plain values
		"process": map[string]any{"cmd": "/bin/sh", "args": append([]string{"-c", script, "berth"}, args...), "cwd": "/"},
		"tag":     tag, "stdin": tag == relayTag,
	})
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))), request...)
	response, err := d.post(p.ctx, processService+"Start", "application/connect+json", bytes.NewReader(frame))
	if err != nil {
		return nil, err
	}
	p.body = response.Body
	context.AfterFunc(p.ctx, func() { _ = response.Body.Close() })
	first, err := p.next()
	if err != nil {
		return nil, err
	} else if first.Start == nil || first.Start.PID == 0 {
		return nil, errMalformed
	}
	p.pid = first.Start.PID
	return p, nil
}

func (p *process) next() (processEvent, error) {
	silent := time.AfterFunc(silenceLimit, p.cut)
	defer silent.Stop()
	var head [frameHeader]byte
	if _, err := io.ReadFull(p.body, head[:]); err != nil {
		return processEvent{}, errCut
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > maxFrame || head[0] != 0 && head[0] != endOfStream {
		return processEvent{}, errMalformed
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(p.body, body); err != nil {
		return processEvent{}, errCut
	}
	var message struct {
		Event processEvent `json:"event"`
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.Unmarshal(body, &message) != nil {
		return processEvent{}, errMalformed
	} else if head[0] == endOfStream {
		return processEvent{}, fmt.Errorf("%w: %s", errCut, quote(message.Error.Message, p.daemon.token))
	}
	return message.Event, nil
}

// Read returns io.EOF only once the process has ended.
func (p *process) Read(into []byte) (int, error) {
	for len(p.unread) == 0 {
		if p.end != nil {
			return 0, io.EOF
		}
		event, err := p.next()
		if err != nil {
			return 0, err
		}
		p.unread, p.end = event.Data.Stdout, event.End
		p.stderr = append(p.stderr, event.Data.Stderr[:min(len(event.Data.Stderr), maxSaid-len(p.stderr))]...)
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// Write never repeats a request, since one whose answer was lost may have arrived.
func (p *process) Write(data []byte) (written int, _ error) {
	for chunk := range slices.Chunk(data, maxInput) {
		if err := p.daemon.call(p.ctx, "SendInput", map[string]any{"process": selector(p.pid), "input": map[string]any{"stdin": chunk}}, nil); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

func (p *process) Close() error {
	p.cut()
	return nil
}

// run returns the output of a script that must succeed.
func (d daemon) run(ctx context.Context, doing, script string, args ...string) (string, error) {
	p, err := d.start(ctx, ctx, "", script, args...)
	if err != nil {
		return "", err
	}
	defer p.Close()
	said, err := io.ReadAll(io.LimitReader(p, maxSaid))
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", err
	case p.end == nil:
		return "", errMalformed
	case p.end.ExitCode != 0:
		return "", unfitTemplate(doing, quote(string(p.stderr), d.token))
	}
	return string(said), nil
}

func unfitTemplate(doing, why string) error {
	return protocol.Errorf(protocol.CodeProviderFailed, "use a template with free disk space, sh, gzip and the usual small tools, such as base",
		"the sandbox could not %s: %s", doing, why)
}
