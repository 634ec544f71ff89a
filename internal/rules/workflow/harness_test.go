package workflow_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// scene is a rig in which the test is the worker of every task named t.
type scene struct {
	*testrig.Rig
	defined int
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{Rig: testrig.New(t)}
	return s
}

// define reads a workflow's fields as JSON, in which TASK stands for a task.
func (s *scene) define(fields string) workflow.Define {
	s.defined++
	d := workflow.Define{ID: fmt.Sprint("d", s.defined)}
	d.Node, d.Workflow.Name = testrig.Node, "flow"
	want.NoError(s.T, json.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "TASK", `"task":{"name":"t"}`)+"}"), &d.Workflow))
	return d
}

func (s *scene) start(id, fields string) {
	s.Must(workflow.Start{ID: id, Define: new(s.define(fields))})
}

// settle lets the timers fire that are due at once, and those that they set.
func (s *scene) settle() {
	for before := ""; ; {
		s.Settle()
		now := fmt.Sprint(len(s.Events(filterAll)))
		if now == before {
			return
		}
		before = now
	}
}

func (s *scene) run(id string) (described protocol.Run) {
	s.settle()
	s.Read(func(v *state.View) {
		run, err := workflow.Reach(v, testrig.Actor, id)
		want.NoError(s.T, err)
		described, err = run.Describe(v, protocol.RunQuery{})
		want.NoError(s.T, err)
	})
	return described
}

func (s *scene) runs() (page protocol.RunPage) {
	s.settle()
	s.Read(func(v *state.View) { page = workflow.List(v, testrig.Actor, protocol.RunListRequest{All: true}) })
	return page
}

// stands wants the run's state, and then each step's.
func (s *scene) stands(id, states string) {
	s.T.Helper()
	run := s.run(id)
	got := string(run.State) + ":"
	for _, step := range run.Steps {
		got += " " + step.ID + "=" + string(step.State)
	}
	want.Equal(s.T, got, states)
}

func (s *scene) take() []protocol.Task {
	s.settle()
	return s.Must(workflow.Poll{Names: []string{"t"}, Max: 64}).(protocol.Polled).Tasks
}

func (s *scene) report(task protocol.Task, result protocol.TaskResult) (lost bool) {
	result.Claim = task.Claim
	return len(s.Must(workflow.Poll{Results: []protocol.TaskResult{result}}).(protocol.Polled).Lost) > 0
}

var (
	done   = protocol.TaskResult{}
	failed = protocol.TaskResult{Error: "planted"}
)

// work wants exactly the tasks of those steps to be ready, and ends each with the result.
func (s *scene) work(steps string, result protocol.TaskResult) []protocol.Task {
	s.T.Helper()
	tasks, names := s.take(), []string{}
	for _, task := range tasks {
		names = append(names, task.Step)
		want.Equal(s.T, s.report(task, result), false)
	}
	want.Equal(s.T, strings.Join(names, " "), steps)
	return tasks
}

func (s *scene) count(payload events.Payload) int {
	filter := filterAll
	filter.Type = payload.EventType()
	return len(s.Events(filter))
}
