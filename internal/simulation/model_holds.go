package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
)

var holdOrder = []events.Hold{
	events.HoldOwner, events.HoldGone, events.HoldMissing, events.HoldTrashed, events.HoldSwap, events.HoldUnreachable, events.HoldLowDisk, events.HoldTransfer,
}

// holdModel works out from their causes which holds must stand, and compares those with what the log has placed.
type holdModel struct {
	world    *world
	pairings map[string]*modelPairing
	started  []string
	deviceOf map[string]string
}

type hold struct {
	events.Hold
	transfer string
}

type modelPairing struct {
	box            *modelBox
	syncs          bool
	placed, caused map[hold]bool
	runs           map[hold]string // of the transfers that are a run's
	answered       time.Time
}

func newHoldModel(w *world) *holdModel {
	return &holdModel{world: w, pairings: map[string]*modelPairing{}, deviceOf: map[string]string{}}
}

func (p *modelPairing) cause(h hold, stands bool) {
	if stands && p.syncs {
		p.caused[h] = true
	} else {
		delete(p.caused, h)
	}
}

func (m *holdModel) event(id string, fact rules.Fact) {
	p := m.pairings[id]
	want := func(holds bool, why string) {
		if !holds {
			m.world.fail(ErrHold, "%s %s of %s at %d: %s", fact.Type, fact.Data, id, fact.Position, why)
		}
	}
	switch e := fact.Payload.(type) {
	case *events.PairingStarted:
		m.started, m.deviceOf[id] = append(m.started, id), e.Device
		m.pairings[id] = &modelPairing{
			box: m.world.models.boxes.all[fact.Box], syncs: e.Mode == events.ModeSync, answered: fact.Time,
			placed: map[hold]bool{}, caused: map[hold]bool{}, runs: map[hold]string{},
		}
	case *events.PairingEnded:
		want(p != nil, "it has ended")
		delete(m.pairings, id)
	case *events.BoxSleepRequested:
		for _, p := range m.pairings {
			if p.box.id == id && e.Reason == events.ReasonRestart {
				p.cause(hold{Hold: events.HoldSwap}, true)
			}
		}
	case *events.PairingHeld:
		h := hold{e.Hold, e.Transfer}
		if want(p != nil && !p.placed[h], "it stands already, or the pairing has ended"); p == nil {
			return
		}
		m.world.Holds[string(e.Hold)]++
		if p.placed[h] = true; e.Run != "" {
			p.runs[h] = e.Run
			p.cause(h, true)
		} else if e.Hold == events.HoldUnreachable {
			want(fact.Time.Sub(p.answered) >= time.Hour, "the box has answered within the hour")
			p.cause(h, true)
		}
	case *events.PairingReleased:
		h := hold{e.Hold, e.Transfer}
		if want(p != nil && p.placed[h], "it does not stand"); p == nil {
			return
		}
		want(e.Hold != events.HoldSwap || p.box.running, "the box does not run")
		if delete(p.placed, h); e.Hold == events.HoldSwap || e.Reason == events.ReasonLeaseExpired || p.runs[h] != "" {
			p.cause(h, false)
			delete(p.runs, h)
		}
	}
}

func (m *holdModel) cause(id string, h hold, stands bool) {
	if p := m.pairings[id]; p != nil {
		p.cause(h, stands)
	}
}

func (m *holdModel) accepted(command rules.Command, answer []byte, now time.Time) {
	switch c := command.(type) {
	case pairing.Pause:
		for _, p := range decode[pairing.Outcome](m.world, answer).Pairings {
			m.cause(p.ID, hold{Hold: events.HoldOwner}, c.Paused)
		}
	case errand.Give:
		if pauses := c.Request.Command == protocol.CommandSyncPause; pauses || c.Request.Command == protocol.CommandSyncResume {
			for _, id := range decode[errand.Given](m.world, answer).Pairings {
				m.cause(id, hold{Hold: events.HoldOwner}, pauses)
			}
		}
	case pairing.Transfer:
		for _, p := range decode[pairing.Outcome](m.world, answer).Pairings {
			m.cause(p.ID, hold{events.HoldTransfer, c.Transfer}, !c.Release)
		}
	case pairing.Answered:
		if p := m.pairings[c.Pairing]; p != nil {
			p.answered = now
			p.cause(hold{Hold: events.HoldUnreachable}, false)
		}
	case pairing.Observe:
		for id, seen := range c.Sightings {
			if seen.Disk == nil {
				continue
			}
			floor := min(max(seen.Disk.TotalBytes*2/100, 5*gib), 20*gib)
			if free := seen.Disk.FreeBytes; free < floor || free >= floor+2*gib {
				m.cause(id, hold{Hold: events.HoldLowDisk}, free < floor)
			}
		}
	}
}

func (m *holdModel) committed() {
	w := m.world
	for _, id := range m.started {
		p := m.pairings[id]
		if p == nil {
			continue
		}
		trashed := p.box.ended && w.models.boxes.kept[p.box.restorePoint]
		p.cause(hold{Hold: events.HoldTrashed}, trashed)
		p.cause(hold{Hold: events.HoldMissing}, p.box.lost)
		p.cause(hold{Hold: events.HoldGone}, p.box.ended && !p.box.lost && !trashed)
		for h, run := range p.runs {
			p.cause(h, w.models.runs.live[run] != nil)
		}
		if !maps.Equal(p.placed, p.caused) {
			w.fail(ErrHold, "%s is held by %v, and the causes are %v", id, p.placed, p.caused)
		}
		if w.models.devices.revoked[m.deviceOf[id]] {
			w.fail(ErrDevice, "%s outlives the revocation of its device", id)
		}
	}
}

func (m *holdModel) open() string { return first("pairing ", m.pairings) }

// compare checks the holds that a person is shown, and their order.
func (m *holdModel) compare(v *state.View) {
	for _, id := range sortedKeys(m.pairings) {
		stand := slices.Collect(maps.Keys(m.pairings[id].caused))
		listed := slices.DeleteFunc(slices.Clone(holdOrder), func(kind events.Hold) bool {
			return !slices.ContainsFunc(stand, func(h hold) bool { return h.Hold == kind })
		})
		if row, _ := pairing.Pairings.Get(v, id); !slices.Equal(row.HeldBy(), listed) {
			m.world.fail(ErrHold, "%s lists %v, and not %v", id, row.HeldBy(), listed)
		}
	}
}
