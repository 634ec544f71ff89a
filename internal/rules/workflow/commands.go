package workflow

import (
	"maps"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

// maxUnseen bounds how many runs of others are passed over in search of an actor's own.
const maxUnseen = 10_000

// Reach finds the run that an actor means. One that they may not see is as if it had never been.
func Reach(v *state.View, actor, ref string) (found Run, _ error) {
	all := access.Of(v, actor).ReadsAll()
	if ref == "" {
		return found, protocol.Invalid("run", "`berth workflow ls --all` lists them", "is needed")
	} else if run, known := Runs.Get(v, ref); known && (all || run.Owner == actor) {
		return run, nil
	}
	unseen := 0
	for _, run := range Runs.Scan(v, ref, "") {
		if sees := all || run.Owner == actor; unseen == maxUnseen || sees && found.ID != "" {
			return Run{}, protocol.Invalid("run", "give more of the id, as `berth workflow ls --all` lists them", "must be the start of only one run's id")
		} else if sees {
			found = run
		} else {
			unseen++
		}
	}
	if found.ID == "" {
		return found, protocol.Errorf(protocol.CodeRunNotFound, "`berth workflow ls --all` lists them", "no run that you can see has the id %.70q", ref)
	}
	return found, nil
}

func checkOwner(v *state.View, owner string) *protocol.Error {
	live, _ := owned.Get(v, owner)
	switch role := access.Of(v, owner).Role; {
	case role != events.RoleAdmin && role != events.RoleMember:
		return protocol.Errorf(protocol.CodeForbidden, "an admin can give them one with `berth token create`", "%s has no token of a member", owner)
	case live >= maxLiveRuns:
		return protocol.Errorf(protocol.CodeLimitReached, "wait for some to end, or cancel them", "%s already has %d runs that have not ended, the most allowed", owner, maxLiveRuns)
	}
	return nil
}

// begin returns the event that starts a run.
func (d Definition) begin(v *state.View, id string, inputs map[string]any, started events.RunStarted) (rules.NewEvent, *protocol.Error) {
	if err := checkOwner(v, d.Owner); err != nil {
		return rules.NewEvent{}, err
	} else if started.Depth > maxDepth {
		return rules.NewEvent{}, protocol.Errorf(protocol.CodeLimitReached, "see whether workflows start each other without end", "%d runs have already led to one another, the most allowed", maxDepth+1)
	}
	declared, all := d.Workflow.Inputs, map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if _, known := declared[name]; !known {
			return rules.NewEvent{}, protocol.Invalid("inputs."+name, "leave it out, or add it to the workflow's inputs", "is no input of workflow %s", d.Workflow.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		if all[name] = inputs[name]; all[name] == nil {
			all[name] = declared[name].Default
		}
		if all[name] == nil {
			return rules.NewEvent{}, protocol.Invalid("inputs."+name, "give it with --input "+name+"=VALUE", "is needed by workflow %s", d.Workflow.Name)
		}
	}
	if started.Definition, started.Owner = d.ID, d.Owner; len(all) > 0 {
		var err error
		if started.Inputs, err = expr.Encode(all); err != nil {
			return rules.NewEvent{}, protocol.Invalid("inputs", "put large content in a box, and give its path", "cannot be stored: %v", err)
		}
	}
	return Run{ID: id}.event(&started), nil
}

// answerID keeps what a request key has stored small.
func answerID(id string) func(*state.View) any { return func(*state.View) any { return id } }

// Start begins a run of a definition, or else of a registered workflow. Its answer, like those below, is the run's id.
type Start struct {
	ID     string
	Define *Define
	Name   string
	Inputs map[string]any
}

// Decide implements rules.Command.
func (c Start) Decide(v *state.View, call rules.Call) (_ rules.Decision, err error) {
	var d Definition
	var newEvents []rules.NewEvent
	if c.Define != nil {
		d, newEvents, err = c.Define.decide(v, call.Actor)
	} else {
		d, err = findRegistered(v, call.Actor, c.Name)
	}
	if err != nil {
		return rules.Decision{}, err
	}
	started, refusal := d.begin(v, c.ID, c.Inputs, events.RunStarted{})
	if refusal != nil {
		return rules.Decision{}, refusal
	}
	return rules.Decision{Events: append(newEvents, started), Answer: answerID(c.ID)}, nil
}

// Signal keeps a signal for a run. Its data is as it will be stored.
type Signal protocol.SignalRequest

// Decide implements rules.Command.
func (c Signal) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	run, err := Reach(v, call.Actor, c.Run)
	if err != nil {
		return rules.Decision{}, err
	}
	d, _ := Definitions.Get(v, run.Definition)
	var known []string
	for i := range run.Steps {
		if wait := d.step(i).Wait; wait != nil && wait.Signal != "" {
			known = append(known, wait.Signal)
		}
	}
	switch {
	case run.Result != nil:
		return rules.Decision{}, run.ended()
	case !slices.Contains(known, c.Name):
		return rules.Decision{}, protocol.Invalid("name", "check its spelling against the workflow", "is none of the signals that the run's steps wait for, which are %q", known[:min(len(known), 16)])
	case run.Signals >= maxSignals:
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "send it again once the run has taken some", "%d signals already wait in run %s, the most allowed", maxSignals, run.ID)
	}
	if c.Data == nil {
		c.Data = []byte("{}")
	}
	return rules.Decision{Events: []rules.NewEvent{run.event(&events.RunSignalled{Name: c.Name, Data: c.Data})}, Answer: answerID(run.ID)}, nil
}

func (r Run) ended() error {
	return protocol.Errorf(protocol.CodeRunEnded, "`berth workflow show` says how", "run %s has ended, and is %s", r.ID, r.State())
}

// Cancel stops a run. One that has ended is a success.
type Cancel protocol.CancelRunRequest

// Essential implements rules.Essential.
func (Cancel) Essential() {}

// Decide implements rules.Command.
func (c Cancel) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	run, err := Reach(v, call.Actor, c.Run)
	decision := rules.Decision{Answer: answerID(run.ID)}
	if run.Result == nil && (run.Stop == nil || c.Force && !run.Stop.Force) {
		decision.Events = []rules.NewEvent{run.event(&events.RunStopRequested{Reason: events.ReasonRequested, Force: c.Force})}
	}
	return decision, err
}

// Retry has a run go on from the steps that did not succeed.
type Retry protocol.RunRequest

// Decide implements rules.Command.
func (c Retry) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	run, err := Reach(v, call.Actor, c.Run)
	if err != nil {
		return rules.Decision{}, err
	}
	d, _ := Definitions.Get(v, run.Definition)
	switch state := run.State(); {
	case state != events.RunFailed && state != events.RunCancelled:
		err = protocol.Invalid("run", "start another with `berth workflow run`", "names a run whose state is %s, and only one that has failed or was cancelled can be retried", state)
	case run.Parent != nil:
		err = protocol.Invalid("run", "retry its parent, "+run.Parent.Run, "names a child of another run")
	case retention.CheckKeys(v, d.Private) != nil:
		err = protocol.Errorf(protocol.CodeContentErased, "start another with `berth workflow run`", "the scripts of run %s have been erased", run.ID)
	case checkOwner(v, run.Owner) != nil:
		err = checkOwner(v, run.Owner)
	}
	return rules.Decision{Events: []rules.NewEvent{run.event(&events.RunRetried{})}, Answer: answerID(run.ID)}, err
}
