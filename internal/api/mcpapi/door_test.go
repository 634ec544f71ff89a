package mcpapi_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func TestTheDoor(t *testing.T) {
	r := newRig(t)
	r.run("serves the npm client", testTour)
	r.run("refuses bad requests in JSON-RPC", testBadRequests)
	r.run("refuses bad arguments as results", testBadArguments)
	r.run("cancels only the asking client's call", testCancellation)
	r.run("stops waiting for a request whose token has ended", testStalledRequest)
	r.run("bounds a token's calls", testCallLimit)
	r.run("says what it has cut of an output", testOutput)
	r.run("reads files in pages", testReading)
	r.run("lists folders in pages", testListing)
	r.run("edits files exactly", testEditing)
	r.run("breaks no client by a restart", func(t *testing.T, r rig) {
		token := must(r.IssueMCPToken(r.Ctx, "dev"))
		m := r.connect(token.Path, token.Token, "")
		r.Restart()
		want.Equal(t, m.call("sandbox_exec", `{"command":"echo still"}`).Stdout, "still\n")
	})
}

func testTour(t *testing.T, r rig) {
	entry := func(path, token string) string {
		return fmt.Sprintf(`{"url":%q,"headers":{"Authorization":"Bearer %s"}}`, r.Server.URL()+path, token)
	}
	token := must(r.IssueMCPToken(r.Ctx, "dev"))
	node := exec.CommandContext(r.Ctx, "node", filepath.Join(testenv.NodeProject(t, "fixtures/clients"), "mcp", "tour.test.js"))
	node.Env = []string{"MCP_SERVER=" + entry(protocol.RouteMCP, r.Token("tourist", events.RoleMember)), "MCP_BOX_SERVER=" + entry(token.Path, token.Token)}
	if output, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	want.Equal(t, string(must(r.Run(r.Ctx, protocol.ExecRequest{Box: "dev", Args: []string{"sh", "job.sh"}})).Stdout.Data), "42\n")
}

func (r rig) send(method, path, body string, more headers) (int, string) {
	request := must(http.NewRequestWithContext(r.Ctx, method, r.Server.URL()+path, strings.NewReader(body)))
	request.Header = http.Header{"Authorization": {"Bearer " + r.token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if len(body) > protocol.MaxRequestSize { // so that the refusal does not race with the sending
		request.Header.Set("Expect", "100-continue")
	}
	response, err := more.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func testBadRequests(t *testing.T, r rig) {
	for _, c := range []struct {
		method, path, body string
		headers            headers
		status, code       int
		berth              protocol.Code
	}{
		{"POST", "/mcp", ping, headers{"Authorization": ""}, 401, -32000, protocol.CodeUnauthenticated},
		{"POST", "/mcp", ping, headers{"Authorization": "Bearer berth_wrong"}, 401, -32000, protocol.CodeUnauthenticated},
		{"POST", "/mcp", ping, headers{"Authorization": "Bearer " + r.Token("review", events.RoleAuditor)}, 403, -32000, protocol.CodeForbidden},
		{"POST", "/mcp", ping, headers{"Origin": "https://elsewhere.test"}, 403, -32000, protocol.CodeForbidden},
		{"POST", "/mcp", ping, headers{"Origin": "null"}, 403, -32000, protocol.CodeForbidden},
		{"POST", "/mcp/boxes/", ping, nil, 404, -32000, protocol.CodeUnknownRoute},
		{"POST", "/mcp", ping, headers{protocol.HeaderMCPBoot: `{"alow":["a.test"]}`}, 400, -32000, protocol.CodeInvalidRequest},
		{"POST", "/mcp", ping, headers{protocol.HeaderMCPBoot: `{"name":"dev","reuse":true}`}, 400, -32000, protocol.CodeInvalidRequest},
		{"POST", "/mcp", strings.Repeat(" ", protocol.MaxRequestSize) + ping, nil, 413, -32000, protocol.CodeRequestTooLarge},
		{"POST", "/mcp", "[" + strings.Repeat("{},", 8192) + "{}]", nil, 413, -32000, protocol.CodeRequestTooLarge},
		{"POST", "/mcp", `{"params":{"arguments":[` + strings.Repeat("0,", 1024) + "0]}}", nil, 413, -32000, protocol.CodeRequestTooLarge},
		{"GET", "/mcp", "", nil, 405, -32600, ""},
		{"POST", "/mcp", "", nil, 400, -32700, ""},
		{"POST", "/mcp", ping[:20], nil, 400, -32700, ""},
		{"POST", "/mcp", `{"id":"` + "\xff" + `"}`, nil, 400, -32700, ""},
		{"POST", "/mcp", strings.Repeat("[", 100_000), nil, 400, -32700, ""},
		{"POST", "/mcp", "[" + ping + "]", nil, 400, -32600, ""},
		{"POST", "/mcp", `{"id":1,"method":"ping"}`, nil, 400, -32600, ""},
		{"POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call"}`, nil, 400, -32600, ""},
		{"POST", "/mcp", ping, headers{"Content-Type": "text/plain"}, 415, -32600, ""},
		{"POST", "/mcp", ping, headers{"Mcp-Protocol-Version": "1999-01-01"}, 400, -32600, ""},
		{"POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"unheard/of"}`, nil, 200, -32601, ""},
	} {
		status, body := r.send(c.method, c.path, c.body, c.headers)
		var got struct {
			JSONRPC string
			Error   struct {
				Code int
				Data protocol.Error
			}
		}
		if json.Unmarshal([]byte(body), &got) != nil || got.JSONRPC != "2.0" || status != c.status || got.Error.Code != c.code || got.Error.Data.Code != c.berth {
			t.Errorf("%s %s %.50q %v: %d %s", c.method, c.path, c.body, c.headers, status, body)
		}
	}
	status, _ := r.send("POST", "/mcp", ping, headers{"Origin": r.Server.URL()})
	want.Equal(t, status, 200)
}

func testBadArguments(t *testing.T, r rig) {
	m := r.connect("/mcp/boxes/dev", r.token, "")
	for _, c := range [][3]string{
		{"sandbox_exec", `{}`, "command"},
		{"sandbox_exec", `{"command":" "}`, "command"},
		{"sandbox_exec", `{"command":["ls"]}`, "command"},
		{"sandbox_exec", `{"command":"ls","timeout":1}`, ""},
		{"sandbox_exec", `{"command":"ls","timeoutSeconds":9223372036854775807}`, "timeoutSeconds"},
		{"sandbox_exec", `{"command":"ls","env":{"A=B":"c"}}`, "env"},
		{"sandbox_exec", `{"command":"a\u0000b"}`, ""},
		{"sandbox_output", `{"exec":"x","stream":"both"}`, "stream"},
		{"sandbox_read_file", `{"path":"a","offset":-1}`, "offset"},
		{"sandbox_write_file", `{"path":"a"}`, "content"},
		{"sandbox_write_file", `{"path":"a","content":null}`, "content"},
		{"sandbox_write_file", `{"path":"a","content":"!","base64":true}`, "content"},
		{"sandbox_edit_file", `{"path":"a","oldText":"b"}`, "newText"},
		{"sandbox_expose_port", `{"port":0}`, ""},
	} {
		want.Equal(t, m.refused(protocol.CodeInvalidRequest, c[0], "%s", c[1]).Field, c[2])
	}
	_, err := m.try("sandbox_exec", `{"command":"ls","cwd":"/nowhere"}`)
	want.Contains(t, fmt.Sprint(err), "/nowhere")
}

func testCancellation(t *testing.T, r rig) {
	m := r.connect("/mcp/boxes/dev", r.token, "")
	m.call("sandbox_exec", `{"command":"mkfifo begun go"}`)
	for client, wanted := range map[string]string{"another": `"exitCode":0`, "one": "the call was cancelled"} {
		answered := make(chan string)
		go func() {
			_, body := r.send("POST", "/mcp/boxes/dev", `{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"sandbox_exec","arguments":{"command":"echo >begun; cat go"}}}`, headers{"Mcp-Session-Id": "one"})
			answered <- body
		}()
		m.call("sandbox_exec", `{"command":"cat begun"}`)
		status, _ := r.send("POST", "/mcp/boxes/dev", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":5}}`, headers{"Mcp-Session-Id": client})
		if want.Equal(t, status, 202); client == "another" {
			m.call("sandbox_exec", `{"command":"echo >go"}`)
		}
		want.Contains(t, <-answered, wanted)
		r.awaitCommands("dev")
	}
}

func testStalledRequest(t *testing.T, r rig) {
	conn := must(net.Dial("tcp", strings.TrimPrefix(r.Server.URL(), "http://")))
	defer conn.Close()
	must(fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n", r.Token("stalls", events.RoleMember)))
	want.Contains(t, must(bufio.NewReader(conn).ReadString('\n')), "100 Continue")
	must(r.RevokeToken(r.Ctx, "stalls"))
	want.NoError(t, conn.SetReadDeadline(time.Now().Add(50*time.Second))) // the door gives any request a minute
	_, err := io.ReadAll(conn)
	want.NoError(t, err)
}

func testCallLimit(t *testing.T, r rig) {
	const most = 128
	m, token := r.connect("/mcp/boxes/dev", r.token, ""), must(r.IssueMCPToken(r.Ctx, "dev"))
	running := m.call("sandbox_exec", `{"command":"sleep 3000","background":true}`).Exec
	wait := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"sandbox_output","arguments":{"exec":%q,"waitSeconds":3600}}}`, running)
	statuses := make(chan int, most+1)
	for range most + 1 {
		go func() {
			status, _ := r.send("POST", token.Path, wait, headers{"Authorization": "Bearer " + token.Token})
			statuses <- status
		}()
	}
	want.Equal(t, <-statuses, http.StatusTooManyRequests)
	m.call("sandbox_kill", `{"exec":%q}`, running)
	for range most {
		want.Equal(t, <-statuses, http.StatusOK)
	}
}

func (r rig) awaitCommands(box string) {
	for _, id := range must(r.Client.Box(r.Ctx, box)).Execs {
		must(r.Exec(r.Ctx, protocol.ExecQuery{Exec: id, Wait: true}))
	}
}
