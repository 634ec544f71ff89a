package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func TestMCP(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	owner := newUser(t)
	as := func(t *testing.T) *user { return &user{t: t, ctx: owner.ctx, home: owner.home} }
	t.Run("starts the server, and writes nothing but answers", func(t *testing.T) { testMCPLines(t, as(t)) })
	owner.must("up", "dev")
	t.Run("serves the npm client", func(t *testing.T) { testMCPTour(t, as(t)) })
	t.Run("gives boxes what the flags say", func(t *testing.T) { testMCPFlags(t, as(t)) })
	t.Run("issues a token, and revokes it", func(t *testing.T) { testMCPToken(t, as(t)) })
	t.Run("ends its commands when it is killed, and outlasts its server", func(t *testing.T) { testMCPEnds(t, as(t)) })
}

func testMCPLines(t *testing.T, u *user) {
	command := u.command("mcp")
	command.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}

{"jsonrpc":"2.0","method":"notifications/unheard-of"}
{"jsonrpc":"2.0","id":2,"method":"unheard/of"}
{"jsonrpc":"2.0","id":3,"method":"ping","params":{"x":"` + strings.Repeat("x", 2*protocol.MaxRequestSize) + `"}}
not JSON
{"jsonrpc":"2.0","id":"last","method":"ping"}`)
	got, codes := outcomeOf(command), map[any]int{}
	for line := range strings.Lines(got.stdout) {
		answer := decode[struct {
			ID    any
			Error struct{ Code int }
		}](t, line)
		codes[answer.ID] = answer.Error.Code
	}
	want.Equal(t, codes, map[any]int{1.0: 0, 2.0: -32601, 3.0: -32600, nil: -32700, "last": 0})
	want.Equal(t, []int{got.status, strings.Count(got.stdout, "\n")}, []int{0, 5})
	u.refused(protocol.CodeUsage, "mcp", "--box", "dev", "--allow", "a.test")
	u.refused(protocol.CodeUsage, "mcp", "--box", "")
}

func testMCPTour(t *testing.T, u *user) {
	entry := func(args ...string) string {
		encoded, _ := json.Marshal(map[string]any{"command": program, "args": args, "env": map[string]string{"BERTH_HOME": u.home}})
		return string(encoded)
	}
	node := exec.CommandContext(u.ctx, "node", filepath.Join(testenv.NodeProject(t, "fixtures/clients"), "mcp", "tour.test.js"))
	node.Env = []string{"MCP_SERVER=" + entry("mcp"), "MCP_BOX_SERVER=" + entry("mcp", "--box", "dev")}
	if output, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	want.Equal(t, u.must("exec", "dev", "--", "sh", "job.sh"), "42\n")
}

// mcpTools calls tools with the Go client, which speaks the newest version of the protocol.
func (u *user) mcpTools(args ...string) func(tool, arguments string) string {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(u.ctx, &mcp.CommandTransport{Command: u.command(args...)}, nil)
	want.NoError(u.t, err)
	u.t.Cleanup(func() { _ = session.Close() })
	return func(tool, arguments string) string {
		result, err := session.CallTool(u.ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		want.NoError(u.t, err)
		return result.Content[0].(*mcp.TextContent).Text
	}
}

func testMCPFlags(t *testing.T, u *user) {
	folder := t.TempDir()
	call := u.mcpTools("mcp", "--copy", folder, "--allow", "a.test")
	want.NoError(t, os.WriteFile(filepath.Join(folder, "later"), []byte("written after the start"), 0o644))
	want.Contains(t, call("sandbox_create", `{"name":"given"}`), `"allowedHosts":["a.test"]`)
	want.Contains(t, call("sandbox_read_file", `{"box":"given","path":"later"}`), "written after the start")
	want.Contains(t, call("workflow_run", `{"workflow":"{boxes: {a: {}}, steps: [{id: a, box: a, run: cat later}]}","waitSeconds":100}`), `"state":"succeeded","boxes"`)
	want.Contains(t, u.mcpTools("mcp", "--copy", folder, "--allow", "a.test")("sandbox_show", `{"box":"given"}`), `"running"`)
	want.Contains(t, u.mcpTools("mcp", "--copy", t.TempDir(), "--allow", "a.test")("sandbox_show", `{"box":"given"}`), `"box_not_found"`)
}

func testMCPToken(t *testing.T, u *user) {
	snippet := decode[struct {
		MCPServers map[string]struct {
			Type, URL string
			Headers   map[string]string
		}
	}](t, u.must("mcp", "issue", "dev"))
	token := decode[[]protocol.MCPToken](t, u.must("mcp", "ls", "dev", "--json"))[0]
	server, url := snippet.MCPServers["berth-"+token.Box], decode[protocol.ServerStatus](t, u.must("server", "status", "--json")).URL
	want.Equal(t, []string{server.Type, server.URL}, []string{"http", url + "/mcp/boxes/" + token.Box})

	bearer := *u
	bearer.env = []string{"BERTH_URL=" + url, "BERTH_TOKEN=" + strings.TrimPrefix(server.Headers["Authorization"], "Bearer ")}
	ask := func() string {
		command := bearer.command("mcp", "--box", token.Box)
		command.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"sandbox_exec","arguments":{"command":"true"}}}`)
		return outcomeOf(command).stdout
	}
	want.Contains(t, ask(), `"exitCode":0`)
	want.Contains(t, u.must("events", "--box", "dev"), "through=mcp/"+token.ID)
	u.refused(protocol.CodeTokenNotFound, "mcp", "revoke", "dev", "nothing")
	u.must("mcp", "revoke", "dev", token.ID)
	refusal := ask()
	want.Contains(t, refusal, `"unauthenticated"`)
	want.Contains(t, refusal, `"id":7`)
}

func testMCPEnds(t *testing.T, u *user) {
	u.must("exec", "dev", "--", "mkfifo", "begun")
	command := u.command("mcp", "--box", "dev")
	in, _ := command.StdinPipe()
	out, _ := command.StdoutPipe()
	want.NoError(t, command.Start())
	answers := bufio.NewReader(out)
	run := func(text string) {
		_, err := io.WriteString(in, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"sandbox_exec","arguments":{"timeoutSeconds":3600,"command":"`+text+`"}}}`+"\n")
		want.NoError(t, err)
	}
	for range 2 {
		run("true")
		answer, _ := answers.ReadString('\n')
		want.Contains(t, answer, `"exitCode":0`)
		u.must("server", "stop")
		u.must("ls")
	}
	run("echo >begun; sleep 3000")
	u.must("exec", "dev", "--", "cat", "begun")
	want.NoError(t, command.Process.Kill())
	_ = command.Wait()
	u.awaitLedger(func(box protocol.Box) bool { return len(box.Execs) == 0 })
}
