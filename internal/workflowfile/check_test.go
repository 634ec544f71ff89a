package workflowfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// These are the mistakes that the grammar keeps a file from making, and that a definition from a program can.
func TestDefinitionsAreHeldToTheLimits(t *testing.T) {
	var deep any = 1
	for range maxNesting + 1 {
		deep = []any{deep}
	}
	many := func(w *protocol.Workflow, count int) {
		for i := len(w.Steps); i < count; i++ {
			w.Steps = append(w.Steps, events.Step{ID: fmt.Sprint("s", i), SleepMs: 1})
		}
	}
	for cause, change := range map[string]func(w *protocol.Workflow, s *events.Step){
		"name: is missing":             func(w *protocol.Workflow, _ *events.Step) { w.Name = "" },
		`not "a\x1b"`:                  func(_ *protocol.Workflow, s *events.Step) { s.ID = "a\x1b" },
		"timeoutMs: must be from 1 ms": func(w *protocol.Workflow, _ *events.Step) { w.TimeoutMs = -1 },
		"attempts: must be from 1":     func(_ *protocol.Workflow, s *events.Step) { s.Retry = new(events.Retry) },
		"parallel: must be from 1":     func(_ *protocol.Workflow, s *events.Step) { s.Parallel = maxParallel + 1 },
		"must be place or lift":        func(_ *protocol.Workflow, s *events.Step) { s.Run, s.Hold = "", "drop" },
		"holds a NUL":                  func(_ *protocol.Workflow, s *events.Step) { s.Run = "a\x00" },
		"boot.holder: cannot be set":   func(w *protocol.Workflow, _ *events.Step) { w.Boxes["ci"].Boot.Holder = "me" },
		"one of: boot, use":            func(w *protocol.Workflow, _ *events.Step) { w.Boxes["ci"] = protocol.WorkflowBox{} },
		"cannot be called artifact":    func(_ *protocol.Workflow, s *events.Step) { s.Run, s.Fork = "", "artifact" },
		"the limit is 256":             func(w *protocol.Workflow, _ *events.Step) { many(w, maxSteps+1) },
		"nests deeper":                 func(w *protocol.Workflow, _ *events.Step) { w.Outputs = map[string]any{"a": deep} },
		"limit of 1 MiB":               func(_ *protocol.Workflow, s *events.Step) { s.Run = strings.Repeat("x", maxBytes) },
		"limit is 48 KiB": func(w *protocol.Workflow, _ *events.Step) {
			w.Outputs = map[string]any{"a": strings.Repeat("x", maxOutlineBytes)}
		},
		"4096 expressions": func(_ *protocol.Workflow, s *events.Step) { s.Cwd = strings.Repeat("${{1}}", maxExpressions+1) },
		"100000 combinations": func(_ *protocol.Workflow, s *events.Step) {
			s.Matrix = map[string]any{"a": slices.Repeat([]any{1}, 400), "b": slices.Repeat([]any{1}, 251)}
		},
		"17 with the forks": func(w *protocol.Workflow, _ *events.Step) {
			for i := range maxBoxes {
				w.Steps = append(w.Steps, events.Step{ID: fmt.Sprint("s", i), Box: "ci", Fork: fmt.Sprint("f", i)})
			}
		},
		"needs a default": func(w *protocol.Workflow, _ *events.Step) {
			w.On, w.Inputs = &events.Triggers{Cron: "@daily"}, map[string]events.Input{"ref": {}}
		},
		"": func(w *protocol.Workflow, s *events.Step) {
			s.Run = strings.Repeat("x", maxBytes/2)
			many(w, maxSteps)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			w := protocol.Workflow{Boxes: map[string]protocol.WorkflowBox{"ci": {Boot: new(protocol.BootRequest)}}}
			w.Name, w.Steps = "flow", []events.Step{{ID: "a", Box: "ci", Run: "make"}}
			change(&w, &w.Steps[0])
			wantProblems(t, Check(w), slices.DeleteFunc([]string{cause}, func(cause string) bool { return cause == "" })...)
		})
	}
}

func TestOnlyTypesThatCanBePublishedPass(t *testing.T) {
	longest := strings.Repeat("a", maxEventType)
	for name, passes := range map[string]bool{"ci:done": true, "1.a-_": true, longest: true, longest + "a": false, "-a": false, "_a": false, ":a": false} {
		for _, w := range []events.Workflow{
			{Name: "triggered", Steps: []events.Step{{ID: "s", SleepMs: 1}}, On: &events.Triggers{Event: name}},
			{Name: "waits", Steps: []events.Step{{ID: "s", Wait: &events.WaitStep{Event: name}}}},
			{Name: "publishes", Steps: []events.Step{{ID: "s", Publish: &events.PublishStep{Type: name}}}},
		} {
			if problems := Check(protocol.Workflow{Workflow: w}); (len(problems) == 0) != passes {
				t.Errorf("workflow %s with %q has the problems %v", w.Name, name, problems)
			}
		}
	}
}
