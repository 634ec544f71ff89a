package workflow_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/want"
)

func TestAnEventStartsOneRunWhichKeepsItsDefinition(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.Must(workflow.Register(s.define(`"on":{"event":"push","if":"event.data.ref == 'main'"},"steps":[{"id":"old","task":{"name":"t","input":"${{ event.data.n }}"}},{"id":"rest",TASK}]`)))
	for _, data := range []string{`{"ref":"main","n":1}`, `{"ref":"main","n":1}`, `{"ref":"side"}`, `{}`} {
		s.Must(box.Publish{Type: "push", ID: data, Data: []byte(data)})
	}
	s.Restart()
	want.Equal(t, []int{len(s.runs().Runs), s.count(&events.WorkflowSkipped{})}, []int{1, 1})
	s.Must(workflow.Register(s.define(`"on":{"event":"push"},"steps":[{"id":"new",TASK}]`)))
	want.Equal(t, string(s.work("old", done)[0].Input), "1")
	s.Must(box.Publish{Type: "push"})
	s.work("rest new", done)
	s.Must(workflow.Unregister{Name: "flow"})
	s.Must(box.Publish{Type: "push"})
	want.Equal(t, len(s.runs().Runs), 2)
}

func TestOnlyEventsThatItsOwnerMaySeeReachAWorkflow(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.Enrol("ana", events.RoleMember)
	as := func(command rules.Command) {
		_, err := s.DoAs("ana", command)
		want.NoError(t, err)
	}
	as(workflow.Register(s.define(`"on":{"event":"push"},"steps":[{"id":"a","sleepMs":1}]`)))
	s.Must(box.Publish{Type: "built", Data: []byte(`{"n":2}`)})
	as(workflow.Start{ID: "r", Define: new(s.define(`"steps":[{"id":"w","wait":{"event":"built","if":"event.data.n == 2"}}]`))})
	s.Must(box.Publish{Type: "push"})
	s.Must(box.Publish{Type: "built", Data: []byte(`{"n":2}`)})
	as(box.Publish{Type: "built", Data: []byte(`{"n":1}`)})
	as(box.Publish{Type: "built"})
	want.Equal(t, []any{len(s.runs().Runs), s.run("r").State}, []any{1, events.RunWaiting})
	as(box.Publish{Type: "built", Data: []byte(`{"n":2}`)})
	want.Equal(t, s.run("r").State, events.RunSucceeded)
	want.Contains(t, string(s.run("r").Steps[0].Outputs), `"actor":"ana","box":"","subject":"published/all","data":{"n":2}`)
}

func TestAllWhoCanWaitForOneEventFitItsCommit(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	const flow = `"steps":[{"id":"w","parallel":128,"matrix":{"a":[1,2,3,4,5,6,7,8],"b":[1,2,3,4],"c":[1,2,3,4]},"wait":{"event":"go"}}]`
	for _, id := range []string{"one", "two", "three"} {
		s.start(id, flow)
	}
	want.Equal(t, s.run("three").Error.Code, protocol.CodeLimitReached)
	s.Must(box.Publish{Type: "go", Data: []byte(fmt.Sprintf(`"%030000d"`, 0))})
	s.stands("one", "succeeded: w=succeeded")
	s.stands("two", "succeeded: w=succeeded")
}

func TestAScheduleFiresOnceAndOnceForAllThatWasMissed(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	first := s.Must(workflow.Register(s.define(`"on":{"cron":"*/10 * * * *","timezone":"Asia/Kathmandu"},"steps":[{"id":"a","sleepMs":1}]`))).(protocol.RegisteredWorkflow).NextAt
	want.Equal(t, first.Minute()%10, 5)
	s.Pass(first.Sub(s.Clock.Now()))
	s.Restart()
	want.Equal(t, len(s.runs().Runs), 1)
	s.Stop()
	s.Clock.Advance(time.Hour + time.Minute)
	s.Start()
	want.Equal(t, len(s.runs().Runs), 2)
	want.Contains(t, string(s.Events(engine.Filter{Type: "workflow.fired"})[1].Data), `"missed":5`)
	s.Pass(9 * time.Minute)
	s.Must(workflow.Unregister{Name: "flow"})
	s.Pass(10 * time.Minute)
	want.Equal(t, len(s.runs().Runs), 3)
}

func TestAChildGivesItsOutputsIsCancelledWithItsParentAndNestsOnlySoDeep(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	s.Must(workflow.Register(s.define(`"name":"child","inputs":{"n":{}},"steps":[{"id":"c",TASK}],"outputs":{"twice":"${{ inputs.n * 2 }}"}`)))
	const parent = `"steps":[{"id":"p","workflow":{"name":"child","inputs":{"n":21}}}]`
	s.start("r", parent)
	s.work("c", done)
	want.Equal(t, string(s.run("r").Steps[0].Outputs), `{"twice":42}`)

	s.start("stopped", parent)
	child := s.run("stopped").Steps[0].Child
	s.Must(workflow.Cancel{Run: "stopped"})
	s.stands(child, "cancelled: c=cancelled")
	s.Refused(protocol.CodeInvalidRequest, workflow.Retry{Run: child})

	s.Must(workflow.Register(s.define(`"name":"again","steps":[{"id":"a","workflow":{"name":"again"}}]`)))
	s.Must(workflow.Start{ID: "deep", Name: "again"})
	want.Equal(t, []any{s.run("deep").Error.Code, len(s.runs().Runs)}, []any{protocol.CodeLimitReached, 4 + 9})
}
