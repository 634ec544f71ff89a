// Package nodelink is how the nodes of a fleet call each other.
//
//	var probe = nodelink.Method[Ref, Status]{Name: "provider.probe", Sentinels: []error{ErrNoBox}}
//
//	probe.Handle(routes, local.Probe)         // at one end, before link.Serve(ctx, routes)
//	status, err := probe.Call(ctx, link, ref) // at the other
//
// Each call is a stream of its own, so none waits for another. Nodes of two releases talk to each other during an upgrade:
// a method's name and its JSON keep their meaning, and fields that an end does not know are dropped.
package nodelink

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mux"
)

const (
	// maxMessage is that of a request or an answer. More travels as content.
	maxMessage = 16 << 20
	// maxStreams is how many calls one end serves at once. Each command that runs and each open connection takes one.
	maxStreams = 16384
	// spareStreams are served on top of those, to all but Lasting methods. So a full link still carries its pings, and what
	// ends the calls that fill it. Past these too, a call is cut.
	spareStreams = 4096
)

// ErrCut means that a call ended without its answer, and so may or may not have had its effect.
var ErrCut = errors.New("the link to the other node was cut")

// Link is one end of the connection between two nodes. Either end can call the other.
type Link struct {
	mux  *mux.Link
	room int // maxStreams, but in tests
}

// New takes over a connection whose other end has been authenticated.
func New(conn io.ReadWriteCloser, dialed bool) *Link { return &Link{mux.New(conn, dialed), maxStreams} }

// Pipe returns the two ends of a link within this process.
func Pipe() (dialer, listener *Link) {
	a, b := net.Pipe()
	return New(a, true), New(b, false)
}

// Close cuts the link and all its calls.
func (l *Link) Close() error { return l.mux.Close() }

// Done is closed once the link has been cut.
func (l *Link) Done() <-chan struct{} { return l.mux.Done() }

// Routes holds what one end of a link serves, by the names of the methods.
type Routes map[string]func(ctx context.Context, request jsontext.Value, stream *Stream)

type opening struct {
	Method  string         `json:"method"`
	Request jsontext.Value `json:"request"`
}

// Serve takes the other end's calls until the link is cut or ctx ends. Then it cuts the link, and waits for the handlers,
// whose contexts end.
func (l *Link) Serve(ctx context.Context, routes Routes) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = l.Close() })
	slots := make(chan struct{}, l.room+spareStreams)
	for {
		raw, err := l.mux.Accept(ctx)
		if err != nil {
			return
		}
		select {
		case slots <- struct{}{}:
			stream := &Stream{Stream: raw, spare: len(slots) > l.room}
			handlers.Go(func() {
				defer func() { <-slots }()
				routes.serve(ctx, stream)
			})
		default:
			_ = raw.Close()
		}
	}
}

func (routes Routes) serve(ctx context.Context, stream *Stream) {
	defer stream.Close()
	var asked opening
	if stream.Receive(&asked, maxMessage) != nil {
		return
	}
	if handle, known := routes[asked.Method]; known {
		handle(ctx, asked.Request, stream)
		return
	}
	_ = stream.Reply(nil, protocol.Errorf(protocol.CodeUnknownRoute, "upgrade that node", "the other node does not know the call %.64q", asked.Method))
}
