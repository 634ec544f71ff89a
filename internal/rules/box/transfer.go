package box

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

func aboutTransfer(id, box string, payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: transferSubject(id), Box: box, Payload: payload}
}

// StartTransfer records that files are about to be copied, wakes the box, and keeps it from closing meanwhile.
type StartTransfer struct {
	ID        string
	Box       string
	Direction events.Direction
	Path      events.Sealed
	Tree      bool
	Change    events.FileChange
}

// StartedTransfer answers StartTransfer. After a repeat under a request key, it has the first one's ID.
type StartedTransfer struct {
	ID  string `json:"id"`
	Box string `json:"box"`
}

// Subject returns that of the transfer's events.
func (t StartedTransfer) Subject() string { return transferSubject(t.ID) }

// Decide implements rules.Command.
func (c StartTransfer) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := reachPresent(v, call.Actor, c.Box, MayCopy)
	if err != nil {
		return rules.Decision{}, err
	}
	if box.Spec.ReadOnly && c.Direction == events.IntoBox {
		return rules.Decision{}, readOnly(box)
	}
	if len(box.Transfers) >= maxTransfers {
		return rules.Decision{}, limitReached(box, "transfers", maxTransfers)
	}
	started := &events.TransferStarted{Direction: c.Direction, Path: c.Path, Change: c.Change, Tree: c.Tree, LeaseMs: StreamLease.Milliseconds()}
	answer := func(*state.View) any { return StartedTransfer{ID: c.ID, Box: box.ID} }
	return rules.Decision{Events: []rules.NewEvent{aboutTransfer(c.ID, box.ID, started)}, Answer: answer}, nil
}

// FinishTransfer records how a transfer ended, unless the rules have ended it already.
type FinishTransfer struct {
	ID     string
	Result events.TransferFinished
}

// Essential implements rules.Essential.
func (FinishTransfer) Essential() {}

// Decide implements rules.Command.
func (c FinishTransfer) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	box, underWay := transfers.Get(v, c.ID)
	if !underWay {
		return rules.Decision{}, nil
	}
	return rules.Decision{Events: []rules.NewEvent{aboutTransfer(c.ID, box, &c.Result)}}, nil
}

// TransferHeartbeat says that a transfer is still under way.
type TransferHeartbeat struct{ ID string }

// Essential implements rules.Essential.
func (TransferHeartbeat) Essential() {}

// Decide implements rules.Command.
func (c TransferHeartbeat) Decide(*state.View, rules.Call) (rules.Decision, error) {
	return rules.Decision{Heartbeats: []string{rules.TimerKey(timerTransfer, c.ID)}}, nil
}

func transferCutOff() *events.TransferFinished {
	return &events.TransferFinished{Error: rules.FailureOf(protocol.Errorf(protocol.CodeTransferFailed,
		"copy the files again", "the server stopped during the transfer"))}
}

// MayWatch refuses to go on with a watch on a box's files.
func MayWatch(v *state.View, actor, id string) error {
	_, err := reachPresent(v, actor, id, MayCopy)
	return err
}
