package nodelink_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/want"
)

var (
	errMissing = errors.New("it is missing")
	ask        = nodelink.Method[string, int]{Name: "ask", Sentinels: []error{errMissing}}
)

func serving(t *testing.T, routes nodelink.Routes) (caller, callee *nodelink.Link) {
	t.Helper()
	caller, callee = nodelink.Pipe()
	var served sync.WaitGroup
	served.Go(func() { callee.Serve(t.Context(), routes) })
	t.Cleanup(served.Wait)
	return caller, callee
}

func TestErrorsKeepTheirKind(t *testing.T) {
	routes := nodelink.Routes{}
	ask.Handle(routes, func(_ context.Context, word string) (int, error) {
		return len(word), map[string]error{
			"refused": protocol.Errorf(protocol.CodeForbidden, "ask", "no"), "missing": fmt.Errorf("looking: %w", errMissing), "other": io.EOF,
		}[word]
	})
	link, _ := serving(t, routes)
	length, err := ask.Call(t.Context(), link, "four")
	want.Equal(t, []any{length, err}, []any{4, nil})
	_, err = ask.Call(t.Context(), link, "refused")
	want.Code(t, err, protocol.CodeForbidden)
	_, err = ask.Call(t.Context(), link, "missing")
	want.Equal(t, errors.Is(err, errMissing), true)
	_, err = ask.Call(t.Context(), link, "other")
	want.Equal(t, []any{err.Error(), errors.Is(err, errMissing), errors.Is(err, io.EOF)}, []any{"on the other node: EOF", false, false})
	_, err = nodelink.Method[int, int]{Name: "ask"}.Call(t.Context(), link, 1)
	want.Code(t, err, protocol.CodeInvalidRequest)
	_, err = nodelink.Method[int, int]{Name: "newer"}.Call(t.Context(), link, 1)
	want.Code(t, err, protocol.CodeUnknownRoute)
}

func TestACallEndsWithItsCallerOrItsLink(t *testing.T) {
	routes, began, ended := nodelink.Routes{}, make(chan struct{}), make(chan struct{}, 2)
	ask.Handle(routes, func(ctx context.Context, _ string) (int, error) {
		began <- struct{}{}
		<-ctx.Done()
		ended <- struct{}{}
		return 0, nil
	})
	link, other := serving(t, routes)
	ctx, leave := context.WithCancel(t.Context())
	go func() {
		<-began
		leave()
		<-began
		_ = other.Close()
	}()
	_, err := ask.Call(ctx, link, "")
	want.Equal(t, errors.Is(err, context.Canceled), true)
	<-ended
	_, err = ask.Call(t.Context(), link, "")
	want.Equal(t, errors.Is(err, nodelink.ErrCut), true)
	<-ended
}

func TestContentEndsOnlyWhenItIsWhole(t *testing.T) {
	whole, routes := strings.Repeat("0123456789", 300_000), nodelink.Routes{}
	ask.HandleStream(routes, func(_ context.Context, how string, stream *nodelink.Stream) {
		switch how {
		case "whole":
			_ = stream.SendContent(strings.NewReader(whole))
		case "failing":
			_ = stream.SendContent(io.MultiReader(strings.NewReader(whole), iotest.ErrReader(errMissing)))
		}
	})
	link, _ := serving(t, routes)
	for how, wanted := range map[string]error{"whole": nil, "failing": errMissing, "cut": nodelink.ErrCut} {
		stream, err := ask.Open(t.Context(), link, how)
		want.NoError(t, err)
		got, err := io.ReadAll(stream.Content())
		want.Equal(t, []bool{errors.Is(err, wanted), bytes.Equal(got, []byte(whole))}, []bool{true, how != "cut"})
		_ = stream.Close()
	}
}

func TestAFullLinkRefusesWhatLastsAndServesTheRest(t *testing.T) {
	hold, routes := nodelink.Method[string, int]{Name: "hold", Lasting: true}, nodelink.Routes{}
	hold.HandleStream(routes, func(_ context.Context, _ string, stream *nodelink.Stream) {
		_ = stream.Reply(nil, nil)
		_, _ = io.Copy(io.Discard, stream)
	})
	ask.Handle(routes, func(_ context.Context, word string) (int, error) { return len(word), nil })
	link, node := nodelink.Pipe()
	node.SetRoom(2)
	go node.Serve(t.Context(), routes)
	open := func(ctx context.Context) error {
		stream, err := hold.Open(ctx, link, "")
		want.NoError(t, err)
		// As a command follows its request, and is more than a stream holds.
		want.NoError(t, stream.Send(strings.Repeat("a", 2<<20)))
		if err = stream.Await(nil); err != nil {
			_ = stream.Close()
		}
		return err
	}

	held, hangUp := context.WithCancel(t.Context())
	want.NoError(t, errors.Join(open(held), open(held)))
	want.Code(t, open(held), protocol.CodeLimitReached)
	length, err := ask.Call(t.Context(), link, "ping")
	want.Equal(t, []any{length, err}, []any{4, nil})

	hangUp()
	for err = open(t.Context()); protocol.CodeOf(err) == protocol.CodeLimitReached; { // until the node has heard of that
		err = open(t.Context())
	}
	want.NoError(t, err)
}
