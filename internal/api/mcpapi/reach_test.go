package mcpapi_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

func TestWhatAModelCanReach(t *testing.T) {
	r := newRig(t)
	r.run("not the boxes of its person, though that is an admin", testOwnBoxesOnly)
	r.run("not another member's boxes", testMembers)
	r.run("no more than the person has given", testNoWidening)
	r.run("not its own system, for which it can only ask", testProposals)
	r.run("no secret's value", testSecrets)
	r.run("no terminal of the E2B door's", testNoPTY)
	r.run("no more by a workflow", testWorkflowGuards)
	r.run("one box, by its token", testBoxToken)
	r.run("nothing, once that token has ended", testBoxTokenEnds)
}

// wantOutOfReach tries every tool that takes a box, so that one which is added later is tried too.
func (m model) wantOutOfReach(box string) {
	m.t.Helper()
	tried := 0
	for _, tool := range must(m.session.ListTools(m.Ctx, nil)).Tools {
		required, _ := tool.InputSchema.(map[string]any)["required"].([]any)
		if !slices.Contains(required, "box") {
			continue
		}
		var arguments []string
		for _, name := range required {
			value := map[any]string{"box": `"` + box + `"`, "port": "80"}[name]
			if value == "" {
				value = `"x"`
			}
			arguments = append(arguments, fmt.Sprintf("%q:%s", name, value))
		}
		m.refused(protocol.CodeBoxNotFound, tool.Name, "{%s}", strings.Join(arguments, ","))
		tried++
	}
	want.Equal(m.t, tried > 10 && !strings.Contains(string(m.call("sandbox_list", `{}`).Boxes), box), true)
}

func testOwnBoxesOnly(t *testing.T, r rig) {
	person, m := r.clientOf(r.token), r.model("")
	box := must(person.Boot(r.Ctx, protocol.BootRequest{Name: "private", Allow: []string{"a.test"}}))
	m.wantOutOfReach(box.ID)
	m.refused(protocol.CodeBoxNotFound, "sandbox_show", `{"box":"private"}`)
	snapshot := must(person.Snapshot(r.Ctx, protocol.SnapshotRequest{Box: box.ID, Name: "kept"}))
	for _, ref := range []string{snapshot.ID, snapshot.Name} {
		m.refused(protocol.CodeSnapshotNotFound, "sandbox_create", `{"snapshot":%q}`, ref)
	}
	exec := must(person.Run(r.Ctx, protocol.ExecRequest{Box: box.ID, Args: []string{"echo", "private"}}))
	m.refused(protocol.CodeExecNotFound, "sandbox_output", `{"exec":%q}`, exec.ID)
	m.refused(protocol.CodeExecNotFound, "sandbox_kill", `{"exec":%q}`, exec.ID)

	must(person.Boot(r.Ctx, protocol.BootRequest{Name: "handed", Labels: map[string]string{"mcp": "default"}}))
	want.Equal(t, m.call("sandbox_show", `{"box":"handed"}`).State, "running")
}

func testMembers(_ *testing.T, r rig) {
	ana, ben := r.Token("ana", events.RoleMember), r.Token("ben", events.RoleMember)
	box := r.connect("/mcp", ana, "").call("sandbox_create", `{}`).ID
	r.connect("/mcp", ben, "").wantOutOfReach(box)
	r.model("").wantOutOfReach(box)
	guest := r.connect("/mcp/boxes/"+box, ben, "")
	guest.refused(protocol.CodeBoxNotFound, "sandbox_exec", `{"command":"true"}`)
	must(r.clientOf(ana).Share(r.Ctx, protocol.ShareRequest{Box: box, Principal: "ben", Actions: []string{"cp"}}))
	guest.call("sandbox_write_file", `{"path":"a","content":""}`)
	guest.refused(protocol.CodeForbidden, "sandbox_exec", `{"command":"true"}`)
	r.connect("/mcp", ben, `{"mounts":[{"at":"/host","host":"/usr","readOnly":true}]}`).refused(protocol.CodeForbidden, "sandbox_create", `{}`)
}

func testNoWidening(t *testing.T, r rig) {
	plain := r.model("")
	for _, more := range []string{`"allow":["a.test"]`, `"mounts":[]`, `"secrets":["KEY"]`, `"manifest":{}`, `"labels":{"mcp":"other"}`, `"ttlSeconds":90000`} {
		plain.refused(protocol.CodeInvalidRequest, "sandbox_create", `{%s}`, more)
	}
	own := plain.call("sandbox_create", `{}`)
	want.Equal(t, len(own.AllowedHosts), 0)
	plain.refused(protocol.CodeInvalidRequest, "sandbox_expose_port", `{"box":%q,"port":80,"public":true}`, own.ID)
	for _, name := range plain.toolNames() {
		for _, word := range []string{"draft", "secret", "egress", "device", "signal", "share", "token", "event"} {
			want.Equal(t, strings.Contains(name, word), false)
		}
	}

	folder := t.TempDir()
	want.NoError(t, os.WriteFile(filepath.Join(folder, "note"), []byte("from the host"), 0o644))
	want.NoError(t, os.Chmod(folder, 0o755))
	given := r.model(fmt.Sprintf(`{"allow":["a.test"],"mounts":[{"at":"/data","host":%q,"readOnly":true}]}`, folder))
	box := given.call("sandbox_create", `{}`)
	want.Equal(t, box.AllowedHosts, []string{"a.test"})
	want.Equal(t, given.call("sandbox_read_file", `{"box":%q,"path":"/data/note"}`, box.ID).Content, "from the host")
	plain.wantOutOfReach(box.ID)
	plain.refused(protocol.CodeSnapshotNotFound, "sandbox_create", `{"snapshot":%q}`, given.call("sandbox_snapshot", `{"box":%q}`, box.ID).Snapshot)
}

func testProposals(t *testing.T, r rig) {
	const tool = "sandbox_propose_environment"
	image := must(r.Upload(r.Ctx, "", bytes.NewReader(testimage.Image{}.With(testimage.File("empty", "")).Layout())))
	box := r.Box(protocol.BootRequest{ImageUpload: image.ID}).ID
	token := must(r.IssueMCPToken(r.Ctx, box))
	m := r.connect(token.Path, token.Token, "")
	want.Contains(t, m.refused(protocol.CodeInvalidRequest, tool, `{"name":"jq","text":"RUN true\nCOPY a b"}`).Message, "line 2")
	m.call(tool, `{"name":"jq","text":"RUN true"}`)
	env := must(r.Rebuild(r.Ctx, box))
	want.Equal(t, []any{env.Status, env.Build == nil, env.Blocks[0].Through}, []any{protocol.EnvironmentProposed, true, "mcp/" + token.ID})

	plain := r.model("")
	want.Contains(t, plain.refused(protocol.CodeCannotEnforce, tool, `{"box":%q,"name":"jq","text":"RUN true"}`, plain.call("sandbox_create", `{}`).ID).Remedy, "--image")
}

func testSecrets(t *testing.T, r rig) {
	person := r.clientOf(r.token)
	set := func(hosts ...string) {
		must(person.SetSecret(r.Ctx, protocol.SecretRequest{Name: "KEY", Value: "the-true-value", Hosts: hosts}))
	}
	set("a.test")
	m := r.model(`{"secrets":["KEY"]}`)
	box := m.call("sandbox_create", `{}`).ID
	printed := m.call("sandbox_exec", `{"box":%q,"command":"printf %%s $KEY"}`, box)
	want.Equal(t, printed.Stdout != "" && printed.Stdout != "the-true-value", true)

	set()
	m.refused(protocol.CodeForbidden, "sandbox_exec", `{"box":%q,"command":"env"}`, box)
	m.refused(protocol.CodeForbidden, "sandbox_read_file", `{"box":%q,"path":"a"}`, box)
	m.refused(protocol.CodeForbidden, "sandbox_output", `{"exec":%q}`, printed.Exec)
	m.refused(protocol.CodeForbidden, "sandbox_fork", `{"box":%q}`, box)
	m.refused(protocol.CodeForbidden, "sandbox_create", `{}`)
	for _, form := range []string{"{}", "{use: " + box + "}"} {
		refusal := m.refused(protocol.CodeWorkflowInvalid, "workflow_run", `{"workflow":"{boxes: {a: %s}, steps: [{id: a, box: a, run: env}]}"}`, form)
		want.Contains(t, refusal.Problems[0].Message, "no tool reads secrets")
	}
	r.model(`{"manifest":{"provider":"local","env":{"auth":{"state":{"env":["KEY"]}}}}}`).refused(protocol.CodeForbidden, "sandbox_create", `{}`)
	token := must(person.IssueMCPToken(r.Ctx, box))
	r.connect(token.Path, token.Token, "").refused(protocol.CodeForbidden, "sandbox_exec", `{"command":"env"}`)
	m.call("sandbox_remove", `{"box":%q}`, box)
}

func testNoPTY(t *testing.T, r rig) {
	box := r.Box(protocol.BootRequest{Labels: map[string]string{"e2b.template": "base"}}).ID
	var handle struct{ EnvdAccessToken string }
	_, info := r.send("GET", "/sandboxes/"+box, "", headers{"X-API-Key": r.token})
	want.NoError(t, json.Unmarshal([]byte(info), &handle))
	const start = `{"process":{"cmd":"echo","args":["typed"]},"pty":{}}`
	r.send("POST", "/process.Process/Start?username=root", string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(start))))+start,
		headers{"Content-Type": "application/connect+json", "E2b-Sandbox-Id": box, "X-Access-Token": handle.EnvdAccessToken})
	var id string
	for event, err := range r.Events(r.Ctx, protocol.EventsRequest{Box: box, Type: "exec.requested"}) {
		want.NoError(t, err)
		id = strings.TrimPrefix(event.Subject, "exec/")
	}
	want.Contains(t, string(must(r.Exec(r.Ctx, protocol.ExecQuery{Exec: id, Wait: true})).Stdout.Data), "typed")

	token := must(r.IssueMCPToken(r.Ctx, box))
	for _, tool := range []string{"sandbox_output", "sandbox_kill"} {
		r.connect(token.Path, token.Token, "").refused(protocol.CodeExecNotFound, tool, `{"exec":%q}`, id)
	}
}

func testWorkflowGuards(t *testing.T, r rig) {
	m := r.model("")
	must(r.Snapshot(r.Ctx, protocol.SnapshotRequest{Box: "dev", Name: "of-dev"}))
	wantRefused := func(workflow, field string, line int) {
		t.Helper()
		problems := m.refused(protocol.CodeWorkflowInvalid, "workflow_run", `{"workflow":%q}`, workflow).Problems
		want.Equal(t, []any{problems[0].Field, problems[0].Line}, []any{field, line})
		want.Equal(t, m.call("workflow_check", `{"workflow":%q}`, workflow).Problems, problems)
	}
	for box, field := range map[string]string{
		"{network: {egress: [a.test]}}": ".network", "{mounts: [{source: workspace, at: /w}]}": ".mounts", "{env: {auth: {state: {env: [KEY]}}}}": ".env",
		"{ref: ./SANDBOX.md}": ".ref", "{copy: .}": ".copy", "{tools: [git]}": ".tools", "{policy: {file: p.yaml}}": ".policy",
		"{use: dev}": "", `{use: "${{ 'dev' }}"}`: "", "{from: of-dev}": "",
	} {
		wantRefused("steps: [{id: a, box: a, run: id}]\nboxes: {a: "+box+"}", "boxes.a"+field, 2)
	}
	for step, kind := range map[string]string{
		"device: {device: laptop, command: sync-resume}, box: a": "device", "hold: lift, box: a": "hold", "publish: go": "publish",
		"workflow: deploy": "workflow", "task: pay": "task", "wait: {event: secret.set}": "wait", "snapshot: release, box: a": "snapshot",
	} {
		wantRefused("boxes: {a: {}}\nsteps: [{id: a, "+step+"}]", "steps.0."+kind, 2)
		wantRefused("boxes: {a: {}}\nsteps: [{id: a, sleep: 1s}]\nfinally: [{id: b, "+step+"}]", "finally.0."+kind, 3)
	}
	want.Equal(t, m.call("workflow_check", `{"workflow":%q}`, `{boxes: {a: {}}, steps: [{id: a, box: a, snapshot: {}}]}`).Valid, true)
	wantRefused("on: {cron: '@daily'}\nsteps: [{id: a, sleep: 1s}]", "on", 1)
	wantRefused("inputs: {berth-mcp: {default: other}}\nsteps: [{id: a, sleep: 1s}]", "inputs.berth-mcp", 1)
	m.refused(protocol.CodeInvalidRequest, "workflow_run", `{"workflow":"steps: [{id: a, sleep: 1s}]","inputs":{"berth-mcp":"other"}}`)

	person := r.clientOf(r.token)
	waits := &protocol.Workflow{Workflow: events.Workflow{Name: "w", Steps: []events.Step{{ID: "a", Wait: &events.WaitStep{Signal: "approve"}}}}}
	const approval = `{"workflow":"steps: [{id: a, wait: {signal: approve}}]"}`
	for _, run := range []string{must(person.StartRun(r.Ctx, protocol.StartRunRequest{Workflow: waits})).ID, r.model(`{"allow":["a.test"]}`).call("workflow_run", approval).Run} {
		m.refused(protocol.CodeRunNotFound, "workflow_show", `{"run":%q}`, run)
		m.refused(protocol.CodeRunNotFound, "workflow_cancel", `{"run":%q}`, run)
	}
	own := m.call("workflow_run", approval).Run
	must(person.SignalRun(r.Ctx, protocol.SignalRequest{Run: own, Name: "approve"}))
	want.Equal(t, m.call("workflow_show", `{"run":%q,"waitSeconds":100}`, own).State, "succeeded")
}
