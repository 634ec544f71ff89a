// Package box decides the life of boxes, of the work in them and of what is kept of them, and keeps their ledger.
//
// Commands record what people want: a holder, a command to run, a removal. After every event, next compares that with
// where the box stands and asks for at most one lifecycle action at a time, which keeps those in order. Commands run side
// by side whenever the box is ready, and a removal supersedes everything.
package box

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Name is the name of this package's rules.Set.
const Name = "box"

// Rules is the rules.Set of boxes.
type Rules struct{}

// Box is one row of the ledger.
type Box struct {
	ID string `json:"id"`
	// Spec is the request that made the box, with the provider, shape, name and end of life that it has now.
	Spec        events.BoxBootRequested `json:"spec"`
	Incarnation string                  `json:"incarnation"`
	Owner       string                  `json:"owner"`
	Shares      []events.Grant          `json:"shares,omitempty"`
	Created     rules.EventRef          `json:"created"`
	TTLMs       int64                   `json:"ttlMs,omitzero"` // its first lifetime, or 0 for none
	Life        int                     `json:"life,omitzero"`  // new with each undelete and move
	// Undeleted is the position at which it was last brought back.
	Undeleted uint64 `json:"undeleted,omitzero"`
	// LastLife is the latest that a move has used, even in vain.
	LastLife int   `json:"lastLife,omitzero"`
	Move     *Move `json:"move,omitzero"`
	Swap     *Swap `json:"swap,omitzero"`
	// Disowned is set while a live box is another incarnation's, and Adopted is the position at which that last ended.
	Disowned bool   `json:"disowned,omitzero"`
	Adopted  uint64 `json:"adopted,omitzero"`
	// Reborn says that it was undeleted in another incarnation than the one that created it.
	Reborn bool `json:"reborn,omitzero"`

	State protocol.BoxState `json:"state"`
	// Changed is the position at which State, Boot or Step last changed. A probe that began before it is out of date.
	Changed uint64                `json:"changed"`
	Boot    string                `json:"boot,omitzero"`
	Address *events.EgressAddress `json:"address,omitzero"`
	Notes   []string              `json:"notes,omitempty"`
	Error   *events.Failure       `json:"error,omitzero"`
	// Step is the lifecycle action that is under way, or 0.
	Step uint64 `json:"step,omitzero"`
	// Cause is why the box was last paused, put to sleep or removed.
	Cause *Cause `json:"cause,omitzero"`
	// Due is when its deadline is, with the event that said so.
	Due rules.EventRef `json:"due,omitzero"`
	// Active is the latest boot, waking, or start or end of work.
	Active rules.EventRef `json:"active,omitzero"`

	Attachments []Attachment `json:"attachments,omitempty"`
	Execs       []string     `json:"execs,omitempty"`
	Transfers   []string     `json:"transfers,omitempty"`
	Snapshots   []string     `json:"snapshots,omitempty"` // that are being taken
	// Resting has those of Execs that are shells in terminals with no viewer, and so are no work.
	Resting []string `json:"resting,omitempty"`

	// Want is set until the box is so, or has failed to be.
	Want events.Power `json:"want,omitzero"`
	// Closing is what happens once no command runs, after the last attachment has ended.
	Closing events.Teardown `json:"closing,omitzero"`
	// Asked is the latest wish or closing.
	Asked     *Cause      `json:"asked,omitzero"`
	NextShape *SavedShape `json:"nextShape,omitzero"`
	// WantShape is the shape that it is to get as soon as can be, and Growing the one that the step under way gives it.
	WantShape *events.Shape `json:"wantShape,omitzero"`
	Growing   *events.Shape `json:"growing,omitzero"`

	// Read is the position at which the workspace was last read, if it stood still then. Applied says that what was
	// read has been applied, and that nothing has run since.
	Read    uint64 `json:"read,omitzero"`
	Applied bool   `json:"applied,omitzero"`

	Purge        bool           `json:"purge,omitzero"`
	EndReason    events.Reason  `json:"endReason,omitzero"`
	Ended        rules.EventRef `json:"ended,omitzero"`
	RestorePoint string         `json:"restorePoint,omitzero"` // the latest, which may have been dropped
}

// Cause points at the event that set something going.
type Cause struct {
	rules.EventRef
	Actor  string        `json:"actor"`
	Reason events.Reason `json:"reason,omitzero"`
	Holder string        `json:"holder,omitzero"` // of a closing: the last one
	Lapsed bool          `json:"lapsed,omitzero"` // and that its lease ran out
}

// SavedShape is the shape that a box gets when its processes next start.
type SavedShape struct {
	events.Shape
	Position uint64 `json:"position"`
}

// Attachment is a holder's claim on a box.
type Attachment struct {
	protocol.Attachment
	Joined   bool   `json:"joined,omitzero"`
	Extends  bool   `json:"extends,omitzero"`
	Position uint64 `json:"position"`
	// Terminal is the command, if any, for as long as which it lasts without a lease.
	Terminal string `json:"terminal,omitzero"`
}

// Exec is one command, kept after it has finished.
type Exec struct {
	ID        string               `json:"id"`
	Box       string               `json:"box"`
	Actor     string               `json:"actor"`
	Requested rules.EventRef       `json:"requested"` // its position is also the id of the action that runs it
	Request   events.ExecRequested `json:"request"`
	// Boot is the run of the box's processes that the command was given to. It is empty while the command waits.
	Boot         string                      `json:"boot,omitempty"`
	Cancel       *events.ExecCancelRequested `json:"cancel,omitempty"`
	CancelAction uint64                      `json:"cancelAction,omitzero"`
	Result       *events.ExecFinished        `json:"result,omitempty"`
	// Connections are those to its terminal, and Viewed says that there has been a viewer among them.
	Connections []Connection `json:"connections,omitempty"`
	Viewed      bool         `json:"viewed,omitzero"`
}

// The ledger's tables.
var (
	Boxes = state.NewTable[Box]("box")
	Execs = state.NewTable[Exec]("exec")
	// All has the id of every box, and Live of those that have not ended, by the position of their first event.
	All  = state.NewIndex[string]("box-all")
	Live = state.NewWorkingSet[string]("box-live")

	names     = state.NewTable[string]("box-name")      // the latest box to bear each
	transfers = state.NewWorkingSet[string]("transfer") // the box of each that is under way
)

// Subject returns the subject of a box's own events.
func Subject(id string) string { return "box/" + id }

// ExecSubject returns the subject of an exec's events.
func ExecSubject(id string) string { return "exec/" + id }

func transferSubject(id string) string { return "transfer/" + id }

// Leaving reports whether the box has ended or is on its way to.
func (b Box) Leaving() bool { return b.State == protocol.BoxRemoving || b.State.Ended() }

// Ready reports whether the box takes commands now.
func (b Box) Ready() bool { return b.State == protocol.BoxRunning && b.Step == 0 }

// Busy reports whether a command, a transfer or a snapshot is under way or waits. A resting shell is none.
func (b Box) Busy() bool { return len(b.Execs)-len(b.Resting)+len(b.Transfers)+len(b.Snapshots) > 0 }

// Shape returns the box's limits.
func (b Box) Shape() events.Shape { return events.Shape{CPUs: b.Spec.CPUs, MemoryMB: b.Spec.MemoryMB} }

// StepAction returns the lifecycle action that is under way, if any.
func (b Box) StepAction(v *state.View) rules.Action {
	if b.Step == 0 {
		return rules.Action{}
	}
	action, _ := rules.Actions.Get(v, rules.ActionKey(b.Step))
	return action
}

func (b Box) attachment(holder string) (Attachment, bool) {
	i := slices.IndexFunc(b.Attachments, func(a Attachment) bool { return a.Holder == holder })
	if i < 0 {
		return Attachment{}, false
	}
	return b.Attachments[i], true
}

func (b Box) attachmentsWithout(holder string) []Attachment {
	return slices.DeleteFunc(slices.Clone(b.Attachments), func(a Attachment) bool { return a.Holder == holder })
}

// label is how messages name the box.
func (b Box) label() string {
	if b.Spec.Name == "" {
		return b.ID
	}
	return b.Spec.Name
}

func about(id string, payloads ...events.Payload) []rules.NewEvent {
	newEvents := make([]rules.NewEvent, len(payloads))
	for i, payload := range payloads {
		newEvents[i] = rules.NewEvent{Subject: Subject(id), Box: id, Payload: payload}
	}
	return newEvents
}

func decided(id string, payloads ...events.Payload) (rules.Decision, error) {
	return rules.Decision{Events: about(id, payloads...), Answer: answerBox(id)}, nil
}
