package workflowfile

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/yamldoc"
)

// workflowOf takes a tree that the grammar has checked, in which what was wrong is absent.
func workflowOf(n *yamldoc.Node) events.Workflow {
	w := events.Workflow{
		Name: n.Get("name").String(), TimeoutMs: int64(n.Get("timeout").Number()),
		Steps: stepsOf(n.Get("steps")), Finally: stepsOf(n.Get("finally")), Outputs: mapOf(n.Get("outputs"), valueOf),
		Inputs: mapOf(n.Get("inputs"), func(input *yamldoc.Node) events.Input {
			return events.Input{Default: valueOf(input.Get("default")), Description: input.Get("description").String()}
		}),
	}
	if on := n.Get("on"); on != nil {
		w.On = &events.Triggers{Event: on.Get("event").String(), If: on.Get("if").String(), Cron: on.Get("cron").String(), Timezone: on.Get("timezone").String()}
	}
	return w
}

func valueOf(n *yamldoc.Node) any {
	value, _ := expr.Decode(n.AppendJSON(nil)) // it fails only for a number that checkNumbers has refused
	return value
}

func mapOf[V any](n *yamldoc.Node, convert func(*yamldoc.Node) V) map[string]V {
	if len(n.Pairs()) == 0 {
		return nil
	}
	values := map[string]V{}
	for _, e := range n.Pairs() {
		values[e.Key] = convert(e.Value)
	}
	return values
}

func stepsOf(list *yamldoc.Node) (steps []events.Step) {
	for _, n := range list.List() {
		steps = append(steps, stepOf(n))
	}
	return steps
}

func stepOf(n *yamldoc.Node) events.Step {
	text := func(keys ...string) string { return n.Get(keys...).String() }
	whole := func(keys ...string) int64 { return int64(n.Get(keys...).Number()) }
	has := func(key string) bool { return n.Get(key) != nil }
	s := events.Step{
		ID: text("id"), If: text("if"), Matrix: mapOf(n.Get("matrix"), valueOf), Parallel: int(whole("parallel")),
		TimeoutMs: max(whole("timeout"), whole("wait", "timeout")), Optional: n.Get("optional").IsTrue(), Box: text("box"),
		Run: text("run"), Env: mapOf(n.Get("env"), (*yamldoc.Node).String), Cwd: text("cwd"), Isolate: n.Get("isolate").IsTrue(),
		Outputs: mapOf(n.Get("outputs"), valueOf), Fork: text("fork"), SleepMs: whole("sleep"), Hold: text("hold"),
	}
	if needs := n.Get("needs"); needs != nil && needs.Kind == yamldoc.KindText {
		s.Needs = []string{needs.Text}
	} else if needs != nil {
		s.Needs = append([]string{}, needs.Strings()...)
	}
	if has("retry") {
		s.Retry = &events.Retry{Attempts: int(whole("retry", "attempts")), BackoffMs: whole("retry", "backoff")}
	}
	if has("copy") {
		s.Copy = &events.CopyStep{From: text("copy", "from"), To: text("copy", "to")}
	}
	if has("snapshot") {
		s.Snapshot = &events.SnapshotStep{Name: text("snapshot", "name")}
	}
	if has("wait") {
		s.Wait = &events.WaitStep{Signal: text("wait", "signal"), Event: text("wait", "event"), If: text("wait", "if")}
	}
	if has("device") {
		s.Device = &events.DeviceStep{
			Device: text("device", "device"), Command: text("device", "command"), Port: int(whole("device", "port")),
			Mode: events.PairingMode(text("device", "mode")), LocalDir: text("device", "localDir"),
		}
	}
	if has("publish") {
		s.Publish = &events.PublishStep{Type: text("publish", "type"), Data: valueOf(n.Get("publish", "data"))}
	}
	if has("workflow") {
		s.Workflow = &events.ChildStep{Name: text("workflow", "name"), Inputs: mapOf(n.Get("workflow", "inputs"), valueOf)}
	}
	if has("task") {
		s.Task = &events.TaskStep{Name: text("task", "name"), Input: valueOf(n.Get("task", "input"))}
	}
	return s
}
