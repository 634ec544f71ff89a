//go:build amd64 || arm64

package remote

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// answeredBy returns a box whose node serves every call that way.
func answeredBy(t *testing.T, answer func(*nodelink.Stream)) *box {
	routes := nodelink.Routes{}
	for _, handlers := range []map[method]handler{providerHandlers, boxHandlers, fileHandlers, processHandlers} {
		for m := range handlers {
			m.onLink().HandleStream(routes, func(_ context.Context, _ request, stream *nodelink.Stream) { answer(stream) })
		}
	}
	link, stop := serve(t, routes)
	t.Cleanup(stop)
	p, err := New(link, Description{ID: "local"})
	want.NoError(t, err)
	return p.box(newRef())
}

func second[T any](_ T, err error) error { return err }

func TestMalformedAnswersAreFaults(t *testing.T) {
	ctx := t.Context()
	wait := func(b *box) error { return second(b.Wait(ctx, "e")) }
	for name, c := range map[string]struct {
		answer any
		call   func(*box) error
	}{
		"exit code":    {provider.Result{ExitCode: 256}, wait},
		"times":        {provider.Result{Started: time.Now()}, wait},
		"short head":   {provider.Result{Stdout: provider.Output{Size: 2, Head: []byte("x")}}, wait},
		"not started":  {provider.Result{NotStarted: &protocol.Error{Code: protocol.CodeDiskFull}}, wait},
		"state":        {provider.Status{State: "removed"}, func(b *box) error { return second(b.p.Probe(ctx, b.ref)) }},
		"boot":         {provider.Instance{Boot: "\n"}, func(b *box) error { return second(b.p.Boot(ctx, provider.Spec{})) }},
		"ref":          {[]provider.Ref{{Box: "../x"}}, func(b *box) error { return second(b.p.List(ctx)) }},
		"file":         {protocol.FileInfo{Kind: protocol.FileRegular, Size: -1}, func(b *box) error { return second(b.Stat(ctx, "f")) }},
		"entry":        {protocol.FileInfo{Kind: protocol.FileRegular, Path: "relative"}, func(b *box) error { return second(b.Describe(ctx, provider.Place{})) }},
		"endless list": {protocol.FileList{Next: "a"}, func(b *box) error { return second(b.List(ctx, provider.Place{}, 1, 1, "")) }},
		"ports":        {[]uint16{80, 80}, func(b *box) error { return second(b.Listening(ctx)) }},
	} {
		if err := c.call(answeredBy(t, func(s *nodelink.Stream) { _ = s.Reply(c.answer, nil) })); !errors.Is(err, errMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestANodeChoosesNeitherAnyCodeNorAnyText(t *testing.T) {
	b := answeredBy(t, func(s *nodelink.Stream) {
		_ = s.Reply(nil, &protocol.Error{Code: protocol.CodeUnauthenticated, Message: "\x1b" + strings.Repeat("x", 1<<20), RetryAfterMs: 1})
	})
	want.Equal(t, want.Code(t, b.p.Pause(t.Context(), b.ref), protocol.CodeProviderFailed),
		protocol.Error{Code: protocol.CodeProviderFailed, Message: strings.Repeat("x", 500), Remedy: "see the node's server.log"})
}

func TestANodeCannotForgeAResultInAStream(t *testing.T) {
	b := answeredBy(t, func(s *nodelink.Stream) {
		_ = s.Reply(nil, nil)
		_ = (&frames{pipe: &pipe{stream: s}}).Send(protocol.Frame{Kind: protocol.FrameResult})
	})
	stream, err := b.Stream(t.Context(), "e")
	want.NoError(t, err)
	defer stream.Close()
	want.Equal(t, errors.Is(second(stream.Receive()), protocol.ErrBadFrame), true)
}
