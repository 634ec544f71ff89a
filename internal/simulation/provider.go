package simulation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
)

// provider keeps to the contract of package provider, and is used as internal/workers uses a real one.
type provider struct {
	boxes  map[string]*instance // by lifeOf
	hidden map[string]*instance // that it has lost, and may find again
	saved  map[string]bool
	// latest is the last claim that has acted on each box. Its lock keeps an earlier one from acting after that.
	latest map[string]uint64
	// unreported has the boxes that were made by a superseded attempt, until the log hears of it.
	unreported map[string]uint64
	ranIn      map[string]string // the boot in which each command was started
}

type instance struct {
	mark    events.CleanupRequested
	state   protocol.BoxState
	boot    string
	changed bool
}

func newProvider() provider {
	return provider{
		boxes: map[string]*instance{}, hidden: map[string]*instance{}, saved: map[string]bool{},
		latest: map[string]uint64{}, unreported: map[string]uint64{}, ranIn: map[string]string{},
	}
}

func lifeOf(id string, life int) string { return fmt.Sprint(id, " life ", life) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (p *provider) strike(w *world) {
	if len(p.boxes) > 0 && w.strikes(hostReboot) {
		for _, b := range p.boxes {
			b.state = protocol.BoxAsleep
		}
	}
	if len(p.boxes) > 0 && w.strikes(vanishedBox) {
		life := pick(w, sortedKeys(p.boxes)...)
		p.hidden[life] = p.boxes[life]
		delete(p.boxes, life)
	} else if len(p.hidden) > 0 && w.oneIn(8) {
		life := pick(w, sortedKeys(p.hidden)...)
		w.trace("the provider finds %s", life)
		p.boxes[life], p.unreported[life] = p.hidden[life], 0
		p.boxes[life].state = protocol.BoxAsleep
		delete(p.hidden, life)
	}
}

func (p *provider) reported(claim uint64) {
	maps.DeleteFunc(p.unreported, func(_ string, by uint64) bool { return by == claim })
}

func failure(code protocol.Code, retryable bool) *rules.Outcome {
	return &rules.Outcome{Err: protocol.Errorf(code, "try again", "the simulation says so"), Retryable: retryable}
}

// attempt takes one step of an action on a box, and returns its outcome if it has ended.
func (p *provider) attempt(w *world, a *attempt) *rules.Outcome {
	job, kind := a.Brief.(box.Job), a.Action.Kind
	life := lifeOf(job.Box.ID, job.Box.Life)
	if kind == box.ActionCleanup {
		life = a.Action.Subject
	}
	late := a.revoked || a.pool.machine != w.leader || !w.models.actions.holds(a.Action.Claim)
	makes := kind == box.ActionBoot || kind == box.ActionResume || kind == box.ActionSnapshot
	switch {
	case late && (!makes && p.latest[life] > a.Action.Claim || !w.strikes(lateWork)), w.strikes(failedCall):
		return failure(protocol.CodeProviderFailed, true)
	case !a.started && w.strikes(refusedCall):
		return failure(protocol.CodeCannotEnforce, kind == box.ActionRemove || kind == box.ActionCleanup)
	}
	if kind != box.ActionExec && kind != box.ActionCancel {
		p.latest[life] = max(p.latest[life], a.Action.Claim)
	}
	had, lost := p.boxes[life] != nil, p.hidden[life] != nil
	result, ended := p.perform(w, a, job, life)
	w.trace("%s claim %d on %s gives %T", kind, a.Action.Claim, life, result)
	if late && !had && p.boxes[life] != nil {
		if p.unreported[life] = a.Action.Claim; lost {
			p.unreported[life] = 0 // like any lost box that returns, it may hold work, so only gc deletes it
		}
	}
	if _, booted := result.(*events.BoxBooted); booted && !late && job.Snapshot != nil && !p.saved[job.Snapshot.ID] {
		w.fail(ErrBox, "%s boots from %s, which has been deleted", life, job.Snapshot.ID)
	}
	if w.strikes(failedAfter) {
		return failure(protocol.CodeProviderFailed, true)
	} else if !ended {
		return nil
	}
	return &rules.Outcome{Result: result}
}

func (p *provider) perform(w *world, a *attempt, job box.Job, life string) (result events.Payload, ended bool) {
	b := p.boxes[life]
	switch kind := a.Action.Kind; {
	case kind == box.ActionCleanup:
		p.cleanUp(w, job.Cleanup.CleanupRequested)
		return nil, true
	case kind == box.ActionCancel:
		return nil, true
	case kind == box.ActionRemove:
		return p.remove(job, life), true
	case kind == box.ActionBoot:
		return &events.BoxBooted{Boot: p.boot(w, job, life)}, true
	case kind == box.ActionResume && (b != nil || a.revoked && w.oneIn(2)): // whose look may come before the removal
		return &events.BoxResumed{Boot: p.boot(w, job, life)}, true
	case b == nil:
		return &events.BoxGone{}, true
	case kind == box.ActionExec:
		return p.exec(w, a, job, b)
	case kind == box.ActionSnapshot:
		p.saved[job.Snapshot.ID] = true
		return &events.SnapshotSaved{}, true
	case kind == box.ActionSleep:
		b.state = protocol.BoxAsleep
		return &events.BoxSlept{}, true
	case b.state == protocol.BoxAsleep:
		return &events.BoxObserved{State: string(b.state)}, true
	case kind == box.ActionShape:
		return &events.BoxShaped{Shape: *job.Box.Growing}, true
	case kind != box.ActionPause:
		w.fail(ErrEngine, "no worker knows the action %s", kind)
	}
	b.state = protocol.BoxPaused
	return &events.BoxPaused{}, true
}

func (p *provider) boot(w *world, job box.Job, life string) string {
	b, row := p.boxes[life], job.Box
	if b == nil {
		b = &instance{state: protocol.BoxAsleep, changed: job.TakesFiles, mark: events.CleanupRequested{
			Kind: events.LitterBox, ID: row.ID, Node: row.Spec.Node, Provider: row.Spec.Provider,
			Installation: row.Spec.Installation, Incarnation: row.Incarnation, Life: row.Life,
		}}
		p.boxes[life] = b
		delete(p.hidden, life)
	}
	if b.state == protocol.BoxAsleep {
		b.boot = w.newID("boot")
	}
	b.state = protocol.BoxRunning
	return b.boot
}

// exec is the guest, which starts each id once, and only in the boot that is named.
func (p *provider) exec(w *world, a *attempt, job box.Job, b *instance) (result events.Payload, ended bool) {
	id := job.Exec.ID
	switch {
	case (b.state == protocol.BoxAsleep || b.boot != job.Exec.Boot) && a.Action.Attempt == 1 && !a.started:
		return &events.ExecDeferred{}, true
	case b.state == protocol.BoxAsleep || b.boot != job.Exec.Boot:
		return &events.BoxObserved{State: string(protocol.BoxAsleep)}, true
	case b.state == protocol.BoxPaused:
		return nil, false
	case a.started:
		return &events.ExecFinished{ExitCode: new(pick(w, 0, 0, 0, 1))}, true
	}
	if earlier, ran := p.ranIn[id]; ran && earlier != b.boot {
		w.fail(ErrRanTwice, "%s was started in %s and in %s", id, earlier, b.boot)
	}
	p.ranIn[id], a.started, b.changed = b.boot, true, true
	return nil, false
}

func (p *provider) remove(job box.Job, life string) events.Payload {
	b, point := p.boxes[life], job.Box.RestorePointName()
	delete(p.boxes, life)
	if !job.Box.KeepsWork() {
		delete(p.saved, point)
	} else if b != nil && (b.changed || job.HoldsOnlyCopy()) {
		p.saved[point] = true
	}
	if p.saved[point] {
		return &events.BoxRemoved{RestorePoint: point}
	}
	return &events.BoxRemoved{}
}

func (p *provider) cleanUp(w *world, litter events.CleanupRequested) {
	if litter.Kind == events.LitterBox {
		life := lifeOf(litter.ID, litter.Life)
		if b := w.models.boxes.all[litter.ID]; p.boxes[life] != nil && !b.leaving && b.life == litter.Life {
			w.fail(ErrBox, "%s was cleaned up, although the ledger holds it", life)
		}
		delete(p.boxes, life)
		return
	}
	if w.models.boxes.kept[litter.ID] {
		w.fail(ErrBox, "%s was cleaned up, although the ledger keeps it", litter.ID)
	}
	delete(p.saved, litter.ID)
}

func (p *provider) probe(row box.Box) events.Payload {
	switch b := p.boxes[lifeOf(row.ID, row.Life)]; {
	case b == nil:
		return &events.BoxGone{}
	case b.state == protocol.BoxAsleep:
		return &events.BoxObserved{State: string(b.state)}
	default:
		return &events.BoxObserved{State: string(b.state), Boot: b.boot}
	}
}
