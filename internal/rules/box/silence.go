package box

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// A box's row keeps what was last known of it. That it is unknown follows from its node's row, so a silence costs one
// event however many boxes there are, and only what someone waits for needs more.

// reviewBatch is about how many things one Review ends, so that it fits a commit with all that follows.
const reviewBatch = 64

// Absence refuses what needs the box's node while that is silent, or once it has been removed.
func (b Box) Absence(v *state.View) *protocol.Error { return b.absenceOf(b.node(v)) }

func (b Box) absenceOf(n node.Node) *protocol.Error {
	if !n.Silent() && !n.Removed {
		return nil
	}
	return n.Absence("box " + b.label())
}

// reachPresent is ReachLive for a command that needs the box's node.
func reachPresent(v *state.View, actor, ref string, right Right) (Box, error) {
	box, err := ReachLive(v, actor, ref, right)
	if absence := box.Absence(v); err == nil && absence != nil {
		return box, absence
	}
	return box, err
}

// Review does some of what is due on a node that is silent, removed or draining. Its answer is whether it did anything,
// and then there may be more.
type Review struct{ Node string }

// Essential implements rules.Essential.
func (Review) Essential() {}

// Decide implements rules.Command.
func (c Review) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	n, _ := node.Nodes.Get(v, c.Node)
	newEvents := review(v, n)
	return rules.Decision{Events: newEvents, Answer: func(*state.View) any { return len(newEvents) > 0 }}, nil
}

// NeedsReview reports whether a Review would do anything.
func NeedsReview(v *state.View, n node.Node) bool { return len(review(v, n)) > 0 }

func review(v *state.View, n node.Node) (newEvents []rules.NewEvent) {
	if !n.Silent() && !n.Removed {
		return advanceDrain(v, n)
	}
	if cut := movesWith(v, n.Name); len(cut) > 0 {
		return cut[0].abort(v, rules.FailureOf(n.Absence("")))
	}
	weight := 0
	for box := range LiveOn(v, n.Name, "") {
		ending := box.giveUp()
		if !n.Removed {
			ending = box.stopWaiting(v, n)
		}
		if len(ending) > 0 {
			if weight += 1 + len(box.Execs) + len(box.Attachments) + len(box.Transfers) + len(box.Snapshots); weight > reviewBatch && len(newEvents) > 0 {
				break
			}
			newEvents = append(newEvents, ending...)
		}
	}
	if len(newEvents) > 0 || !n.Removed {
		return newEvents
	}
	return giveUpFiles(v, n)
}

// stopWaiting fails what someone waits for in a box of a silent node. A command that may have started is left, since it
// may well go on, and so is a removal.
func (b Box) stopWaiting(v *state.View, n node.Node) []rules.NewEvent {
	if b.Leaving() || b.Disowned || b.Step == 0 && !b.Busy() {
		return nil
	}
	why := rules.FailureOf(b.absenceOf(n))
	unstarted := func(exec Exec) bool {
		action, _ := rules.Actions.Get(v, rules.ActionKey(exec.Requested.Position))
		return exec.Boot == "" || action.Attempt == 0
	}
	newEvents := slices.Concat(endExecs(v, b, why, unstarted), endTransfers(b, why), endSnapshots(b, why))
	// A step that began since is the rules' own, such as the pause of an idle box, and waits for the node.
	if step := b.StepAction(v); step.ID != 0 && step.ID < n.SilentAt && (step.Kind != ActionPause || b.Want != "") {
		newEvents = append(newEvents, about(b.ID, failedStep(v, b, step.Kind, why)...)...)
	}
	return newEvents
}

func (b Box) giveUp() []rules.NewEvent {
	if b.Disowned {
		return about(b.ID, &events.BoxForgotten{})
	}
	return about(b.ID, &events.BoxGone{Reason: events.ReasonNodeRemoved})
}

func giveUpFiles(v *state.View, n node.Node) (newEvents []rules.NewEvent) {
	for _, id := range savedOn.Scan(v, n.Name+"/", "") {
		snapshot, _ := Snapshots.Get(v, id)
		if newEvents = append(newEvents, snapshot.drop(events.ReasonNodeRemoved)); len(newEvents) == reviewBatch {
			return newEvents
		}
	}
	subjects := cleanupsOn(v, n.Name)
	for _, subject := range subjects[:min(len(subjects), reviewBatch)] {
		newEvents = append(newEvents, abandonCleanup(v, subject))
	}
	return newEvents
}
