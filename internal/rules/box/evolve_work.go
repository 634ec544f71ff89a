package box

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
)

func (e *evolution) exec(id string) {
	if requested, creates := e.fact.Payload.(*events.ExecRequested); creates {
		e.box.Execs, e.box.Active, e.box.Applied = rules.With(e.box.Execs, id), e.fact.Ref(), false
		if requested.LeaseMs != 0 {
			e.setLease(timerExec, id, requested.LeaseMs)
		}
		Execs.Put(e.tx, id, e.dispatch(Exec{ID: id, Box: e.box.ID, Actor: e.fact.Actor, Requested: e.fact.Ref(), Request: *requested}))
		return
	}
	exec, exists := Execs.Get(&e.tx.View, id)
	if !exists {
		return
	}
	switch p := e.fact.Payload.(type) {
	case *events.ContentResealed:
		exec.reseal(p)
	case *events.ExecDeferred:
		exec = e.dispatch(exec)
	case *events.ExecCancelRequested:
		rules.DropAction(e.tx, exec.CancelAction)
		exec.Cancel, exec.CancelAction = p, e.fact.Position
		e.addAction(rules.Action{ID: e.fact.Position, Kind: ActionCancel, Subject: e.fact.Subject, Fence: exec.Boot})
		if p.Abandon {
			rules.ClearTimer(e.tx, timerExec, id)
		}
	case *events.ExecFinished:
		rules.DropAction(e.tx, exec.Requested.Position)
		if exec.Cancel != nil {
			rules.DropAction(e.tx, exec.CancelAction)
		}
		if exec.Request.LeaseMs != 0 {
			rules.ClearTimer(e.tx, timerExec, id)
		}
		exec.Result, e.box.Execs, e.box.Active = p, rules.Without(e.box.Execs, id), e.fact.Ref()
	}
	Execs.Put(e.tx, id, exec)
}

// dispatch gives a command to the box's present boot if the box is ready, and otherwise leaves it waiting.
func (e *evolution) dispatch(exec Exec) Exec {
	exec.Boot = ""
	if e.box.Ready() && !e.box.marksBefore(&e.tx.View, exec.Requested.Position) {
		exec.Boot, exec.Request.Node = e.box.Boot, e.box.Spec.Node // which a move may have changed meanwhile
		e.addAction(rules.Action{
			ID: exec.Requested.Position, Kind: ActionExec, Subject: ExecSubject(exec.ID), Fence: exec.Boot, MaxFailures: maxExecFailures,
		})
	}
	return exec
}

func (e *evolution) transfer(id string) {
	e.box.Active = e.fact.Ref()
	switch p := e.fact.Payload.(type) {
	case *events.TransferStarted:
		e.box.Transfers, e.box.Applied = rules.With(e.box.Transfers, id), e.box.Applied && p.Direction == events.OutOfBox
		transfers.Put(e.tx, id, e.box.ID)
		e.setLease(timerTransfer, id, p.LeaseMs)
	case *events.TransferFinished:
		e.box.Transfers = rules.Without(e.box.Transfers, id)
		transfers.Delete(e.tx, id)
		rules.ClearTimer(e.tx, timerTransfer, id)
	}
}
