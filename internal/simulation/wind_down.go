package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/workflow"
)

const (
	// maxTurns bounds the ticks in which a world without faults comes to rest, and maxWaits how often it is given more time.
	maxTurns = 500
	maxWaits = 40
	// longestLife outlasts a restore point.
	longestLife = 31 * 24 * time.Hour
)

// windDown stops the faults and the users. All work must then end by itself, and in time all that berth holds must go.
func (w *world) windDown() {
	w.trace("the faults stop")
	w.odds, w.log = nil, sharedLog{late: w.log.late}
	for _, m := range w.machines {
		m.disk.damageIn = 0
	}
	w.send(admin, nil)
	w.drain()
	w.audit()
	w.waitOut(0, w.unfinishedAction)

	w.ask(admin, box.DropSnapshot{Snapshot: snapshotName})
	w.ask(admin, workflow.Unregister{Name: childName})
	w.waitOut(longestLife, w.leftover)
	w.audit()
	for _, life := range sortedKeys(w.provider.boxes) {
		w.fail(ErrLeak, "the provider still has %s", life)
	}
	for _, name := range sortedKeys(w.provider.saved) {
		w.fail(ErrLeak, "the provider still keeps %s", name)
	}
}

// drain goes on until a tick changes nothing.
func (w *world) drain() {
	for turns, idle := 0, 0; idle < 2 && w.failure == nil; turns++ {
		if turns == maxTurns {
			w.fail(ErrStuck, "the world does not come to rest")
		}
		commits := len(w.Outcome.Log)
		if len(w.tasks) > 0 || w.models.runs.queued > 0 {
			w.workOnTasks()
		}
		w.turn()
		deposed := slices.ContainsFunc(w.machines[:], func(m *machine) bool { return m != w.leader && m.server != nil })
		if idle++; len(w.calls) > 0 || len(w.Outcome.Log) != commits || deposed || w.leader.server == nil {
			idle = 0
		}
	}
}

// waitOut lets time go by until nothing is left. Only what no report has told of is left to gc, which would hide other leaks.
func (w *world) waitOut(jump time.Duration, left func() string) {
	for waits := 0; w.failure == nil; waits++ {
		w.drain()
		w.collect(sortedKeys(w.provider.unreported))
		differs := w.probe()
		if len(w.calls) > 0 {
			w.drain()
		}
		what := left()
		if what == "" && differs {
			what = "a difference between the ledger and the provider"
		}
		if what == "" {
			return
		} else if waits == maxWaits {
			w.fail(ErrStuck, "%s is left", what)
		}
		w.wall = w.wall.Add(jump)
		w.pass(2 * action.Lease / 3) // which a heartbeat in each drain bridges
		if jump > 0 {
			w.drain()
			w.pass(2 * action.Lease / 3)
		}
	}
}

// unfinishedAction passes over a command that a pause has frozen, and the step that may wait for it.
func (w *world) unfinishedAction() string {
	v := w.leader.view()
	for key, pending := range rules.Actions.Scan(v, "", "") {
		row, _ := box.Boxes.Get(v, pending.Box)
		if frozen := pending.Kind == box.ActionExec && row.State == protocol.BoxPaused; !frozen && pending.Set != workflow.Name {
			return pending.Kind + " action " + key
		}
	}
	return w.models.boxes.waitingExec()
}

func (w *world) leftover() string {
	v := w.leader.view()
	for key := range rules.Timers.Scan(v, "", "") {
		return "the timer " + key
	}
	for key := range rules.Actions.Scan(v, "", "") {
		return "action " + key
	}
	for _, m := range w.models.all {
		if what := m.open(); what != "" {
			return what
		}
	}
	return ""
}

// audit compares the leader's rows with the models, and with those of a server that has only folded the log.
func (w *world) audit() {
	if w.failure != nil {
		return
	}
	if w.auditor.server == nil {
		w.auditor.start()
	} else {
		w.auditor.server.stepper.Step(context.Background(), []engine.Request{{}}, 0)
	}
	v := w.leader.view()
	w.wantRows(copyRows(w.leader.disk.rows, nil, nil), w.auditor.disk.rows, "rebuilt")
	w.models.drafts.compare(v)
	w.models.holds.compare(v)
}
