// Package workflow decides how runs go on.
//
// A run is rows, and no code that is replayed: after each of its events, advance starts whatever has become ready. So a run
// that waits costs a row and perhaps a timer, and a step costs the same however many came before it.
//
// No step ends in the reaction that starts it, and what another run or an outside event sets going waits for a timer that is
// due at once. That bounds the depth and the size of each commit.
package workflow

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "workflow"

	runPrefix        = "run/"
	definitionPrefix = "workflow/"
)

// The limits, which docs/workflows.md states.
const (
	maxLiveRuns   = 250_000 // of one owner
	maxRegistered = 256     // of one owner
	maxDepth      = 8
	maxActive     = 256 // attempts of one run
	usualParallel = 8
	maxItems      = 100_000
	maxSignals    = 64 // that wait in one run
	maxArtifacts  = 64
	// Those of one type of event, all of which one commit may have to answer.
	maxWaiters, maxOwnWaiters = 512, 256
	maxTriggers               = 64
)

// Rules is the rules.Set of workflows.
type Rules struct{}

// Run is one execution of a workflow, kept after it has ended.
type Run struct {
	ID         string            `json:"id"`
	Owner      string            `json:"owner"`
	Definition string            `json:"definition"`
	Started    rules.EventRef    `json:"started"`
	Latest     rules.EventRef    `json:"latest"`
	Trigger    string            `json:"trigger,omitzero"`
	Parent     *events.ParentRun `json:"parent,omitzero"`
	Depth      int               `json:"depth,omitzero"`
	Round      int               `json:"round,omitzero"` // how often it has been retried

	Steps     []Progress       `json:"steps"` // in the order of the definition's
	Active    []events.StepRef `json:"active,omitempty"`
	Working   int              `json:"working,omitzero"` // of those, the ones that do more than wait
	Boxes     []Held           `json:"boxes,omitempty"`
	Signals   int              `json:"signals,omitzero"`
	Artifacts []string         `json:"artifacts,omitempty"`

	Stop *events.RunStopRequested `json:"stop,omitzero"`
	// Stopped is why its steps were stopped, unless they had ended by themselves.
	Stopped events.Reason       `json:"stopped,omitzero"`
	Result  *events.RunFinished `json:"result,omitzero"`
}

// Progress is how a step stands. The numbers are of its matrix.
type Progress struct {
	State     events.RunState `json:"s"`
	Count     int             `json:"n,omitzero"`
	Passed    int             `json:"p,omitzero"` // the last item that has been started
	Active    int             `json:"a,omitzero"`
	Succeeded int             `json:"ok,omitzero"`
	Failed    int             `json:"f,omitzero"`
}

// Held is a box of a run's. It is held only in that round.
type Held struct {
	events.RunBoxAdded
	Round int `json:"round,omitzero"`
}

// Attempt is the latest at a step or an item. For a step with a matrix it stands for them all.
type Attempt struct {
	State     events.RunState `json:"state"`
	Number    int             `json:"number,omitzero"`
	Round     int             `json:"round,omitzero"`
	Before    int             `json:"before,omitzero"` // the attempts of earlier rounds
	Position  uint64          `json:"position"`        // of its start, and so the id of its action
	StartedAt time.Time       `json:"startedAt,omitzero"`
	EndedAt   time.Time       `json:"endedAt,omitzero"`
	Until     time.Time       `json:"until,omitzero"`
	Backoff   bool            `json:"backoff,omitzero"` // it has failed, and the next is due then

	Launched events.StepLaunched `json:"launched,omitzero"`
	Queued   uint64              `json:"queued,omitzero"` // a task's place in its queue
	Claim    uint64              `json:"claim,omitzero"`
	Losses   int                 `json:"losses,omitzero"`

	Outputs json.RawMessage `json:"outputs,omitzero"`
	Error   *events.Failure `json:"error,omitzero"`
}

// given is what a run was started with. It is apart from the Run, which is stored again at each step.
type given struct {
	Inputs json.RawMessage `json:"inputs,omitzero"`
	Event  json.RawMessage `json:"event,omitzero"`
}

var (
	// Runs holds them by id.
	Runs = state.NewTable[Run]("run")
	// Artifacts holds them by the run's id, a slash and their name.
	Artifacts = state.NewIndex[events.Artifact]("run-artifact")

	givens   = state.NewTable[given]("run-given")
	attempts = state.NewTable[Attempt]("run-attempt")
	signals  = state.NewTable[[]json.RawMessage]("run-signal") // by run and name, oldest first
	allRuns  = state.NewIndex[string]("run-all")               // newest first
	liveRuns = state.NewIndex[string]("run-live")
	owned    = state.NewTable[int]("run-owned") // how many live ones each owner has
)

// Subject returns the subject of a run's events.
func Subject(id string) string { return runPrefix + id }

func (r Run) event(payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: Subject(r.ID), Payload: payload}
}

// Holder is the name under which a run holds boxes and syncs.
func (r Run) Holder() string { return "run-" + r.ID }

// Box returns the run's box with a name, and whether it holds that now.
func (r Run) Box(name string) (_ Held, held bool) {
	if i := slices.IndexFunc(r.Boxes, func(b Held) bool { return b.Name == name }); i >= 0 {
		return r.Boxes[i], r.Boxes[i].Round == r.Round
	}
	return Held{}, false
}

// State returns the run's as callers see it.
func (r Run) State() events.RunState {
	switch {
	case r.Result != nil:
		return r.Result.State
	case len(r.Active) > 0 && r.Working == 0:
		return events.RunWaiting
	}
	return events.RunRunning
}

func keyOf(run string, ref events.StepRef) string {
	return run + "/" + ref.Step + "/" + strconv.Itoa(ref.Item)
}

func parseKey(key string) (at events.ParentRun) {
	run, rest, _ := strings.Cut(key, "/")
	step, item, _ := strings.Cut(rest, "/")
	at.Run, at.Step = run, step
	at.Item, _ = strconv.Atoi(item)
	return at
}

// Place is an attempt with all around it.
type Place struct {
	Run        Run
	Definition Definition
	Ref        events.StepRef
	Step       *events.Step
	Attempt    Attempt

	index int
}

// Find returns false for a step that the rows do not have.
func Find(v *state.View, at events.ParentRun) (Place, bool) {
	run, known := Runs.Get(v, at.Run)
	if !known {
		return Place{}, false
	}
	definition, _ := Definitions.Get(v, run.Definition)
	return placeIn(v, run, definition, at.StepRef)
}

func placeIn(v *state.View, run Run, definition Definition, ref events.StepRef) (Place, bool) {
	p := Place{Run: run, Definition: definition, Ref: ref, index: definition.indexOf(ref.Step)}
	if p.index < 0 || p.index >= len(run.Steps) {
		return p, false
	}
	p.Step = definition.step(p.index)
	// Looking for a row that cannot be there yet would search every level of the store.
	if progress := run.Steps[p.index]; run.Round > 0 || progress.State != events.StepPending && ref.Item <= progress.Passed {
		p.Attempt, _ = attempts.Get(v, p.key())
	}
	return p, true
}

func (p Place) key() string { return keyOf(p.Run.ID, p.Ref) }

// At names the place.
func (p Place) At() events.ParentRun { return events.ParentRun{Run: p.Run.ID, StepRef: p.Ref} }

// isGroup reports whether the place is a matrix as a whole.
func (p Place) isGroup() bool { return len(p.Step.Matrix) > 0 && p.Ref.Item == 0 }

// The kinds of step.
const (
	KindRun      = "run"
	KindCopy     = "copy"
	KindSnapshot = "snapshot"
	KindFork     = "fork"
	KindHold     = "hold"
	KindDevice   = "device"
	KindPublish  = "publish"

	kindSleep = "sleep"
	kindWait  = "wait"
	kindChild = "workflow"
	kindTask  = "task"
)

// KindOf returns what a step does.
func KindOf(step *events.Step) string {
	switch {
	case step.Task != nil:
		return kindTask
	case step.Run != "":
		return KindRun
	case step.Wait != nil:
		return kindWait
	case step.Copy != nil:
		return KindCopy
	case step.Snapshot != nil:
		return KindSnapshot
	case step.Fork != "":
		return KindFork
	case step.Hold != "":
		return KindHold
	case step.Device != nil:
		return KindDevice
	case step.Publish != nil:
		return KindPublish
	case step.Workflow != nil:
		return kindChild
	}
	return kindSleep
}
