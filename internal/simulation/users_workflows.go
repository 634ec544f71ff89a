package simulation

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/workflow"
)

const (
	taskName   = "task"
	childName  = "child"
	signalName = "go"
	eventType  = "ping"
)

// register adds the workflow that others have for their child, which may also start by itself.
func (w *world) register() {
	d := w.define(childName)
	d.Workflow.On = pick(w, nil, &events.Triggers{Event: eventType}, &events.Triggers{Cron: "*/30 * * * *"})
	w.ask(admin, workflow.Register(d))
}

func (w *world) define(name string) workflow.Define {
	d := workflow.Define{ID: w.newID("w")}
	d.Node, d.Boxes = boxNode, map[string]string{"own": "", "used": "a"}
	d.Workflow = events.Workflow{Name: name, TimeoutMs: pick[int64](w, 0, 0, 20_000)}
	for i := range 1 + w.IntN(3) {
		step := w.step(fmt.Sprint("s", i), name != childName)
		if w.oneIn(2) {
			step.Needs = []string{}
			for _, earlier := range d.Workflow.Steps {
				if w.oneIn(2) {
					step.Needs = append(step.Needs, earlier.ID)
				}
			}
		}
		d.Workflow.Steps = append(d.Workflow.Steps, step)
	}
	if w.oneIn(3) {
		d.Workflow.Finally = []events.Step{w.step("last", false)}
	}
	return d
}

func (w *world) step(id string, mayHaveChild bool) events.Step {
	task := events.Step{Task: &events.TaskStep{Name: taskName}, TimeoutMs: pick[int64](w, 0, 15_000)}
	step := pick(w,
		task, task,
		events.Step{Task: task.Task, Matrix: map[string]any{"n": []any{"x", "y", "z"}}, Parallel: 2},
		events.Step{SleepMs: 3000},
		events.Step{Wait: pick(w, &events.WaitStep{Signal: signalName}, &events.WaitStep{Event: eventType}), TimeoutMs: 60_000},
		events.Step{Run: "sealed", Box: pick(w, "own", "used"), Isolate: w.oneIn(4)},
		pick(w, events.Step{Snapshot: &events.SnapshotStep{}, Box: "own"}, events.Step{Hold: pick(w, "place", "place", "lift"), Box: "used"}),
	)
	if mayHaveChild && w.oneIn(8) {
		step = events.Step{Workflow: &events.ChildStep{Name: childName}}
	}
	step.ID, step.Optional, step.Retry = id, w.oneIn(6), pick(w, nil, nil, &events.Retry{Attempts: 2, BackoffMs: 500})
	if w.oneIn(10) {
		step.If = "false"
	}
	return step
}

func (w *world) useWorkflows() {
	run := recent(w, w.models.runs.started)
	if len(w.models.runs.live) == 0 && !w.oneIn(3) || w.oneIn(8) {
		w.ask(admin, workflow.Start{ID: w.newID("r"), Define: new(w.define("flow"))})
		return
	}
	w.ask(admin, pick[rules.Command](w,
		workflow.Signal{Run: run, Name: signalName}, workflow.Signal{Run: run, Name: signalName},
		workflow.Retry{Run: run}, workflow.Retry{Run: run},
		workflow.Cancel{Run: run, Force: w.oneIn(3)},
		box.Publish{Type: eventType, Data: []byte("{}")},
	))
}

// workOnTasks is an outside worker. Each of its results names its claim, so that the log shows whose counted.
func (w *world) workOnTasks() {
	poll := workflow.Poll{Names: []string{taskName}, Max: 1 + w.IntN(3), LeaseMs: 5000}
	w.tasks = slices.DeleteFunc(w.tasks, func(claim string) bool {
		result := protocol.TaskResult{Claim: claim, Output: []byte(strconv.Quote(claim))}
		switch {
		case w.odds == nil:
		case w.oneIn(3):
			if w.oneIn(2) {
				poll.Renew = append(poll.Renew, claim)
			}
			return false
		case w.oneIn(4):
			result = protocol.TaskResult{Claim: claim, Error: "no luck", Final: w.oneIn(4)}
		}
		poll.Results = append(poll.Results, result)
		return true
	})
	onAnswer(w, w.send(admin, poll), func(polled protocol.Polled) {
		for _, task := range polled.Tasks {
			w.tasks = append(w.tasks, task.Claim)
		}
	})
}
