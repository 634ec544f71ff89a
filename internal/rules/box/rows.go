// Package box decides the life of boxes and of the commands and transfers in them, and keeps their ledger.
//
// Commands record what people want: a holder, a command to run, a removal. After every event, next compares that with
// where the box stands and asks for at most one lifecycle action at a time, which keeps those in order. Commands run side
// by side whenever the box is ready, and a removal supersedes everything.
package box

import (
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/state"
)

// Name is the name of this package's rules.Set.
const Name = "box"

// Rules is the rules.Set of boxes.
type Rules struct{}

// Box is one row of the ledger.
type Box struct {
	ID          string                  `json:"id"`
	Spec        events.BoxBootRequested `json:"spec"`
	Incarnation string                  `json:"incarnation"`
	Owner       string                  `json:"owner"`
	Created     Mark                    `json:"created"`

	State protocol.BoxState `json:"state"`
	// Changed is the position at which State, Boot or Step last changed. A probe that began before it is out of date.
	Changed uint64          `json:"changed"`
	Boot    string          `json:"boot,omitempty"`
	Notes   []string        `json:"notes,omitempty"`
	Error   *events.Failure `json:"error,omitempty"`
	// Step is the lifecycle action that is under way, or 0.
	Step uint64 `json:"step,omitzero"`

	Attachments []Attachment `json:"attachments,omitempty"`
	Execs       []string     `json:"execs,omitempty"`
	Transfers   []string     `json:"transfers,omitempty"`
	// Wanted is set from an attach until the box runs, or fails to wake.
	Wanted bool `json:"wanted,omitzero"`
	// Closing is what happens once no command runs, after the last attachment has ended.
	Closing events.Teardown `json:"closing,omitempty"`

	EndReason events.Reason `json:"endReason,omitempty"`
	Ended     Mark          `json:"ended,omitzero"`
}

// Mark points at an event.
type Mark struct {
	Position uint64    `json:"position"`
	Time     time.Time `json:"time"`
}

// Attachment is a holder's claim on a box.
type Attachment struct {
	protocol.Attachment
	Joined   bool   `json:"joined,omitzero"`
	Position uint64 `json:"position"`
}

// Exec is one command, kept after it has finished.
type Exec struct {
	ID        string               `json:"id"`
	Box       string               `json:"box"`
	Actor     string               `json:"actor"`
	Requested Mark                 `json:"requested"` // its position is also the id of the action that runs it
	Request   events.ExecRequested `json:"request"`
	// Boot is the run of the box's processes that the command was given to. It is empty while the command waits.
	Boot         string                      `json:"boot,omitempty"`
	Cancel       *events.ExecCancelRequested `json:"cancel,omitempty"`
	CancelAction uint64                      `json:"cancelAction,omitzero"`
	Result       *events.ExecFinished        `json:"result,omitempty"`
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

// Leaving reports whether the box has ended or is on its way to, from where nothing brings it back.
func (b Box) Leaving() bool { return b.State == protocol.BoxRemoving || b.State.Ended() }

// Ready reports whether the box takes commands now.
func (b Box) Ready() bool { return b.State == protocol.BoxRunning && b.Step == 0 }

// Busy reports whether a command or a transfer is under way or waits.
func (b Box) Busy() bool { return len(b.Execs)+len(b.Transfers) > 0 }

func (b Box) attachment(holder string) (Attachment, bool) {
	i := slices.IndexFunc(b.Attachments, func(a Attachment) bool { return a.Holder == holder })
	if i < 0 {
		return Attachment{}, false
	}
	return b.Attachments[i], true
}

// label is how messages name the box.
func (b Box) label() string {
	if b.Spec.Name == "" {
		return b.ID
	}
	return b.Spec.Name
}
