package box

import (
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// Describe returns the box as callers see it.
func (b Box) Describe(v *state.View) protocol.Box { return b.describeOn(v, b.node(v)) }

func (b Box) describeOn(v *state.View, n node.Node) protocol.Box {
	described := protocol.Box{
		ID: b.ID, Name: b.Spec.Name, State: b.State, Provider: b.Spec.Provider, Node: b.Spec.Node, Owner: b.Owner, Grants: b.grants(),
		Attachments: make([]protocol.Attachment, len(b.Attachments)), Execs: append([]string{}, b.Execs...),
		Labels: b.Spec.Labels, CPUs: b.Spec.CPUs, MemoryMB: b.Spec.MemoryMB, Notes: b.Notes,
		IdleMs: b.Spec.IdleMs, DestroyOn: b.Spec.DestroyOn, ReadOnly: b.Spec.ReadOnly, User: b.Spec.User, Mounts: b.Spec.Mounts, CopiedFrom: b.Spec.CopiedFrom,
		ExpiresAt: orNever(b.Spec.ExpiresAt), EgressIP: b.Address, Secrets: b.Spec.Secrets,
		Metadata: b.Spec.Metadata, Deadline: b.Spec.Deadline, DeadlineAt: b.Due.Time, StayPaused: b.Spec.StayPaused, AllPorts: b.Spec.AllPorts,
		Image: b.Spec.Image, PinnedImage: b.Spec.PinnedImage,
		CreatedAt: b.Created.Time, EndedAt: b.Ended.Time, EndReason: string(b.EndReason), Error: rules.ErrorOf(b.Error),
	}
	for i, attachment := range b.Attachments {
		described.Attachments[i] = attachment.Attachment
	}
	if b.Spec.Headers != nil {
		described.HeaderHosts = b.Spec.Headers.Hosts
	}
	if b.NextShape != nil {
		described.NextShape = new(b.NextShape.Shape)
	}
	if point, kept := b.restorePoint(v); kept {
		described.RestorePoint = point.ID
	}
	if absence := b.absenceOf(n); absence != nil && !b.State.Ended() && !b.Disowned {
		if described.Error = absence; !b.Leaving() {
			described.State = protocol.BoxUnknown
		}
	} else if b.Error != nil && b.Error.Code == string(protocol.CodeNodeSilent) && b.EndReason != events.ReasonBootFailed {
		described.Error = nil // that has passed
	}
	if b.State == protocol.BoxRemoving && described.Error == nil {
		described.Error = rules.ErrorOf(b.StepAction(v).LastError)
	}
	return described
}

func orNever(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// Describe returns the snapshot as callers see it.
func (s Snapshot) Describe() protocol.Snapshot {
	return protocol.Snapshot{
		ID: s.ID, Name: s.Name, Box: s.Box, BoxName: s.Spec.Name, RestorePoint: s.RestorePoint, Unapplied: s.unapplied(),
		Provider: s.Spec.Provider, CreatedAt: s.Created.Time, ExpiresAt: orNever(s.ExpiresAt),
	}
}

func answerSnapshot(id string) func(*state.View) any {
	return func(v *state.View) any {
		snapshot, _ := Snapshots.Get(v, id)
		return snapshot.Describe()
	}
}

// Describe returns the exec as callers see it, without its captured output.
func (e Exec) Describe() protocol.Exec {
	described := protocol.Exec{ID: e.ID, Box: e.Box, Actor: e.Actor, User: e.Request.User, Node: e.Request.Node, State: protocol.ExecRunning, RequestedAt: e.Requested.Time, TimeoutMs: e.Request.TimeoutMs}
	if e.Request.Terminal != nil {
		described.Terminal = e.Request.Terminal.Name
	}
	if r := e.Result; r != nil {
		described.State, described.StartedAt, described.EndedAt = protocol.ExecFinished, r.StartedAt, r.EndedAt
		described.ExitCode, described.Signal, described.Error = r.ExitCode, r.Signal, rules.ErrorOf(r.Error)
		described.TimedOut, described.OutOfMemory, described.OutOfCPUTime = r.TimedOut, r.OutOfMemory, r.OutOfCPUTime
		described.Stdout.Size, described.Stderr.Size = r.Stdout.Size, r.Stderr.Size
		described.Stdout.Digest, described.Stderr.Digest = r.Stdout.Digest, r.Stderr.Digest
	} else if e.Boot == "" {
		described.State = protocol.ExecWaiting
	}
	return described
}

func answerBox(id string) func(*state.View) any {
	return func(v *state.View) any {
		box, _ := Boxes.Get(v, id)
		return box.Describe(v)
	}
}

func answerExec(id string) func(*state.View) any {
	return func(v *state.View) any {
		exec, _ := Execs.Get(v, id)
		return exec.Describe()
	}
}
