package berth_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func flowOf(t *testing.T, fields string) *protocol.Workflow {
	flow := &protocol.Workflow{Workflow: events.Workflow{Name: "flow"}}
	want.NoError(t, json.Unmarshal([]byte("{"+fields+"}"), flow))
	return flow
}

func (n *node) startRun(fields string) string {
	n.t.Helper()
	run, err := n.StartRun(n.ctx, protocol.StartRunRequest{Workflow: flowOf(n.t, fields)})
	want.NoError(n.t, err)
	return run.ID
}

func (n *node) awaitRun(id string, passes func(protocol.Run) bool) (run protocol.Run) {
	n.t.Helper()
	for {
		var err error
		run, err = n.WorkflowRun(n.ctx, protocol.RunQuery{Run: id, After: run.Position})
		if want.NoError(n.t, err); passes(run) {
			return run
		} else if run.State.Ended() {
			n.t.Fatalf("the run is %s: %v", run.State, run.Error)
		}
	}
}

func is(state events.RunState) func(protocol.Run) bool {
	return func(run protocol.Run) bool { return run.State == state }
}

// startForRuns skips where boxes cannot be had, which a run would only report.
func startForRuns(t *testing.T) *node {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.remove(n.boot(protocol.BootRequest{}).ID)
	return n
}

func (n *node) awaitNoBoxes() {
	n.t.Helper()
	for _, err := range n.Events(n.ctx, protocol.EventsRequest{Type: "box.removed", Wait: true}) {
		want.NoError(n.t, err)
		if boxes, _ := n.Boxes(n.ctx, protocol.BoxListRequest{}); len(boxes) == 0 {
			return
		}
	}
}

func TestFilesTravelBetweenARunsBoxesForksAndArtifacts(t *testing.T) {
	n := startForRuns(t)
	run := n.awaitRun(n.startRun(`"inputs":{"word":{"default":"$(id); 'x'"}},"boxes":{"a":{"boot":{}},"b":{"boot":{}},"unused":{"boot":{}}},"steps":[
		{"id":"make","box":"a","run":"mkdir d; printf %s \"$W\" > d/f; printf '#!/bin/sh\\necho ran' > p; chmod +x p","env":{"W":"${{ inputs.word }}"}},
		{"id":"tree","copy":{"from":"a:d","to":"b:got"}},
		{"id":"keep","copy":{"from":"a:p","to":"artifact:program"}},
		{"id":"back","copy":{"from":"artifact:program","to":"b:p"}},
		{"id":"save","box":"b","snapshot":{"name":"of-${{ run.id }}"}},
		{"id":"split","box":"b","fork":"c"},
		{"id":"each","box":"c","isolate":true,"matrix":{"i":[1,2,3,4,5,6,7,8,9,10]},"parallel":10,"env":{"I":"${{ matrix.i }}"},
			"run":"echo $I >> own; cat own got/f; ./p","outputs":{"said":"${{ stdout }}"}},
		{"id":"missing","optional":true,"copy":{"from":"a:none","to":"b:none"}},
		{"id":"into","copy":{"from":"a:p","to":"b:got"}}, {"id":"below","copy":{"from":"artifact:program","to":"b:new/"}},
		{"id":"both","box":"b","run":"got/p; new/program"}]`), is(events.RunSucceeded))
	want.Equal(t, []any{len(run.Boxes), string(run.Steps[6].Items[9].Outputs), run.Steps[7].Error.Code}, []any{3, `{"said":"10\n$(id); 'x'ran\n"}`, protocol.CodeFileNotFound})
	artifact, err := n.ReadArtifact(n.ctx, run.ID, "program")
	want.NoError(t, err)
	defer artifact.Close()
	content, _ := io.ReadAll(artifact)
	want.Equal(t, string(content), "#!/bin/sh\necho ran")
	n.awaitNoBoxes()
	want.Equal(t, n.sh(n.boot(protocol.BootRequest{From: "of-" + run.ID}).ID, "./p"), "ran\n")
}

func TestARunHoldsItsBoxesAndARetryGetsTheirWorkBack(t *testing.T) {
	n := startForRuns(t)
	var archive bytes.Buffer
	packed := tar.NewWriter(&archive)
	want.NoError(t, packed.WriteHeader(&tar.Header{Name: "copied", Mode: 0o644}))
	want.NoError(t, packed.Close())
	upload, err := n.Upload(n.ctx, "", &archive)
	want.NoError(t, err)
	id := n.startRun(`"boxes":{"ci":{"boot":{"upload":"` + upload.ID + `"}}},"steps":[{"id":"prepare","box":"ci","run":"echo work >> copied # private-script"},
		{"id":"gate","wait":{"signal":"go"}},
		{"id":"flaky","box":"ci","retry":{"attempts":2,"backoffMs":1},"run":"cat copied; test $BERTH_ATTEMPT = 3","outputs":{"lines":"${{ stdout.split('\\n').size() }}"}}]`)
	box := n.awaitRun(id, is(events.RunWaiting)).Boxes["ci"]
	why, err := n.Why(n.ctx, box)
	want.NoError(t, err)
	want.Contains(t, fmt.Sprint(why), "workflow run "+id+" of admin is attached")
	want.Code(t, failure(n.Remove(n.ctx, protocol.RemoveRequest{Box: box})), protocol.CodeBoxInUse)
	want.Equal(t, n.filesHolding("private-script"), []string(nil))
	want.NoError(t, failure(n.Erase(n.ctx, protocol.EraseRequest{Classes: []events.Class{events.ClassCommands}})))

	want.NoError(t, failure(n.SignalRun(n.ctx, protocol.SignalRequest{Run: id, Name: "go"})))
	want.Equal(t, n.awaitRun(id, is(events.RunFailed)).Error.Message, "step flaky failed: its command exited with status 1")
	want.NoError(t, failure(n.RetryRun(n.ctx, id)))
	run := n.awaitRun(id, is(events.RunSucceeded))
	want.Equal(t, []any{run.Boxes["ci"], run.Steps[0].Attempts, run.Steps[2].Attempts, string(run.Steps[2].Outputs)}, []any{box, 1, 3, `{"lines":2}`})
	n.awaitNoBoxes()
	want.NoError(t, failure(n.Remove(n.ctx, protocol.RemoveRequest{Box: box, Purge: true})))
	n.awaitEventAbout("cleanup.requested", upload.ID)
}

func TestACommandOutlivesItsServerAndEndsWithItsStep(t *testing.T) {
	n := startForRuns(t)
	n.sh(n.boot(protocol.BootRequest{Name: "dev"}).ID, "mkfifo gate started")
	const flow = `"boxes":{"b":{"use":"dev"}},"steps":[{"id":"long","box":"b","run":"echo ran >> runs; echo > started; cat gate"}],"finally":[{"id":"last","box":"b","run":"echo last >> runs"}]`
	id := n.startRun(flow)
	n.sh("dev", "cat started")
	want.NoError(t, failure(n.Pause(n.ctx, "dev")))
	want.Contains(t, n.awaitRun(id, is(events.RunRunning)).Steps[0].WaitsFor, "its box is paused")
	n.restart()
	n.sh("dev", "echo > gate")
	n.awaitRun(id, is(events.RunSucceeded))

	id = n.startRun(flow)
	n.sh("dev", "cat started")
	want.NoError(t, failure(n.CancelRun(n.ctx, protocol.CancelRunRequest{Run: id})))
	exec, err := n.Exec(n.ctx, protocol.ExecQuery{Exec: n.awaitRun(id, is(events.RunCancelled)).Steps[0].Exec, Wait: true})
	want.Equal(t, []any{exec.Signal, err, n.sh("dev", "cat runs")}, []any{15, nil, "ran\nlast\nran\nlast\n"})

	timed := n.awaitRun(n.startRun(`"boxes":{"b":{"use":"dev"}},"steps":[{"id":"long","box":"b","timeoutMs":1,"run":"cat gate"}]`), is(events.RunFailed))
	want.Equal(t, timed.Error.Code, protocol.CodeTimedOut)
}

func TestFinallyWaitsForACancelledCommandToEnd(t *testing.T) {
	n := startForRuns(t)
	n.sh(n.boot(protocol.BootRequest{Name: "dev"}).ID, "mkfifo gate started")
	id := n.startRun(`"boxes":{"b":{"use":"dev"}},"finally":[{"id":"last","box":"b","run":"true"}],
		"steps":[{"id":"long","box":"b","run":"trap '' TERM; echo > started; cat gate"}]`)
	n.sh("dev", "cat started")
	want.NoError(t, failure(n.CancelRun(n.ctx, protocol.CancelRunRequest{Run: id})))
	run := n.awaitRun(id, is(events.RunCancelled))
	var order []string
	for _, event := range n.events(protocol.EventsRequest{Type: "exec"}) {
		if event.Subject == "exec/"+run.Steps[0].Exec || event.Subject == "exec/"+run.Steps[1].Exec {
			order = append(order, event.Type)
		}
	}
	want.Equal(t, strings.Join(order, " "), "exec.requested exec.cancel_requested exec.finished exec.requested exec.finished")
}

func TestARunHoldsASyncAndCommandsADevice(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	id := m.startRun(`"boxes":{"b":{"use":"dev"}},"steps":[{"id":"still","box":"b","hold":"place"},{"id":"ask","box":"b","device":{"device":"laptop","command":"sync-resume"}},
		{"id":"gate","wait":{"signal":"go"}},{"id":"free","box":"b","hold":"lift"},{"id":"again","box":"b","hold":"place"},
		{"id":"refused","device":{"device":"laptop","command":"dev-restart"}}]`)
	want.Equal(t, string(m.awaitRun(id, is(events.RunWaiting)).Steps[1].Outputs), `{"message":"dev: held by transfer"}`)
	want.NoError(t, failure(m.SignalRun(m.ctx, protocol.SignalRequest{Run: id, Name: "go"})))
	want.Equal(t, m.awaitRun(id, is(events.RunFailed)).Error.Code, protocol.CodeDeviceRefused)
	want.Equal(t, []int{len(m.flush("dev").HeldBy), len(m.events(protocol.EventsRequest{Type: "pairing.released"}))}, []int{0, 2})

	id = m.startRun(`"boxes":{"b":{"use":"dev"}},"steps":[{"id":"still","box":"b","hold":"place"},{"id":"gate","wait":{"signal":"go"}}]`)
	m.awaitRun(id, is(events.RunWaiting))
	want.NoError(t, failure(m.CancelRun(m.ctx, protocol.CancelRunRequest{Run: id})))
	want.NoError(t, failure(m.RetryRun(m.ctx, id)))
	want.Equal(t, len(m.events(protocol.EventsRequest{Type: "pairing.held"})), 4)
	want.NoError(t, failure(m.CancelRun(m.ctx, protocol.CancelRunRequest{Run: id})))
	want.Equal(t, len(m.flush("dev").HeldBy), 0)
}

func TestWorkflowsThatStartEachOtherComeToAnEndWhichTheirOwnerSees(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	ana, bo := n.with(n.enrol("ana", events.RoleMember)), n.with(n.enrol("bo", events.RoleMember))
	want.NoError(t, failure(ana.AddWorkflow(n.ctx, *flowOf(t, `"on":{"event":"ping"},"steps":[{"id":"pong","publish":{"type":"ping","data":{"n":"${{ event.data.n + 1 }}"}}}]`))))
	want.NoError(t, failure(ana.Publish(n.ctx, protocol.PublishRequest{Type: "ping", Data: []byte(`{"n":0}`)})))
	ana.awaitEventAbout("workflow.skipped", "limit_reached")
	pings := ana.events(protocol.EventsRequest{Type: "ping"})
	want.Equal(t, []any{string(pings[len(pings)-1].Data), len(ana.events(protocol.EventsRequest{Type: "run.started"})), len(bo.events(protocol.EventsRequest{Type: "run"}))}, []any{`{"n":9}`, 9, 0})
}

func TestAMembersRunHasOnlyTheirRights(t *testing.T) {
	n := startForRuns(t)
	n.boot(protocol.BootRequest{Name: "dev"})
	ana, secret := n.with(n.enrol("ana", events.RoleMember)), filepath.Join(t.TempDir(), "secret")
	want.NoError(t, os.WriteFile(secret, nil, 0o600))
	for box, code := range map[string]protocol.Code{`{"use":"dev"}`: protocol.CodeBoxNotFound, `{"boot":{"mounts":[{"at":"/s","host":"` + secret + `"}]}}`: protocol.CodeForbidden} {
		want.Equal(t, ana.awaitRun(ana.startRun(`"boxes":{"b":`+box+`},"steps":[{"id":"a","box":"b","run":"true"}]`), is(events.RunFailed)).Error.Code, code)
	}
	id := ana.startRun(`"boxes":{"b":{"boot":{}}},"steps":[{"id":"gate","wait":{"signal":"go"}},{"id":"a","box":"b","run":"true"}]`)
	want.NoError(t, failure(n.RevokeToken(n.ctx, "ana")))
	want.NoError(t, failure(n.SignalRun(n.ctx, protocol.SignalRequest{Run: id, Name: "go"})))
	want.Equal(t, n.awaitRun(id, is(events.RunFailed)).Error.Code, protocol.CodeForbidden)

	refusal := want.Code(t, failure(n.StartRun(n.ctx, protocol.StartRunRequest{Workflow: flowOf(t, `"steps":[{"id":"a","needs":["a"],"sleepMs":1}]`)})), protocol.CodeWorkflowInvalid)
	want.Equal(t, strings.HasPrefix(refusal.Problems[0].Field, "steps.0"), true)
	refusal = want.Code(t, failure(n.AddWorkflow(n.ctx, *flowOf(t, `"on":{"event":"box.removed"},"steps":[{"id":"a","publish":{"type":"run.finished"}}]`))), protocol.CodeWorkflowInvalid)
	want.Equal(t, len(refusal.Problems), 2)
	want.Code(t, failure(n.WorkflowRun(n.ctx, protocol.RunQuery{})), protocol.CodeInvalidRequest)
}

func TestIsolatedItemsTakeTurnsWithinAQuota(t *testing.T) {
	n := startForRuns(t)
	request := protocol.TokenRequest{Name: "ana", Role: events.RoleMember}
	request.MaxBoxes = 2
	token, err := n.CreateToken(n.ctx, request)
	want.NoError(t, err)
	ana := n.with(token.Token)
	ana.awaitRun(ana.startRun(`"boxes":{"b":{"boot":{}}},"steps":[{"id":"a","box":"b","isolate":true,"matrix":{"i":[1,2]},"run":"true"}]`), is(events.RunSucceeded))
}
