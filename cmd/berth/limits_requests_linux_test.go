package main

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

const dayMs = 24 * 60 * 60 * 1000

func padded(size int, request string) []byte {
	return []byte(request + strings.Repeat(" ", size-len(request)))
}

// requestLimits are those of docs/api.md that need no box.
func (c capped) requestLimits() []limit {
	token := func(name string, ttl int) object { return object{"name": name, "role": "member", "ttlMs": ttl} }
	publish := func(request func(n int) object) func(int) error { return c.does("event.publish", request) }
	// unknownRun fills up a request, which has some of its own, with items. Once it has been read, it is refused for what it says.
	unknownRun := func(item string, own int) func(int) error {
		return func(n int) error {
			_, err := c.send(http.MethodPost, "/v1/run.start", nil, []byte(`{"name":"none","inputs":{"a":[`+strings.Repeat(item+",", n-own-1)+item+"]}}"))
			if protocol.CodeOf(err) != "" && protocol.CodeOf(err) != protocol.CodeRequestTooLarge {
				return nil
			}
			return err
		}
	}
	return []limit{
		most("a request", 4<<20, func(n int) error {
			_, err := c.send(http.MethodPost, "/v1/box.list", nil, padded(n, "{}"))
			return err
		}),
		most("a request's values", 65_536, unknownRun("0", 5)),
		most("a request's objects", 8192, unknownRun("{}", 2)),
		most("a request's key", 200, func(n int) error {
			_, err := c.send(http.MethodPost, "/v1/event.publish", http.Header{protocol.HeaderRequestKey: {letters(n)}}, []byte(`{"type":"a"}`))
			return err
		}),
		most("a token's name", 63, c.does("token.create", func(n int) object { return token(letters(n), 0) })),
		most("a token's longest validity", 3650*dayMs, c.does("token.create", func(n int) object { return token(fmt.Sprint("t", n), n) })),
		least("a token's shortest validity", 1000, c.does("token.create", func(n int) object { return token(fmt.Sprint("t", n), n) })),
		most("an event's type", 128, publish(func(n int) object { return object{"type": letters(n)} })),
		most("an event's id", 256, publish(func(n int) object { return object{"type": "a", "id": letters(n)} })),
		most("an event's source", 256, publish(func(n int) object { return object{"type": "a", "id": "a", "source": letters(n)} })),
		most("an event's data", 32<<10, publish(func(n int) object { return object{"type": "a", "data": letters(n - 2)} })),
		most("an event's depth", 64, publish(func(n int) object { return object{"type": "a", "data": nested(n)} })),
		most("a page of events", 1000, c.does("event.list", func(n int) object { return object{"limit": n} })),
	}
}

// contentLimits are those of docs/drafts.md and docs/secrets.md.
func (c capped) contentLimits() []limit {
	draft := func(field string, value func(n int) any) func(int) error {
		return c.does("draft.write", func(n int) object {
			request := object{"id": "a", "text": "a"}
			request[field] = value(n)
			return request
		})
	}
	secret := func(request func(n int) object) func(int) error { return c.does("secret.set", request) }
	return []limit{
		most("a draft's id", 64, draft("id", func(n int) any { return letters(n) })),
		most("a draft's text", 200_000, draft("text", func(n int) any { return strings.Repeat("😀", n) })),
		most("a draft's attachments", 20, draft("attachments", func(n int) any { return numbered(n, "a%d") })),
		most("an attachment's path", 4096, draft("attachments", func(n int) any { return []string{letters(n)} })),
		most("whom a draft is for", 256, draft("serves", func(n int) any { return object{"agent": letters(n), "harness": "a"} })),
		most("a secret's name", 128, secret(func(n int) object { return object{"name": letters(n), "value": "a"} })),
		most("a secret's value", 32<<10, secret(func(n int) object { return object{"name": "a", "value": letters(n)} })),
		most("a secret's hosts", 16, secret(func(n int) object { return object{"name": "a", "value": "a", "hosts": numbered(n, "h%d.test")} })),
	}
}

// workflowOf returns a definition with one step, whose fields are added to those of a task.
func workflowOf(fields, step object) object {
	whole, first := object{"name": "w"}, object{"id": "a", "task": object{"name": "a"}}
	maps.Copy(first, step)
	whole["steps"] = []object{first}
	maps.Copy(whole, fields)
	return whole
}

// definitionLimits are those of docs/workflow-file.md that the server checks.
func (c capped) definitionLimits() []limit {
	with := func(fields func(n int) object) func(int) error {
		return c.does("workflow.add", func(n int) object { return workflowOf(fields(n), nil) })
	}
	step := func(fields func(n int) object) func(int) error {
		return c.does("workflow.add", func(n int) object { return workflowOf(nil, fields(n)) })
	}
	return []limit{
		most("a workflow's name", 63, with(func(n int) object { return object{"name": letters(n)} })),
		most("steps", 256, with(func(n int) object {
			return object{"finally": listOf(n-1, func(i int) object { return object{"id": fmt.Sprint("s", i), "sleepMs": 1} })}
		})),
		most("a workflow's boxes", 16, with(func(n int) object { return object{"boxes": keyed(n, object{"use": "a"})} })),
		most("a workflow's inputs", 64, with(func(n int) object { return object{"inputs": keyed(n, object{})} })),
		most("a workflow's duration", 365*dayMs, with(func(n int) object { return object{"timeoutMs": n} })),
		most("a workflow's outline", 48<<10, with(func(n int) object {
			return object{"outputs": object{"a": letters(n - len(`{"name":"w","steps":[{"id":"a","task":{"name":"a"}}],"outputs":{"a":""}}`))}}
		})),
		most("expressions", 4096, step(func(n int) object { return object{"task": object{"name": "a", "input": strings.Repeat("${{1}}", n)}} })),
		most("a matrix's keys", 8, step(func(n int) object { return object{"matrix": keyed(n, []int{1})} })),
		{name: "a matrix's combinations", last: 100_000, past: 100_001, try: step(func(n int) object {
			rows := map[int]int{100_000: 100, 100_001: 11}[n]
			return object{"matrix": object{"a": make([]int, rows), "b": make([]int, n/rows)}}
		})},
		most("a matrix's items at once", 256, step(func(n int) object { return object{"matrix": keyed(1, []int{1}), "parallel": n} })),
		most("attempts", 100, step(func(n int) object { return object{"retry": object{"attempts": n}} })),
	}
}

// runLimits are those of docs/workflows.md and docs/tasks.md.
func (c capped) runLimits() []limit {
	waiting := workflowOf(object{"inputs": object{"a": object{"default": 0}}}, object{"task": nil, "sleepMs": dayMs})
	waiting["finally"] = []object{{"id": "b", "wait": object{"signal": "go"}}}
	input := func(value func(n int) any) func(int) error {
		return c.does("run.start", func(n int) object { return object{"workflow": waiting, "inputs": object{"a": value(n)}} })
	}
	signal := func(data func(n int) any) func(int) error {
		run, err := c.ask("run.start", object{"workflow": waiting})
		want.NoError(c.t, err)
		return c.does("run.signal", func(n int) object { return object{"run": run["id"], "name": "go", "data": data(n)} })
	}
	return []limit{
		most("a run's inputs", 32<<10, input(func(n int) any { return letters(n - len(`{"a":""}`)) })),
		most("the depth of a run's inputs", 32, input(func(n int) any { return nested(n - 1) })),
		most("a signal", 32<<10, signal(func(n int) any { return letters(n - 2) })),
		most("a signal's depth", 32, signal(func(n int) any { return nested(n) })),
		count("signals that wait", 64, signal(func(n int) any { return n })),
		count("an owner's workflows", 256, c.as("registers").does("workflow.add", func(n int) object { return workflowOf(object{"name": fmt.Sprint("w", n)}, nil) })),
		count("triggers of one type", 64, c.as("triggers").does("workflow.add", func(n int) object {
			return workflowOf(object{"name": fmt.Sprint("t", n), "on": object{"event": "never"}}, nil)
		})),
	}
}

// fileLimits are those of docs/manifest.md and docs/workflow-file.md that the command line checks, under the same cap.
func (c capped) fileLimits() []limit {
	dir := c.t.TempDir()
	check := func(noun, name string, text func(n int) string) func(int) error {
		return func(n int) error {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text(n)), 0o600); err != nil {
				return err
			}
			if got := outcomeOf(c.wrapped(underCap(), "--json", noun, "check", filepath.Join(dir, name))); got.status != 0 {
				return refusalIn(strings.NewReader(got.stderr))
			}
			return nil
		}
	}
	front := func(lines string) string { return "---\nprovider: local\n" + lines + "\n---\n" }
	manifest := func(text func(n int) string) func(int) error { return check("spec", "SANDBOX.md", text) }
	return []limit{
		most("a manifest", 1<<20, manifest(func(n int) string { return string(padded(n, front(""))) })),
		most("a manifest's depth", 32, manifest(func(n int) string { return front("metadata: {a: " + string(nested(n-2)) + "}") })),
		most("a manifest's values", 10_000, manifest(func(n int) string {
			const own = 7 // with the defaults that are added
			return front("metadata: {a: [" + strings.Repeat("0,", n-own) + "]}")
		})),
		most("< in a row", 100, manifest(func(n int) string { return front("metadata: {a: 'b" + strings.Repeat("<", n) + "'}") })),
		most("a manifest's key", 256, manifest(func(n int) string { return front("metadata: {" + letters(n) + ": 1}") })),
		most("tabs in a line", 100, manifest(func(n int) string { return front("metadata: {a: 'b" + strings.Repeat("\t", n) + "'}") })),
		most("a chain of references", 8, manifest(func(n int) string {
			for i := 2; i <= n; i++ {
				text := map[bool]string{true: front(""), false: fmt.Sprintf("---\nsandbox: {ref: ./%d.md}\n---\n", i+1)}[i == n]
				want.NoError(c.t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".md")), []byte(text), 0o600))
			}
			return "---\nsandbox: {ref: ./2.md}\n---\n"
		})),
		most("a workflow's file", 1<<20, check("workflow", "w.yaml", func(n int) string { return string(padded(n, "steps: [{id: a, sleep: 1s}]\n#")) })),
	}
}
