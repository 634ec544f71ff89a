package workflow

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// ActionStep is the kind of action of each step that reaches a box or a device. Its result is a *events.StepFinished.
const ActionStep = "step"

// maxActionFailures gives a box about eight minutes to find room.
const maxActionFailures = 25

// Job names one attempt.
type Job struct {
	At       events.ParentRun
	Position uint64
}

// Find returns the attempt's place, if it is still under way.
func (j Job) Find(v *state.View) (Place, error) {
	p, known := Find(v, j.At)
	if !known || p.Attempt.Position != j.Position || p.Attempt.State != events.RunRunning {
		return p, protocol.Errorf(protocol.CodeRunEnded, "none is needed", "the step has been ended")
	}
	return p, nil
}

func jobOf(action rules.Action) Job { return Job{parseKey(action.Fence), action.ID} }

// Brief implements rules.Set.
func (Rules) Brief(_ *state.View, action rules.Action) any { return jobOf(action) }

// Settle implements rules.Set.
func (Rules) Settle(v *state.View, action rules.Action, outcome rules.Outcome) []rules.NewEvent {
	p, err := jobOf(action).Find(v)
	ending, _ := outcome.Result.(*events.StepFinished)
	switch {
	case err != nil:
		return nil
	case outcome.Err != nil && outcome.Err.Code == protocol.CodeExpressionFailed:
		return []rules.NewEvent{p.failForGood(outcome.Err)}
	case outcome.Err != nil:
		return []rules.NewEvent{p.fail(outcome.Err)}
	case ending.Artifact != nil && len(rules.Without(p.Run.Artifacts, ending.Artifact.Name)) >= maxArtifacts:
		return []rules.NewEvent{p.failForGood(protocol.Errorf(protocol.CodeLimitReached, "keep a folder as one", "a run may have %d artifacts", maxArtifacts))}
	}
	return []rules.NewEvent{p.finish(*ending)}
}

// Superseded implements rules.Set. All that an attempt starts is in the log, and has been ended with it.
func (Rules) Superseded(*state.View, rules.Action) []rules.NewEvent { return nil }

// Disown returns the events that end the attempts which a backup caught at work on the original's boxes.
func Disown(v *state.View) (newEvents []rules.NewEvent) {
	for _, action := range rules.Actions.Scan(v, "", "") {
		if p, err := jobOf(action).Find(v); action.Set == Name && err == nil {
			newEvents = append(newEvents, p.failForGood(protocol.Errorf(protocol.CodeBoxNotAdopted,
				"if the original is gone for good, adopt the run's boxes and retry it", "it was under way when the backup was taken")))
		}
	}
	return newEvents
}

// Launch gives a command for an attempt, and records in the same commit what that sets going. A second does nothing.
type Launch struct {
	Job
	Command rules.Command
	// Record has at most one thing.
	Record events.StepLaunched
}

// Decide implements rules.Command. It has no answer, since the rows have what counts.
func (c Launch) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	p, err := c.Find(v)
	has, r := p.Attempt.Launched, c.Record
	if err != nil || r.Exec != "" && has.Exec != "" || r.Fork != "" && has.Fork != "" || r.Snapshot != "" && has.Snapshot != "" {
		return rules.Decision{}, err
	}
	inner, err := c.Command.Decide(v, call)
	if r.Fork != "" {
		inner.Events = append(inner.Events, p.Run.attach(r.Fork, false))
	}
	if r != (events.StepLaunched{}) {
		r.StepRef = p.Ref
		inner.Events = append(inner.Events, p.Run.event(&r))
	}
	return rules.Decision{Events: inner.Events}, err
}

func (r Run) attach(id string, used bool) rules.NewEvent {
	return rules.NewEvent{Subject: box.Subject(id), Box: id, Payload: &events.BoxAttached{Holder: r.Holder(), Run: r.ID, Joined: used, Extends: !used}}
}

// AddBox gives a command that makes or joins a box, and has the run hold that. It does nothing if another step has been quicker.
type AddBox struct {
	Job
	events.RunBoxAdded
	Command rules.Command
}

// Decide implements rules.Command.
func (c AddBox) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	p, err := c.Find(v)
	if _, held := p.Run.Box(c.Name); err != nil || held {
		return rules.Decision{}, err
	}
	inner, err := c.Command.Decide(v, call)
	newEvents := slices.DeleteFunc(inner.Events, func(newEvent rules.NewEvent) bool {
		_, leased := newEvent.Payload.(*events.BoxAttached)
		return leased
	})
	return rules.Decision{Events: append(newEvents, p.Run.attach(c.Box, c.Used), p.Run.event(&c.RunBoxAdded))}, err
}
