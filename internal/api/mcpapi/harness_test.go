package mcpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) {
	berth.Init()
	os.Exit(m.Run())
}

// rig is a server, and the token of an admin.
type rig struct {
	*testnode.Node
	t     *testing.T
	token string
}

func newRig(t *testing.T) rig {
	n := testnode.Start(t, berth.Config{})
	n.Box(protocol.BootRequest{Name: "dev"})
	return rig{n, t, n.Token("boss", events.RoleAdmin)}
}

// run runs a case on the same server.
func (r rig) run(name string, test func(*testing.T, rig)) {
	r.t.Run(name, func(t *testing.T) { test(t, rig{r.Node, t, r.token}) })
}

func (r rig) clientOf(token string) *client.Client {
	c, err := client.New(client.Options{URL: r.Server.URL(), Token: token})
	want.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type headers map[string]string

// RoundTrip keeps no connection, which a restart could break under the next call.
func (h headers) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return (&http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}).RoundTrip(r)
}

// model calls tools with the Go client, which speaks the newest version of the protocol.
type model struct {
	rig
	session *mcp.ClientSession
}

func (r rig) connect(path, token, boot string) model {
	r.t.Helper()
	transport := &mcp.StreamableClientTransport{
		Endpoint: r.Server.URL() + path, HTTPClient: &http.Client{Transport: headers{"Authorization": "Bearer " + token, protocol.HeaderMCPBoot: boot}},
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(r.Ctx, transport, nil)
	want.NoError(r.t, err)
	r.t.Cleanup(func() { _ = session.Close() })
	return model{r, session}
}

func (r rig) model(boot string) model { return r.connect(protocol.RouteMCP, r.token, boot) }

// answer has the fields of every tool's that tests look at.
type answer struct {
	ID, Exec, Run, Snapshot, State, Stdout, Stderr, Content, Note, Next string
	Entries                                                             []struct{ Path string }
	ExitCode                                                            *int
	StdoutBytes, Bytes, Lines, NextOffset, Replaced                     int
	TimedOut, Valid                                                     bool
	AllowedHosts                                                        []string
	Boxes                                                               json.RawMessage
	Problems                                                            []protocol.Problem
	Error                                                               json.RawMessage
}

func (m model) try(tool, format string, args ...any) (got answer, _ error) {
	result, err := m.session.CallTool(m.Ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(format, args...))})
	if err != nil {
		return got, err
	}
	if err := json.Unmarshal([]byte(result.Content[0].(*mcp.TextContent).Text), &got); err != nil || !result.IsError {
		return got, err
	}
	var refusal protocol.Error
	if err := json.Unmarshal(got.Error, &refusal); err != nil {
		return got, err
	}
	return got, &refusal
}

func (m model) call(tool, format string, args ...any) answer {
	m.t.Helper()
	got, err := m.try(tool, format, args...)
	want.NoError(m.t, err)
	return got
}

func (m model) refused(code protocol.Code, tool, format string, args ...any) protocol.Error {
	m.t.Helper()
	_, err := m.try(tool, format, args...)
	return want.Code(m.t, err, code)
}

func (m model) toolNames() (names []string) {
	for _, tool := range must(m.session.ListTools(m.Ctx, nil)).Tools {
		names = append(names, tool.Name)
	}
	return names
}
