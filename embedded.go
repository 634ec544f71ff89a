package berth

import (
	"bytes"
	"context"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

// embeddedDoor takes the calls of the program that has started the server.
type embeddedDoor struct {
	ops  map[string]service.Op
	open context.Context
	// calling is held by each call, and taken by closing, so that none reads a store that has closed.
	calling sync.RWMutex
}

func (t *term) openEmbeddedDoor() {
	door := &t.embedded
	door.ops = map[string]service.Op{}
	for _, op := range service.Table() {
		door.ops[op.Name] = op
	}
	var interrupt context.CancelFunc
	door.open, interrupt = context.WithCancel(context.Background())
	t.onClose(func() error {
		interrupt()
		door.calling.Lock()
		defer door.calling.Unlock()
		return nil
	})
}

// callEmbedded passes the request through JSON, so that Go values mean what they would at any door, and the server keeps
// none of the caller's memory.
func callEmbedded[Request, Answer any](
	ctx context.Context, s *Server, op string, request Request, elsewhere func(*client.Client, context.Context, Request) (Answer, error),
) (none Answer, _ error) {
	t := s.term.Load()
	if t == nil && s.ctx.Err() != nil {
		return none, service.Coded(s.ctx.Err())
	} else if t == nil { // another server leads
		c, err := client.New(client.Options{Home: s.Home()})
		if err != nil {
			return none, err
		}
		defer c.Close()
		return elsewhere(c, ctx, request)
	}
	body, err := json.Marshal(request)
	if err != nil {
		return none, protocol.Errorf(protocol.CodeInvalidRequest, "give only values that JSON can hold, and text in UTF-8", "the request cannot be put in JSON: %v", err)
	} else if len(body) > protocol.MaxRequestSize {
		return none, protocol.Errorf(protocol.CodeRequestTooLarge, "put large content in a box, and give its path", "the request has %d bytes, and may have %d", len(body), protocol.MaxRequestSize)
	}
	door := &t.embedded
	door.calling.RLock()
	defer door.calling.RUnlock()
	if err := door.open.Err(); err != nil {
		return none, service.Coded(err)
	}
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(door.open, cancel)()
	answer, err := door.ops[op].Invoke(call, t.service, service.Caller{Session: t.service.Owner()}, body)
	switch {
	case err == nil:
		return answer.(Answer), nil
	case ctx.Err() != nil:
		return none, ctx.Err()
	}
	return none, service.Coded(err)
}

// StartRun starts a run of a workflow as the actor admin, without a connection. One that fails is an answer, and no error.
// If ctx ends or the server closes first, the run goes on. It has no request key: for that, use package client.
func (s *Server) StartRun(ctx context.Context, r protocol.StartRunRequest) (protocol.Run, error) {
	run, err := callEmbedded(ctx, s, protocol.OpRunStart, r, (*client.Client).StartRun)
	// These bytes are those of the server's cached rows.
	run.Inputs, run.Outputs = bytes.Clone(run.Inputs), bytes.Clone(run.Outputs)
	copyOutputs(run.Steps)
	return run, err
}

func copyOutputs(steps []protocol.RunStep) {
	for i := range steps {
		steps[i].Outputs = bytes.Clone(steps[i].Outputs)
		copyOutputs(steps[i].Items)
	}
}

// PollTasks lets a worker of package tasks serve the runs of the actor admin, without a connection.
func (s *Server) PollTasks(ctx context.Context, r protocol.PollRequest) (protocol.Polled, error) {
	return callEmbedded(ctx, s, protocol.OpTaskPoll, r, (*client.Client).PollTasks)
}
