package workflow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

var filterAll engine.Filter

func TestStepsFollowTheirNeedsAndPassValuesOn(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.Must(workflow.Start{ID: "r", Inputs: map[string]any{"n": 2}, Define: new(s.define(`"inputs":{"n":{},"word":{"default":"w"}},"steps":[
		{"id":"a",TASK}, {"id":"never","if":"inputs.n > 2",TASK}, {"id":"b",TASK}, {"id":"apart","needs":[],TASK},
		{"id":"join","needs":["b","apart"],"task":{"name":"t","input":{"sum":"${{ steps.a.outputs.x + inputs.n }}","text":"${{ inputs.word }}-${{ steps.never.state }}"}}}],
		"outputs":{"last":"${{ steps.join.outputs }}"}`))})
	s.work("a apart", protocol.TaskResult{Output: []byte(`{"x":40}`)})
	s.stands("r", "running: a=succeeded never=skipped b=running apart=succeeded join=pending")
	want.Equal(t, s.runs().Runs[0].Steps[2], protocol.RunStep{ID: "b", Kind: "task", State: events.RunRunning, Attempts: 1})
	s.work("b", done)
	want.Equal(t, string(s.work("join", protocol.TaskResult{Output: []byte(`[1]`)})[0].Input), `{"sum":42,"text":"w-skipped"}`)
	want.Equal(t, []string{string(s.run("r").State), string(s.run("r").Outputs)}, []string{"succeeded", `{"last":[1]}`})

	for _, inputs := range []map[string]any{nil, {"n": 1, "other": 1}, {"n": strings.Repeat("x", 32<<10)}} {
		s.Refused(protocol.CodeInvalidRequest, workflow.Start{ID: "bad", Inputs: inputs, Define: &workflow.Define{ID: "d1"}})
	}
}

func TestAFailureLetsRunningStepsEndAndFinallyRunAndARetryGoesOnFromIt(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.start("r", `"steps":[{"id":"first",TASK},{"id":"lax","optional":true,TASK},{"id":"bad",TASK},{"id":"slow","needs":["lax"],TASK},{"id":"after","needs":["slow"],TASK}],
		"finally":[{"id":"f1","task":{"name":"t","input":"${{ run.state }}"}},{"id":"f2",TASK}]`)
	s.work("first", done)
	s.work("lax", failed)
	both := s.take()
	s.report(both[0], failed)
	s.stands("r", "running: first=succeeded lax=failed bad=failed slow=running after=pending f1=pending f2=pending")
	s.report(both[1], done)
	want.Equal(t, string(s.work("f1", failed)[0].Input), `"failed"`)
	s.work("f2", done)
	s.stands("r", "failed: first=succeeded lax=failed bad=failed slow=succeeded after=skipped f1=failed f2=succeeded")
	want.Equal(t, s.run("r").Error.Message, "step bad failed: planted")

	s.Must(workflow.Retry{Run: "r"})
	again := s.work("bad after", done)[0]
	want.Equal(t, []any{again.Attempt, again.Key}, []any{2, both[0].Key})
	want.Equal(t, string(s.work("f1", done)[0].Input), `"succeeded"`)
	s.work("f2", done)
	want.Equal(t, s.run("r").State, events.RunSucceeded)
	s.Refused(protocol.CodeInvalidRequest, workflow.Retry{Run: "r"})
}

func TestAttemptsBackOffAndTimeOut(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.start("r", `"steps":[{"id":"a","timeoutMs":10000,"retry":{"attempts":3,"backoffMs":2000},TASK}]`)
	s.work("a", failed)
	s.stands("r", "waiting: a=waiting")
	s.Pass(1999 * time.Millisecond)
	s.work("", done)
	s.Pass(time.Millisecond)
	late := s.take()[0]
	s.Pass(10 * time.Second)
	want.Equal(t, s.report(late, done), true)
	s.Pass(3999 * time.Millisecond)
	s.work("", done)
	s.Pass(time.Millisecond)
	s.work("a", failed)
	s.stands("r", "failed: a=failed")

	s.Must(workflow.Retry{Run: "r"})
	s.work("a", failed)
	s.Pass(2 * time.Second)
	want.Equal(t, s.work("a", protocol.TaskResult{Error: "for good", Final: true})[0].Attempt, 5)
	s.stands("r", "failed: a=failed")
}

func TestAWorkerThatDiesIsReplacedAndItsLateResultIsDiscarded(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.start("r", `"steps":[{"id":"a",TASK}]`)
	first := s.take()[0]
	for range 3 {
		s.Pass(20 * time.Second)
		s.Must(workflow.Poll{Renew: []string{first.Claim}})
	}
	s.work("", done)
	s.Pass(30 * time.Second)
	second := s.take()[0]
	want.Equal(t, []any{second.Key, second.Attempt, s.report(first, protocol.TaskResult{Output: []byte(`"late"`)})}, []any{first.Key, 1, true})
	s.Enrol("other", events.RoleMember)
	stolen, err := s.DoAs("other", workflow.Poll{Results: []protocol.TaskResult{{Claim: second.Claim}}})
	want.Equal(t, []any{len(stolen.(protocol.Polled).Lost), err}, []any{1, nil})
	for _, output := range []string{`"in time"`, `"again"`} {
		want.Equal(t, s.report(second, protocol.TaskResult{Output: []byte(output)}), false)
	}
	want.Equal(t, string(s.run("r").Steps[0].Outputs), `"in time"`)

	s.start("poison", `"steps":[{"id":"a",TASK}]`)
	for range 10 {
		want.Equal(t, len(s.take()), 1)
		s.Pass(30 * time.Second)
	}
	s.stands("poison", "failed: a=failed")
}

func TestAMatrixKeepsItsCapRunsAllAndRetriesOnlyWhatFailed(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.start("r", `"steps":[{"id":"list",TASK},{"id":"none","matrix":{"x":"${{ [] }}"},TASK},
		{"id":"m","parallel":4,"matrix":{"a":"${{ steps.list.outputs }}","b":["x","${{ run.id }}"]},"task":{"name":"t","input":"${{ matrix.a }}${{ matrix.b }}"}}],
		"outputs":{"all":"${{ steps.m.outputs }}"}`)
	s.work("list", protocol.TaskResult{Output: []byte(`[1,2,3]`)})
	echo := func(wanted string, fails string) {
		t.Helper()
		var inputs string
		for _, task := range s.take() {
			if inputs += string(task.Input); string(task.Input) == fails {
				s.report(task, failed)
			} else {
				s.report(task, protocol.TaskResult{Output: task.Input})
			}
		}
		want.Equal(t, inputs, wanted)
	}
	echo(`"1x""1r""2x""2r"`, `"1r"`)
	echo(`"3x""3r"`, `"3x"`)
	m := s.run("r").Steps[2]
	want.Equal(t, []any{m.State, m.Error.Message, string(m.Items[1].Matrix)}, []any{events.RunFailed, "2 of its 6 items failed", `{"a":1,"b":"r"}`})
	s.Must(workflow.Retry{Run: "r"})
	echo(`"1r""3x"`, "")
	want.Equal(t, string(s.run("r").Outputs), `{"all":["1x","1r","2x","2r","3x","3r"]}`)
}

func TestAWaitKeepsItsDeadlineAndEarlySignalsAreKeptInOrder(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	steps := `{"id":"nap","sleepMs":60000}`
	for i := range 20 {
		steps += fmt.Sprintf(`,{"id":"w%d","wait":{"signal":"go"}}`, i)
	}
	s.start("r", `"steps":[`+steps+`,{"id":"last","timeoutMs":86400000,"wait":{"signal":"never"}}]`)
	for i := range 20 {
		s.Must(workflow.Signal{Run: "r", Name: "go", Data: []byte(fmt.Sprint(i))})
	}
	s.Refused(protocol.CodeInvalidRequest, workflow.Signal{Run: "r", Name: "og"})
	s.Restart()
	s.Pass(time.Minute)
	run := s.run("r")
	want.Equal(t, []any{run.State, string(run.Steps[1].Outputs), string(run.Steps[20].Outputs), run.Steps[21].WaitsFor}, []any{events.RunWaiting, "0", "19", "signal never"})
	s.Stop()
	s.Clock.Advance(24*time.Hour - time.Second)
	s.Start()
	want.Equal(t, s.run("r").State, events.RunWaiting)
	s.Pass(time.Second)
	want.Equal(t, s.run("r").Error.Code, protocol.CodeTimedOut)
	s.Refused(protocol.CodeRunEnded, workflow.Signal{Run: "r", Name: "go"})
}

func TestACancelOrATimeOutStopsTheStepsAndOnlyForceStopsFinally(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	const flow = `"timeoutMs":5000,"steps":[{"id":"m","parallel":1,"matrix":{"i":[1,2]},TASK},{"id":"b",TASK}],"finally":[{"id":"f1",TASK},{"id":"f2",TASK}]`
	s.start("r", flow)
	taken := s.take()[0]
	s.Must(workflow.Cancel{Run: "r"})
	s.Must(workflow.Cancel{Run: "r"})
	want.Equal(t, s.report(taken, done), true)
	s.Pass(5 * time.Second)
	s.stands("r", "running: m=cancelled b=pending f1=running f2=pending")
	s.Must(workflow.Cancel{Run: "r", Force: true})
	s.stands("r", "cancelled: m=cancelled b=skipped f1=cancelled f2=skipped")

	s.start("slow", flow)
	s.Pass(5 * time.Second)
	s.work("f1", done)
	s.work("f2", done)
	want.Equal(t, []any{s.run("slow").State, s.run("slow").Error.Code}, []any{events.RunFailed, protocol.CodeTimedOut})

	s.start("late", `"timeoutMs":5000,"steps":[{"id":"a",TASK}],"finally":[{"id":"f",TASK}]`)
	s.work("a", done)
	s.Pass(5 * time.Second)
	s.work("f", done)
	s.stands("late", "succeeded: a=succeeded f=succeeded")
}

func TestTheLongestChainsAndWidestFansFitTheirCommits(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	chain := func(format string) (steps []string) {
		for i := range 256 {
			steps = append(steps, fmt.Sprintf(format, strings.Repeat("s", 60), i))
		}
		return steps
	}
	for id, step := range map[string]string{"skips": `"if":"false",TASK`, "empty": `"matrix":{"x":[]},TASK`, "broken": `"optional":true,"if":"inputs.none",TASK`} {
		s.start(id, `"steps":[`+strings.Join(chain(`{"id":"%s%d",`+step+`}`), ",")+`]`)
		want.Equal(t, s.run(id).State, events.RunSucceeded)
	}
	list := "[" + strings.Repeat("0,", 299) + "0]"
	s.start("wide", `"steps":[`+strings.Join(chain(`{"id":"%s%d","needs":[],"parallel":256,"matrix":{"x":"${{ inputs.x }}"},TASK}`), ",")+`],"inputs":{"x":{"default":`+list+`}}`)
	s.settle()
	want.Equal(t, s.count(&events.StepStarted{}), 256)
	s.Must(workflow.Cancel{Run: "wide"})
	want.Equal(t, s.run("wide").State, events.RunCancelled)
}

func TestARunCountsAsLiveUntilItEndsAndAgainWhenItIsRetried(t *testing.T) {
	s := newScene(t)
	wantLive := func(n int) {
		t.Helper()
		s.settle()
		var live int
		s.Read(func(v *state.View) { live, _ = workflow.LiveRuns.Get(v, testrig.Actor) })
		want.Equal(t, live, n)
	}
	s.start("r", `"steps":[{"id":"a",TASK}]`)
	wantLive(1)
	s.work("a", failed)
	wantLive(0)
	s.Must(workflow.Retry{Run: "r"})
	wantLive(1)
	s.Must(workflow.Cancel{Run: "r"})
	wantLive(0)
}
