package nodelink

import (
	"context"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mux"
)

// None is the request or the answer of a method that needs none.
type None struct{}

// Method is one kind of call. A *protocol.Error crosses the link as it is, and any other error as its text.
type Method[Request, Answer any] struct {
	Name string
	// Sentinels are the errors that errors.Is still finds at the other end. They are told apart by their text.
	Sentinels []error
	// Lasting says that users decide how many calls there are, and for how long. A full link refuses them with limit_reached.
	Lasting bool
}

// Call makes a request and waits for its answer. When ctx ends, so does the handler's context.
func (m Method[Request, Answer]) Call(ctx context.Context, link *Link, request Request) (answer Answer, _ error) {
	stream, err := m.Open(ctx, link, request)
	if err != nil {
		return answer, err
	}
	defer stream.Close()
	err = stream.Await(&answer)
	return answer, err
}

// Open sends a request, and leaves the rest to the caller. The stream closes when ctx ends, unless it is told to Outlive that.
func (m Method[Request, Answer]) Open(ctx context.Context, link *Link, request Request) (*Stream, error) {
	encoded, err := json.Marshal(request, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	stream := &Stream{ctx: ctx, sentinels: m.Sentinels}
	if stream.Stream, err = link.mux.Open(ctx); err != nil {
		return nil, stream.cut(err)
	}
	if err := stream.Send(opening{m.Name, encoded}); err != nil {
		_ = stream.Close()
		return nil, stream.cut(err)
	}
	return stream, nil
}

// Handle serves the method with a function.
func (m Method[Request, Answer]) Handle(routes Routes, answer func(context.Context, Request) (Answer, error)) {
	m.HandleStream(routes, func(ctx context.Context, request Request, stream *Stream) {
		ctx, cancel := stream.UntilHangUp(ctx)
		defer cancel()
		if result, err := answer(ctx, request); ctx.Err() == nil {
			_ = stream.Reply(result, err) // a caller who has left needs none
		}
	})
}

// HandleStream serves a method that has more to its exchange. The stream is closed when serve returns.
func (m Method[Request, Answer]) HandleStream(routes Routes, serve func(context.Context, Request, *Stream)) {
	routes[m.Name] = func(ctx context.Context, encoded jsontext.Value, stream *Stream) {
		stream.ctx, stream.sentinels = ctx, m.Sentinels
		if m.Lasting && stream.spare {
			refuseForRoom(stream)
			return
		}
		var request Request
		if err := json.Unmarshal(encoded, &request); err != nil {
			_ = stream.Reply(nil, protocol.Errorf(protocol.CodeInvalidRequest, "run the same release on both nodes", "the call %s is malformed: %v", m.Name, err))
			return
		}
		serve(ctx, request, stream)
	}
}

func refuseForRoom(stream *Stream) {
	_ = stream.SetDeadline(time.Now().Add(mux.Patience))
	_ = stream.Reply(nil, protocol.Errorf(protocol.CodeLimitReached, "end some, or use a box on another node",
		"the box's node has %d commands, transfers and connections under way, the most allowed", maxStreams))
	// The caller may read the reply only once it has sent what follows its request.
	_, _ = io.Copy(io.Discard, stream)
}
