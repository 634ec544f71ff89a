package box

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Observe gives the ledger what a probe found: a *events.BoxObserved or a *events.BoxGone.
type Observe struct {
	Box string
	// Changed is the box's when the probe began. If the box has changed since, the finding is out of date.
	Changed uint64
	Finding events.Payload
}

// Essential implements rules.Essential.
func (Observe) Essential() {}

// Decide implements rules.Command.
func (c Observe) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	box, ok := Boxes.Get(v, c.Box)
	if observed, seen := c.Finding.(*events.BoxObserved); seen && box.State == protocol.BoxGone && box.Changed == c.Changed {
		return rules.Decision{Events: box.comeBack(v, observed)}, nil
	}
	if !ok || box.Changed != c.Changed || !box.Settled() || !box.DiffersFrom(c.Finding) || box.Absence(v) != nil {
		return rules.Decision{}, nil
	}
	return rules.Decision{Events: about(box.ID, c.Finding)}, nil
}

// comeBack heeds no quota or capacity, since the box is there anyway.
func (b Box) comeBack(v *state.View, observed *events.BoxObserved) []rules.NewEvent {
	// Once its deletion has been asked for, work that was let into it would be lost.
	_, doomed := Cleanups.Get(v, b.deleteLife(b.Spec.Node, b.Life, "").Subject)
	if doomed || observed.State == string(protocol.BoxUnknown) {
		return nil
	}
	found := &events.BoxFound{Name: b.Spec.Name}
	if other, taken := named(v, found.Name); taken && !other.State.Ended() {
		found.Name = ""
	}
	return about(b.ID, found, observed)
}

// Settled reports whether the box lives, is ours and no action is changing it, so that a probe can tell something.
func (b Box) Settled() bool {
	return b.Step == 0 && len(b.Snapshots) == 0 && !b.Leaving() && !b.Disowned
}

// DiffersFrom reports whether a probe's finding is news.
func (b Box) DiffersFrom(finding events.Payload) bool {
	observed, ok := finding.(*events.BoxObserved)
	return !ok || observed.State != string(b.State) || observed.Boot != "" && observed.Boot != b.Boot
}
