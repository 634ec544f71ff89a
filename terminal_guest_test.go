package berth_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// lying is a provider whose terminals say whatever a test has them say.
type lying struct {
	*tenant
	says chan string
}

type lyingGuest struct {
	provider.Box
	says chan string
}

func (p lying) Connect(context.Context, provider.Ref) (provider.Box, error) {
	return lyingGuest{says: p.says}, nil
}

func (lyingGuest) Close() error                                      { return nil }
func (lyingGuest) Start(context.Context, provider.Command) error     { return nil }
func (lyingGuest) Recording(context.Context, string) ([]byte, error) { return nil, nil }

func (lyingGuest) Wait(ctx context.Context, _ string) (provider.Result, error) {
	<-ctx.Done()
	return provider.Result{}, ctx.Err()
}

func (g lyingGuest) Terminal(context.Context, string) (io.ReadWriteCloser, error) {
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		if greeting, _ := terminal.ReadGreeting(theirs); greeting.Token == "" {
			_, _ = io.WriteString(theirs, <-g.says)
		}
	}()
	return ours, nil
}

func TestTheServerChecksAndFiltersAllThatABoxSaysOnATerminal(t *testing.T) {
	t.Parallel()
	p := lying{&tenant{cloud: &cloud{saved: map[string]string{}}}, make(chan string, 1)}
	n := startNode(t, berth.Config{Providers: []provider.Provider{p}})
	n.boot(protocol.BootRequest{Name: "dev", Provider: p.ID()})
	n.openTerminal(protocol.TerminalRequest{}, "anything")
	frame := func(kind terminal.Type, payload string) string {
		return string(terminal.Frame{Type: kind, Payload: []byte(payload)}.Append(nil))
	}

	p.says <- frame(terminal.Output, "a\x1b]5") + frame(terminal.Output, "2;c;eA==\ab") + frame(terminal.Error, "\x1b]52;c;eA==\a\n"+strings.Repeat("é", 9000))
	viewer := n.viewAs(n.token())
	reason := viewer.await(terminal.Error)
	want.Equal(t, viewer.output, "ab")
	text, _, _ := strings.Cut(strings.TrimPrefix(reason, "terminal_refused: "), "; connect again")
	want.Equal(t, utf8.RuneCountInString(text), 500)
	want.Equal(t, strings.ContainsAny(reason, "\x1b\a\n"), false)

	for _, lie := range []string{"\x10\xff\xff\xff\x7f", frame(terminal.Status, "\xff\x7f\x00\x00"), frame(terminal.Input, "x")} {
		p.says <- lie + frame(terminal.Output, "after")
		viewer := n.viewAs(n.token())
		want.Contains(t, viewer.await(terminal.Error), "the box has broken the protocol")
		want.Equal(t, viewer.output, "")
		p.says <- lie
		running, err := n.Terminals(n.ctx, "dev")
		want.NoError(t, err)
		want.Equal(t, running[0].Viewers, nil)
	}
}
