package workflow

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	triggerEvent, triggerCron = "event", "cron"
	// SourcePrefix and a run's id are the source of the events that it publishes.
	SourcePrefix = "/berth/runs/"
)

// heard is an event as expressions see it.
type heard struct {
	Type     string          `json:"type"`
	Position uint64          `json:"position"`
	Time     time.Time       `json:"time"`
	Actor    string          `json:"actor"`
	Box      string          `json:"box"`
	Subject  string          `json:"subject"`
	Data     json.RawMessage `json:"data"`
}

type waiter struct {
	events.ParentRun
	Owner string `json:"owner"`
}

// Each is by the type of event.
var (
	waiters  = state.NewWorkingSet[[]waiter]("run-waiter")
	triggers = state.NewWorkingSet[[]string]("workflow-trigger")
	// lately has those of the latest commit with any, so that the events which answer them need not repeat their data.
	lately = state.NewTable[[]heard]("run-heard")
)

func (p Place) waiter() waiter { return waiter{p.At(), p.Run.Owner} }

func (p Place) checkRoomToWait(v *state.View, begun int) *protocol.Error {
	all, _ := waiters.Get(v, p.Step.Wait.Event)
	own := begun
	for _, other := range all {
		if other.Owner == p.Run.Owner {
			own++
		}
	}
	if len(all)+begun < maxWaiters && own < maxOwnWaiters {
		return nil
	}
	return protocol.Errorf(protocol.CodeLimitReached, "wait for a signal, of which there may be any number",
		"%d steps of one owner, and %d in all, can wait for events of the type %s", maxOwnWaiters, maxWaiters, p.Step.Wait.Event)
}

func heardOf(fact rules.Fact) heard {
	return heard{fact.Type, fact.Position, fact.Time, fact.Actor, fact.Box, fact.Subject, slices.Clone(fact.Data)}
}

func overhear(tx *state.Tx, fact rules.Fact) {
	_, awaited := waiters.Get(&tx.View, fact.Type)
	if _, starts := triggers.Get(&tx.View, fact.Type); !awaited && !starts {
		return
	}
	all, _ := lately.Get(&tx.View, fact.Type)
	lately.Put(tx, fact.Type, append(slices.DeleteFunc(slices.Clone(all), func(h heard) bool { return !h.Time.Equal(fact.Time) }), heardOf(fact)))
}

func heardAt(v *state.View, eventType string, position uint64) json.RawMessage {
	all, _ := lately.Get(v, eventType)
	if i := slices.IndexFunc(all, func(h heard) bool { return h.Position == position }); i >= 0 {
		encoded, _ := json.Marshal(all[i]) // its data is that of a stored event
		return encoded
	}
	return nil
}

// answerEvent ends the waits and starts the runs of those who may see an event.
func answerEvent(v *state.View, fact rules.Fact) (newEvents []rules.NewEvent) {
	waiting, _ := waiters.Get(v, fact.Type)
	listening, _ := triggers.Get(v, fact.Type)
	if len(waiting)+len(listening) == 0 {
		return nil
	}
	decoded, undecoded := expr.Decode(heardAt(v, fact.Type, fact.Position))
	event := func() (any, error) { return decoded, undecoded }
	for _, one := range waiting {
		place, known := Find(v, one.ParentRun)
		if !known || place.Attempt.Position > fact.Position || !box.ReaderFor(v, one.Owner).Sees(fact.Event) {
			continue
		}
		// An event of another shape than the condition expects is not the one.
		if matches, _ := expr.Holds(place.Step.Wait.If, With(place.Scope(v), "event", event)); matches {
			newEvents = append(newEvents, place.finish(events.StepFinished{State: events.RunSucceeded, Heard: true}))
		}
	}
	for _, id := range listening {
		d, _ := Definitions.Get(v, id)
		if !box.ReaderFor(v, d.Owner).Sees(fact.Event) {
			continue
		}
		if matches, err := expr.Holds(d.triggers().If, func(string, []string) (any, error) { return event() }); err != nil {
			newEvents = append(newEvents, d.event(&events.WorkflowSkipped{Error: *rules.FailureOf(BadExpression(err))}))
		} else if matches {
			newEvents = append(newEvents, d.fire(v, fact.Position, events.RunStarted{Trigger: triggerEvent, Depth: depthAfter(v, fact)}))
		}
	}
	return newEvents
}

// depthAfter counts the runs that have led to an event, so that workflows which start each other come to an end.
func depthAfter(v *state.View, fact rules.Fact) int {
	if fact.Origin != nil {
		if run, known := Runs.Get(v, strings.TrimPrefix(fact.Origin.Source, SourcePrefix)); known {
			return run.Depth + 1
		}
	}
	return 0
}

// fire starts the run of a trigger, or says why not. The cause tells it from the definition's other runs.
func (d Definition) fire(v *state.View, cause uint64, started events.RunStarted) rules.NewEvent {
	newEvent, err := d.begin(v, deriveID(v, d.ID, cause), nil, started)
	if err != nil {
		return d.event(&events.WorkflowSkipped{Error: *rules.FailureOf(err)})
	}
	return newEvent
}
