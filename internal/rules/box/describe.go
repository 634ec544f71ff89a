package box

import (
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Describe returns the box as callers see it.
func (b Box) Describe() protocol.Box {
	described := protocol.Box{
		ID: b.ID, Name: b.Spec.Name, State: b.State, Provider: b.Spec.Provider, Node: b.Spec.Node, Owner: b.Owner,
		Attachments: make([]protocol.Attachment, len(b.Attachments)), Execs: append([]string{}, b.Execs...),
		Labels: b.Spec.Labels, CPUs: b.Spec.CPUs, MemoryMB: b.Spec.MemoryMB, Notes: b.Notes,
		CreatedAt: b.Created.Time, EndedAt: b.Ended.Time, EndReason: string(b.EndReason), Error: rules.ErrorOf(b.Error),
	}
	for i, attachment := range b.Attachments {
		described.Attachments[i] = attachment.Attachment
	}
	if expires := b.Spec.ExpiresAt; !expires.IsZero() {
		described.ExpiresAt = &expires
	}
	return described
}

// Describe returns the exec as callers see it, without its captured output.
func (e Exec) Describe() protocol.Exec {
	described := protocol.Exec{ID: e.ID, Box: e.Box, Actor: e.Actor, State: protocol.ExecRunning, RequestedAt: e.Requested.Time}
	if r := e.Result; r != nil {
		described.State, described.StartedAt, described.EndedAt = protocol.ExecFinished, r.StartedAt, r.EndedAt
		described.ExitCode, described.Signal, described.Error = r.ExitCode, r.Signal, rules.ErrorOf(r.Error)
		described.TimedOut, described.OutOfMemory = r.TimedOut, r.OutOfMemory
		described.Stdout.Size, described.Stderr.Size = r.Stdout.Size, r.Stderr.Size
	} else if e.Boot == "" {
		described.State = protocol.ExecWaiting
	}
	return described
}

func answerBox(id string) func(*state.View) any {
	return func(v *state.View) any {
		box, _ := Boxes.Get(v, id)
		return box.Describe()
	}
}

func answerExec(id string) func(*state.View) any {
	return func(v *state.View) any {
		exec, _ := Execs.Get(v, id)
		return exec.Describe()
	}
}
