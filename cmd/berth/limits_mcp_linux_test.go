package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// cutByOne is the outcome for a limit that cuts and does not refuse: of n, all or all but one must be there.
func cutByOne(got, n int) error {
	switch got {
	case n:
		return nil
	case n - 1:
		return protocol.Errorf(protocol.CodeLimitReached, "ask for the rest", "it is cut to %d", got)
	}
	return fmt.Errorf("%d of %d are there", got, n)
}

// passingAllBut takes a refusal for what a request says as a sign that it was read.
func passingAllBut(code protocol.Code, err error) error {
	if got := protocol.CodeOf(err); got != "" && got != code {
		return nil
	}
	return err
}

func commaJoined(item string, n int) string { return strings.Repeat(item+",", n-1) + item }

// knock sends a request to a door whose answers are not berth's own.
func (c capped) knock(method, path string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(c.ctx, method, c.status.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Expect": {"100-continue"}}
	maps.Copy(request.Header, header)
	return http.DefaultClient.Do(request)
}

// toolAnswer has those fields of all tools' answers that limits show in.
type toolAnswer struct {
	Run, Exec, Stdout, Content string
	StdoutBytes                int
	ExitCode                   *int
	Entries, Boxes, Items      []object
	Problems                   []protocol.Problem
	Error                      *protocol.Error
}

func (c capped) tellMCP(path, boot string, message []byte) (answer toolAnswer, _ error) {
	response, err := c.knock(http.MethodPost, path, http.Header{
		"Authorization": {"Bearer " + c.token}, "Accept": {"application/json, text/event-stream"}, protocol.HeaderMCPBoot: {boot},
	}, message)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, err
	}
	var reply struct {
		Result struct{ Content []struct{ Text string } }
		Error  *struct{ Data *protocol.Error }
	}
	switch err := json.Unmarshal(body[max(0, bytes.IndexByte(body, '{')):], &reply); { // after the head of an event
	case err != nil || reply.Error != nil && reply.Error.Data == nil:
		return answer, fmt.Errorf("the answer is %.300q", body)
	case reply.Error != nil:
		return answer, reply.Error.Data
	case len(reply.Result.Content) == 0:
		return answer, nil
	}
	if err := json.Unmarshal([]byte(reply.Result.Content[0].Text), &answer); err != nil || answer.Error == nil {
		return answer, err
	}
	return answer, answer.Error
}

const (
	mcpPing = `{"jsonrpc":"2.0","id":1,"method":"ping"`
	mcpCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s`
)

func (c capped) callTool(path, tool string, arguments object) (toolAnswer, error) {
	encoded, _ := json.Marshal(arguments) // it has only plain values
	return c.tellMCP(path, "", fmt.Appendf(nil, mcpCall+"}}", tool, encoded))
}

// mcpLimits are those of docs/mcp.md.
func (c capped) mcpLimits() []limit {
	send := func(message []byte) error {
		_, err := c.tellMCP(protocol.RouteMCP, "", message)
		return err
	}
	meta, inputs := mcpPing+`,"params":{"_meta":{"a":[`, fmt.Sprintf(mcpCall, "workflow_run", `{"workflow":"","inputs":{"a":[`)
	filled := func(before, item, after string, own int) func(int) error {
		return func(n int) error {
			return passingAllBut(protocol.CodeRequestTooLarge, send([]byte(before+commaJoined(item, n-own)+after)))
		}
	}
	path := sync.OnceValue(func() string { return protocol.RouteMCPBox + c.box(object{}) })
	sendToBox := func(message []byte) error {
		_, err := c.tellMCP(path(), "", message)
		return err
	}
	runs := func(arguments func(n int) object) func(int) error {
		return func(n int) error {
			ran, err := c.callTool(path(), "sandbox_exec", arguments(n))
			if err == nil && (ran.ExitCode == nil || *ran.ExitCode != 0) {
				return fmt.Errorf("it did not run: %+v", ran)
			}
			return err
		}
	}
	sh := func(script string, n int) toolAnswer {
		ran, err := c.callTool(path(), "sandbox_exec", object{"command": fmt.Sprintf(script, n), "timeoutSeconds": 600})
		want.NoError(c.t, err)
		return ran
	}
	const prints = `head -c %d /dev/zero | tr '\0' a`
	// after makes a try of a tool on what a script has made. If shown is given, the limit is one that cuts.
	after := func(script, tool string, arguments func(exec string) object, shown func(toolAnswer) int) func(int) error {
		return func(n int) error {
			answer, err := c.callTool(path(), tool, arguments(sh(script, n).Exec))
			if err != nil || shown == nil {
				return err
			}
			return cutByOne(shown(answer), n)
		}
	}
	file := func(string) object { return object{"path": "a"} }
	content := func(a toolAnswer) int { return len(a.Content) }
	checks := func(input func(n int) string) func(int) error {
		return func(n int) error {
			verdict, err := c.callTool(protocol.RouteMCP, "workflow_check", object{"workflow": "steps: [{id: a, sleep: 1s}]\noutputs: {a: " + input(n) + "}"})
			if err == nil && len(verdict.Problems) > 0 {
				return protocol.Errorf(protocol.CodeWorkflowInvalid, "correct it", "%v", verdict.Problems)
			}
			return err
		}
	}
	var booted []string
	return []limit{
		most("an MCP message", 4<<20, func(n int) error { return send(padded(n, mcpPing+"}")) }),
		most("an MCP message's values", 65_536, filled(inputs, "0", "]}}}}", 19)),
		most("an MCP message's objects", 8192, filled(inputs, "{}", "]}}}}", 4)),
		most("an MCP message's values outside arguments", 1024, filled(meta, "0", "]}}}", 13)),
		most("an MCP flood of objects in _meta", 4<<20, floodWith(send, 4<<20, meta, `{"a":0}`, "]}}}")),
		{name: "an MCP flood of small messages", last: 64 << 10, past: 4<<20 + 1, try: floodWith(send, 64<<10, meta, `{"a":0}`, "]}}}")},
		{name: "an MCP flood of small inputs", last: 64 << 10, past: 4<<20 + 1, try: floodWith(send, 64<<10, inputs, `{"a":0} `, "]}}}}")},
		{name: "an MCP flood of text in _meta", last: 1 << 20, past: 4<<20 + 1, try: floodWith(send, 1<<20, meta, `"`+letters(8000)+`"`, "]}}}")},
		{name: "an MCP flood of calls that last", last: 1 << 20, past: 4<<20 + 1, try: floodWith(sendToBox, 1<<20, fmt.Sprintf(mcpCall, "sandbox_exec", `{"command":"sleep 10"},"_meta":{"a":"`), "a", `"}}}`)},
		most("the MCP settings for boxes", 48<<10, func(n int) error {
			_, err := c.tellMCP(protocol.RouteMCP, string(padded(n-1, "{"))+"}", []byte(mcpPing+"}"))
			return err
		}),
		most("an MCP command's text", 128<<10-1, runs(func(n int) object { return object{"command": string(padded(n, "true"))} })),
		most("an MCP command's stdin", 1<<20, runs(func(n int) object { return object{"command": fmt.Sprint("test $(wc -c) = ", n), "stdin": letters(n)} })),
		most("an MCP command's time-out", 3600, runs(func(n int) object { return object{"command": "true", "timeoutSeconds": n} })),
		most("an output in an MCP result", 16<<10, func(n int) error { return cutByOne(strings.Count(sh(prints, n).Stdout, "a"), n) }),
		most("an output that MCP keeps", 1<<20, after(prints, "sandbox_output", func(exec string) object { return object{"exec": exec, "offset": 1<<20 - 10} },
			func(a toolAnswer) int { return 1<<20 - 10 + len(a.Content) })),
		most("an MCP page of an output", 32<<10, after(prints, "sandbox_output", func(exec string) object { return object{"exec": exec} }, content)),
		most("an MCP page of a file", 32<<10, after(prints+" >a", "sandbox_read_file", file, content)),
		most("an MCP page of a folder", 300, after("mkdir -p d; cd d; touch $(seq %d)", "sandbox_list_files", func(string) object { return object{"path": "d"} },
			func(a toolAnswer) int { return len(a.Entries) })),
		most("an MCP page of boxes", 100, func(n int) error {
			for len(booted) < n {
				booted = append(booted, c.box(object{"labels": object{"mcp": "default"}}))
			}
			list, err := c.callTool(protocol.RouteMCP, "sandbox_list", object{})
			if n > 100 {
				for _, id := range booted {
					_, err := c.ask("box.remove", object{"box": id, "force": true, "purge": true})
					want.NoError(c.t, err)
				}
			}
			return cmp.Or(err, cutByOne(len(list.Boxes), n))
		}),
		most("an MCP page of a matrix", 100, func(n int) error {
			workflow := "steps: [{id: a, sleep: 1ms, matrix: {i: [" + commaJoined("0", n) + "]}}]"
			run, err := c.callTool(protocol.RouteMCP, "workflow_run", object{"workflow": workflow})
			if err == nil {
				run, err = c.callTool(protocol.RouteMCP, "workflow_show", object{"run": run.Run, "step": "a", "waitSeconds": 600})
			}
			return cmp.Or(err, cutByOne(len(run.Items), n))
		}),
		most("a file that MCP reads", 64<<20, after("truncate -s %d a", "sandbox_read_file", file, nil)),
		most("a file that MCP edits", 4<<20, after("echo b >a; truncate -s %d a", "sandbox_edit_file", func(string) object { return object{"path": "a", "oldText": "b", "newText": "c"} }, nil)),
		most("a workflow file's depth, by MCP", 32, checks(func(n int) string { return string(nested(n - 2)) })),
		most("a workflow file's values, by MCP", 10_000, checks(func(n int) string { return "[" + commaJoined("0", n-7) + "]" })),
	}
}
