package box

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) []rules.NewEvent {
	switch p := fact.Payload.(type) {
	case *events.ActionClaimed, *events.ActionCompleted, *events.ActionFailed:
		return nil // what they mean for the box comes as an event of its own, which is the better cause
	case *events.BoxDetached:
		return nil // if it was the last, box.closed follows
	case *events.CleanupRequested:
		if n, _ := node.Nodes.Get(v, p.Node); n.Removed && p.Kind != events.LitterUpload {
			return []rules.NewEvent{{Subject: fact.Subject, Box: fact.Box, Payload: &events.CleanupAbandoned{Kind: p.Kind, ID: p.ID}}}
		}
	}
	if fact.Box == "" {
		return nil
	}
	newEvents := append(releaseFiles(v, fact), releaseMarks(v, fact)...)
	if box, ok := Boxes.Get(v, fact.Box); ok {
		newEvents = append(newEvents, reactToEvent(v, box, fact)...)
	}
	return newEvents
}

// releaseFiles has those snapshots and uploads deleted whose last use an event has ended.
func releaseFiles(v *state.View, fact rules.Fact) []rules.NewEvent {
	switch p := fact.Payload.(type) {
	case *events.SnapshotMoved:
		return releaseSnapshots(v, p.Snapshots)
	case *events.SnapshotMoveFailed:
		return releaseSnapshots(v, p.Snapshots)
	case *events.SnapshotDropped, *events.SnapshotFailed:
		snapshot := snapshotNamed(v, fact.Subject)
		return append(releaseSnapshot(v, snapshot.ID), releaseUpload(v, snapshot.Spec.Upload)...)
	case *events.BoxBooted:
		box, _ := Boxes.Get(v, fact.Box)
		if point, kept := box.restorePoint(v); kept {
			return []rules.NewEvent{point.drop(events.ReasonUsed)}
		}
		return releaseSnapshot(v, box.Spec.From)
	case *events.BoxDisowned:
		box, _ := Boxes.Get(v, fact.Box)
		return releaseSnapshot(v, box.Spec.From)
	case *events.BoxRemoved, *events.BoxGone, *events.BoxForgotten:
		box, _ := Boxes.Get(v, fact.Box)
		return append(releaseSnapshot(v, box.Spec.From), releaseUpload(v, box.Spec.Upload)...)
	}
	return nil
}

func releaseSnapshots(v *state.View, ids []string) (newEvents []rules.NewEvent) {
	for _, id := range ids {
		newEvents = append(newEvents, releaseSnapshot(v, id)...)
	}
	return newEvents
}

func reactToEvent(v *state.View, box Box, fact rules.Fact) []rules.NewEvent {
	if box.Leaving() && box.Move != nil {
		return box.Move.abort(v, rules.FailureOf(box.EndError()))
	}
	if box.Leaving() {
		return clearOut(v, box)
	}
	if box.Disowned {
		return letGo(v, box)
	}
	var first []rules.NewEvent
	switch e := fact.Payload.(type) {
	case *events.BoxBootFailed:
		first = about(box.ID, &events.BoxRemoveRequested{Reason: events.ReasonBootFailed})
	case *events.BoxResumeFailed:
		first = append(endExecs(v, box, &e.Error, box.holdsUp), endTransfers(box, &e.Error)...)
	case *events.BoxSleepFailed:
		if box.Move != nil {
			first = box.Move.abort(v, &e.Error)
		}
		if box.Swap != nil {
			first = append(first, about(box.ID, &events.BoxSwapFailed{Error: e.Error})...)
		}
	case *events.BoxSlept:
		first = endExecs(v, box, interruptedBySleep(), func(exec Exec) bool { return exec.Boot != "" })
	case *events.ExecFinished:
		if request := execNamed(v, fact.Subject).Request; request.Detach {
			first = about(box.ID, detach(v, box, request.Holder, events.ReasonRequested, false)...)
		}
	case *events.BoxShared:
		first = evict(v, box, e.Principal)
	case *events.BoxUnshared:
		first = evict(v, box, e.Principal)
	case *events.Published:
		if e.Type == box.Spec.DestroyOn {
			first = about(box.ID, &events.BoxRemoveRequested{Reason: events.ReasonEvent})
		}
	}
	if len(first) == 0 {
		first = hangUpShells(v, box)
	}
	if len(first) > 0 {
		return first // whose own reactions go on from there
	}
	return about(box.ID, next(v, box)...)
}

// clearOut ends all that is in a box that is leaving.
func clearOut(v *state.View, box Box) []rules.NewEvent {
	if !box.Busy() && len(box.Resting)+len(box.Attachments) == 0 {
		return nil
	}
	why := rules.FailureOf(box.EndError())
	return append(endExecs(v, box, why, func(Exec) bool { return true }), endAllButExecs(box, why, events.ReasonBoxEnded)...)
}

func endAllButExecs(box Box, why *events.Failure, reason events.Reason) []rules.NewEvent {
	newEvents := append(endTransfers(box, why), endSnapshots(box, why)...)
	for _, attachment := range box.Attachments {
		newEvents = append(newEvents, about(box.ID, &events.BoxDetached{Holder: attachment.Holder, Reason: reason})...)
	}
	return newEvents
}

// next returns the step, if any, that brings a live box closer to what is wanted of it.
func next(v *state.View, box Box) []events.Payload {
	one := func(payload events.Payload) []events.Payload { return []events.Payload{payload} }
	// A transfer is short, and would be cut off or hang.
	mayStop := len(box.Transfers) == 0 && box.State != protocol.BoxAsleep
	switch {
	case box.Closing == events.TeardownDestroy && !box.Busy():
		return one(&events.BoxRemoveRequested{Reason: events.ReasonClosed})
	case box.Step != 0 || box.State == protocol.BoxBooting:
		return nil
	case box.Swap != nil:
		return nextForSwap(v, box)
	case box.Move != nil && box.State == protocol.BoxAsleep:
		return one(&events.BoxMoveStarted{})
	case box.Move != nil:
		return one(&events.BoxSleepRequested{Reason: events.ReasonMove})
	case box.WantShape != nil:
		return one(reshape(v, box))
	case box.Want == events.PowerRestarted && mayStop:
		return one(&events.BoxSleepRequested{Reason: events.ReasonRestart})
	case box.Want == events.PowerAsleep && mayStop:
		return one(&events.BoxSleepRequested{Reason: events.ReasonRequested})
	case box.Want == events.PowerPaused && mayStop:
		return one(&events.BoxPauseRequested{Reason: events.ReasonRequested})
	case box.State != protocol.BoxRunning && (box.Want == events.PowerRunning || box.awaited(v)):
		return wake(v, box)
	case box.State == protocol.BoxRunning && box.Closing == events.TeardownPause && !box.Busy():
		return one(&events.BoxPauseRequested{Reason: events.ReasonClosed})
	}
	return nil
}

func reshape(v *state.View, box Box) events.Payload {
	shape := *box.WantShape
	if box.State == protocol.BoxAsleep || shape == box.Shape() {
		return &events.BoxShaped{Shape: shape}
	}
	if shortage := box.shortage(v, shape); shortage != nil {
		return &events.BoxShapeFailed{Error: *shortage}
	}
	return &events.BoxShapeRequested{Shape: shape}
}

func wake(v *state.View, box Box) (steps []events.Payload) {
	if box.State == protocol.BoxAsleep {
		if shortage := box.shortageToWake(v); shortage != nil {
			return []events.Payload{&events.BoxResumeFailed{Error: *shortage}}
		}
		if box.NextShape != nil {
			steps = append(steps, &events.BoxShaped{Shape: box.NextShape.Shape})
		}
	}
	return append(steps, &events.BoxResumeRequested{})
}

// awaited reports whether any work cannot go on until the box runs.
func (b Box) awaited(v *state.View) bool {
	return len(b.Transfers) > 0 || slices.ContainsFunc(b.Execs, func(id string) bool {
		exec, _ := Execs.Get(v, id)
		return b.holdsUp(exec)
	})
}

// holdsUp reports whether a command needs the box to wake. One that a pause has frozen stays so, unless it is to end.
func (b Box) holdsUp(exec Exec) bool {
	return exec.Boot == "" || b.State == protocol.BoxPaused && (exec.Cancel != nil || b.Closing == events.TeardownDestroy)
}

func endExecs(v *state.View, box Box, why *events.Failure, chosen func(Exec) bool) (newEvents []rules.NewEvent) {
	for _, id := range box.Execs {
		if exec, _ := Execs.Get(v, id); chosen(exec) {
			newEvents = append(newEvents, aboutExec(exec, &events.ExecFinished{Error: why}))
		}
	}
	return newEvents
}

func endTransfers(box Box, why *events.Failure) (newEvents []rules.NewEvent) {
	for _, id := range box.Transfers {
		newEvents = append(newEvents, aboutTransfer(id, box.ID, &events.TransferFinished{Error: why}))
	}
	return newEvents
}

func endSnapshots(box Box, why *events.Failure) (newEvents []rules.NewEvent) {
	for _, id := range box.Snapshots {
		newEvents = append(newEvents, Snapshot{ID: id, Box: box.ID}.event(&events.SnapshotFailed{Error: *why}))
	}
	return newEvents
}
