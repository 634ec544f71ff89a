package workflow

import (
	"cmp"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	usualItems, mostItems = 32, 1000
	pageSize, pageSteps   = 200, 2000
	// maxDescribedBytes is how much of outputs a description holds. Later ones are left out, but for a step by itself.
	maxDescribedBytes = 512 << 10
)

func (r Run) summary(d Definition) protocol.Run {
	described := protocol.Run{
		ID: r.ID, Workflow: d.Workflow.Name, Definition: r.Definition, Owner: r.Owner, State: r.State(), Position: r.Latest.Position,
		StartedAt: r.Started.Time, Trigger: r.Trigger, Steps: []protocol.RunStep{},
	}
	if r.Parent != nil {
		described.Parent = r.Parent.Run
	}
	if r.Result != nil {
		described.EndedAt, described.Error = r.Latest.Time, rules.ErrorOf(r.Result.Error)
	}
	return described
}

// List returns a page of the runs that an actor may see.
func List(v *state.View, actor string, r protocol.RunListRequest) protocol.RunPage {
	page, index, from := protocol.RunPage{Runs: []protocol.Run{}}, liveRuns, ""
	if r.All {
		index = allRuns
	}
	if r.Before > 0 {
		from = rules.NewestFirst(r.Before - 1)
	}
	all, looked, steps := access.Of(v, actor).ReadsAll(), 0, 0
	for key, id := range index.Scan(v, "", from) {
		if looked++; len(page.Runs) == pageSize || steps >= pageSteps || looked > maxUnseen {
			page.Next = ^state.KeyNumber(key) + 1
			break
		}
		if run, _ := Runs.Get(v, id); all || run.Owner == actor {
			d, _ := Definitions.Get(v, run.Definition)
			page.Runs, steps = append(page.Runs, run.outline(v, d)), steps+len(run.Steps)
		}
	}
	return page
}

// outline is a summary with how each step stands.
func (r Run) outline(v *state.View, d Definition) protocol.Run {
	described := r.summary(d)
	for i, progress := range r.Steps {
		p, _ := placeIn(v, r, d, events.StepRef{Step: d.step(i).ID})
		step := p.describe(v, progress.State == events.StepPending, new(0))
		described.Steps = append(described.Steps, protocol.RunStep{ID: step.ID, Kind: step.Kind, Finally: step.Finally, State: step.State, Attempts: step.Attempts})
	}
	return described
}

// Describe returns a run with all its steps, or with the one that is asked for.
func (r Run) Describe(v *state.View, asked protocol.RunQuery) (protocol.Run, error) {
	d, _ := Definitions.Get(v, r.Definition)
	described := r.summary(d)
	if asked.Step != "" && d.indexOf(asked.Step) < 0 {
		return described, protocol.Invalid("step", "`berth workflow show` lists them", "is no step of run %s", r.ID)
	}
	if len(d.Workflow.Inputs) > 0 {
		with, _ := givens.Get(v, r.ID)
		described.Inputs = with.Inputs
	}
	if r.Result != nil {
		described.Outputs = r.Result.Outputs
	}
	for _, held := range r.Boxes {
		if described.Boxes == nil {
			described.Boxes = map[string]string{}
		}
		described.Boxes[held.Name] = held.Box
	}
	for _, name := range r.Artifacts {
		artifact, _ := Artifacts.Get(v, r.ID+"/"+name)
		described.Artifacts = append(described.Artifacts, protocol.RunArtifact{Name: name, Tree: artifact.Tree, Mode: artifact.Mode, Size: artifact.Content.Size})
	}
	room := maxDescribedBytes
	for i, progress := range r.Steps {
		if id := d.step(i).ID; asked.Step == "" || asked.Step == id {
			p, _ := placeIn(v, r, d, events.StepRef{Step: id})
			step := p.describe(v, progress.State == events.StepPending, &room)
			step.Count, step.Succeeded, step.Failed = progress.Count, progress.Succeeded, progress.Failed
			step.Items = p.describeItems(v, asked, &room)
			described.Steps = append(described.Steps, step)
		}
	}
	return described, nil
}

func (p Place) describeItems(v *state.View, asked protocol.RunQuery, room *int) (items []protocol.RunStep) {
	progress, most := p.Run.Steps[p.index], usualItems
	if asked.Step != "" {
		most = mostItems
	}
	for item := max(asked.From, 1); item <= progress.Count && len(items) < most && *room > 0; item++ {
		one, _ := placeIn(v, p.Run, p.Definition, events.StepRef{Step: p.Ref.Step, Item: item})
		kept := one.Attempt.State == events.RunSucceeded && p.index < p.Definition.mainSteps()
		described := one.describe(v, item > progress.Passed && !kept, room)
		if values, err := one.item(v); err == nil {
			described.Matrix, _ = expr.Encode(values) // one that is too large is left out
		}
		described.Needs, *room = nil, *room-len(described.Matrix)-200
		items = append(items, described)
	}
	return items
}

func (p Place) describe(v *state.View, pending bool, room *int) protocol.RunStep {
	attempt := p.Attempt
	described := protocol.RunStep{ID: p.Ref.Step, Item: p.Ref.Item, Kind: KindOf(p.Step), Finally: p.index >= p.Definition.mainSteps(), Attempts: attempt.Number}
	for _, need := range p.Definition.Needs[p.index] {
		described.Needs = append(described.Needs, p.Definition.step(max(need, 0)).ID)
	}
	if pending {
		if described.State = events.StepPending; p.Run.Result != nil || p.Run.Steps[p.index].State.Ended() {
			described.State = events.StepSkipped
		}
		return described
	}
	held, _ := p.Run.Box(cmp.Or(p.Step.Fork, p.Step.Box))
	described.State, described.StartedAt, described.EndedAt, described.Until = attempt.State, attempt.StartedAt, attempt.EndedAt, attempt.Until
	described.Box, described.Exec, described.Child = cmp.Or(attempt.Launched.Fork, held.Box), attempt.Launched.Exec, attempt.Launched.Child
	if described.Error, *room = rules.ErrorOf(attempt.Error), *room-len(attempt.Outputs); *room >= 0 {
		described.Outputs = attempt.Outputs
	}
	if !attempt.State.Ended() && !p.isGroup() {
		described.WaitsFor = p.waitsFor(v)
	}
	return described
}

func (p Place) waitsFor(v *state.View) string {
	switch kind := KindOf(p.Step); {
	case p.Attempt.Backoff:
		return "its next attempt"
	case kind == kindSleep:
		return "the end of its " + rules.Millis(p.Step.SleepMs).Round(time.Millisecond).String()
	case kind == kindWait && p.Step.Wait.Signal != "":
		return "signal " + p.Step.Wait.Signal
	case kind == kindWait:
		return "event " + p.Step.Wait.Event
	case p.Attempt.Queued != 0:
		return "a worker for " + p.Step.Task.Name
	case p.Attempt.Launched.Exec != "":
		exec, _ := box.Execs.Get(v, p.Attempt.Launched.Exec)
		if in, _ := box.Boxes.Get(v, exec.Box); in.State == protocol.BoxPaused && exec.Boot != "" {
			return "`berth resume " + in.ID + "`, since its box is paused"
		}
	}
	if action, _ := rules.Actions.Get(v, rules.ActionKey(p.Attempt.Position)); action.LastError != nil && action.Worker == "" {
		return "another try, since " + action.LastError.Message
	}
	return ""
}
