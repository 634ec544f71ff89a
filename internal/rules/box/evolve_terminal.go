package box

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
)

// terminal follows any event of a command that has one, after the rest of it has been folded.
func (e *evolution) terminal(id string) {
	exec, _ := Execs.Get(&e.tx.View, id)
	asked := exec.Request.Terminal
	if asked == nil {
		return
	}
	switch p := e.fact.Payload.(type) {
	case *events.ExecRequested:
		lastTerminals.Put(e.tx, terminalKey(exec.Box, asked.Name), id)
		lastTerminals.Put(e.tx, terminalKey(exec.Box, ""), id)
		if p.Detach {
			e.tie(p.Holder, id)
		}
	case *events.TerminalJoined:
		exec.Connections = append(slices.Clip(exec.Connections), Connection{ID: p.Connection, Actor: e.fact.Actor, Control: p.Control})
		exec.Viewed, e.box.Active = exec.Viewed || !p.Control, e.fact.Ref()
		e.setLease(timerConnection, connectionTarget(id, p.Connection), p.LeaseMs)
		Execs.Put(e.tx, id, exec)
	case *events.TerminalLeft:
		exec.Connections = slices.DeleteFunc(slices.Clone(exec.Connections), func(c Connection) bool { return c.ID == p.Connection })
		if exec.Result == nil {
			e.box.Active = e.fact.Ref()
		}
		rules.ClearTimer(e.tx, timerConnection, connectionTarget(id, p.Connection))
		Execs.Put(e.tx, id, exec)
	}
	if e.box.Resting = rules.Without(e.box.Resting, id); asked.Shell && exec.Result == nil && exec.Cancel == nil && len(exec.Connections) == 0 {
		e.box.Resting = rules.With(e.box.Resting, id)
	}
}

// tie stops a holder's lease. The end of the command detaches the holder in its place.
func (e *evolution) tie(holder, exec string) {
	e.box.Attachments = slices.Clone(e.box.Attachments)
	for i := range e.box.Attachments {
		if e.box.Attachments[i].Holder == holder {
			e.box.Attachments[i].Terminal = exec
			rules.ClearTimer(e.tx, timerAttachment, attachmentTarget(e.box.ID, holder))
		}
	}
}
