package workers

import (
	"context"
	"io"
	"reflect"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/promise"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// TestPromisesOfLinks makes each call that crosses the link of a plug-in or a node, with every field set, and holds the
// bytes to the record. Both ends are built from the same types, so no other test sees a change that breaks an older one.
func TestPromisesOfLinks(t *testing.T) {
	wire, near, far := tappedLink()
	host, routes := NewHost(HostConfig{Providers: []provider.Provider{ableProvider{}}, Scratch: t.TempDir()}), nodelink.Routes{}
	defer host.Close()
	idle, _ := nodelink.Pipe()
	defer idle.Close()
	defer host.Lend(routes, idle)()
	calls := []func(*testing.T, *nodelink.Link){
		sample(routes, openWay), sample(routes, leaveWay), sample(routes, checkWay), sample(routes, flushWays),
		sample(routes, readPolicy), sample(routes, followPolicy), sample(routes, recordDecisions), sample(routes, readBindings),
		sample(routes, readSecrets), sample(routes, signLeaf), sample(routes, readE2BKey),
	}
	go far.Serve(t.Context(), routes)
	for _, call := range calls {
		call(t, near)
	}

	described, err := describeHost.Call(t.Context(), near, nodelink.None{})
	want.NoError(t, err)
	p, err := remote.New(near, described.Providers[0])
	want.NoError(t, err)
	ref := filled[provider.Ref]()
	box, err := p.Connect(t.Context(), ref)
	want.NoError(t, err)
	callEach(t, p, reflect.TypeFor[ableProvider]())
	callEach(t, box, reflect.TypeFor[ableBox]())
	_, _ = p.Boot(t.Context(), provider.Spec{Seed: provider.Seed{Archive: archiveOfSample(t)}})
	forExec, err := p.ForExec(ref, filled[run]())
	want.NoError(t, err)
	want.NoError(t, forExec.Start(t.Context(), provider.Command{ID: "run"}))
	_, _ = forExec.Wait(t.Context(), "run")
	for name := range failures {
		_ = p.Resume(t.Context(), provider.Ref{Box: name})
	}
	asleep, err := p.ForExec(provider.Ref{Box: "asleep"}, nil)
	want.NoError(t, err)
	want.Equal(t, asleep.Start(t.Context(), provider.Command{}), remote.ErrFoundAsleep)

	facts := wire.facts(t)
	for name := range routes {
		if !facts[name+` asks 1.method = "`+name+`"`] {
			t.Errorf("the call %s is served, and this test does not make it", name)
		}
	}
	promise.Keep(t, "links", facts)
}

// sample serves a method with a full answer, and returns a call of it with a full request.
func sample[Request, Answer any](routes nodelink.Routes, m nodelink.Method[Request, Answer]) func(*testing.T, *nodelink.Link) {
	m.Handle(routes, func(context.Context, Request) (Answer, error) { return filled[Answer](), nil })
	return func(t *testing.T, link *nodelink.Link) {
		_, err := m.Call(t.Context(), link, filled[Request]())
		want.NoError(t, err)
	}
}

// callEach calls those of a type's methods that take a context. Whether an answer is found sound does not matter here.
func callEach(t *testing.T, on any, methods reflect.Type) {
	for method := range methods.Methods() {
		call := reflect.ValueOf(on).MethodByName(method.Name)
		if !call.IsValid() || call.Type().NumIn() == 0 {
			continue
		}
		args := []reflect.Value{reflect.ValueOf(t.Context())}
		for i := 1; i < call.Type().NumIn(); i++ {
			arg := reflect.New(call.Type().In(i)).Elem()
			fill(arg, i)
			if source, is := arg.Addr().Interface().(*provider.ImageSource); is {
				source.Archive = archiveOfSample(t)
			}
			args = append(args, arg)
		}
		for _, result := range call.Call(args) {
			if output, is := result.Interface().(io.Reader); is && result.Type() == reflect.TypeFor[io.ReadCloser]() {
				want.NoError(t, drain(output))
			} else {
				converse(result.Interface())
			}
		}
	}
}

func converse(result any) {
	switch opened := result.(type) {
	case provider.Stream:
		_ = opened.Send(protocol.Frame{Kind: protocol.FrameStdin, Seq: 1, Data: []byte(content)})
		for err := error(nil); err == nil; {
			_, err = opened.Receive()
		}
	case provider.Changes:
		_, _ = opened.Next()
	case provider.Tunnel:
		_, _ = io.WriteString(opened, content)
		_ = opened.CloseWrite()
		_ = drain(opened)
	}
}
