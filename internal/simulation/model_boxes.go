package simulation

import (
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
)

type boxModel struct {
	passive
	world   *world
	all     map[string]*modelBox
	named   map[string]*modelBox // those that are not leaving
	kept    map[string]bool      // snapshots and restore points
	changed []*modelBox          // in this commit

	execs, forForks, trashed []string // ids for users to choose from
}

type modelBox struct {
	id, name             string
	life                 int
	expires              time.Time
	leaving, ended, lost bool
	running, paused      bool
	restorePoint         string
	holders, execs       map[string]bool
}

func newBoxModel(w *world) *boxModel {
	return &boxModel{world: w, all: map[string]*modelBox{}, named: map[string]*modelBox{}, kept: map[string]bool{}}
}

func (m *boxModel) want(holds bool, b *modelBox, fact rules.Fact, why string) {
	if !holds {
		m.world.fail(ErrBox, "%s of %s at %d: %s", fact.Type, b.id, fact.Position, why)
	}
}

func (m *boxModel) event(id string, fact rules.Fact) {
	b := m.all[fact.Box]
	if p, creates := fact.Payload.(*events.BoxBootRequested); creates {
		if b != nil {
			m.world.fail(ErrRepeated, "box %s was created again", id)
		}
		b = &modelBox{id: id, expires: p.ExpiresAt, holders: map[string]bool{}, execs: map[string]bool{}}
		m.all[id] = b
		m.enter(b, fact, p.Name)
	}
	if b != nil {
		m.changed = append(m.changed, b)
		m.life(b, fact)
		m.power(b, fact)
		m.work(b, id, fact)
	}
}

func (m *boxModel) enter(b *modelBox, fact rules.Fact, name string) {
	m.want(m.named[name] == nil, b, fact, "a live box has its name")
	if b.name, b.leaving, b.ended, b.lost = name, false, false, false; name != "" {
		m.named[name] = b
	}
}

func (m *boxModel) leave(b *modelBox) {
	if b.leaving, b.running = true, false; m.named[b.name] == b {
		delete(m.named, b.name)
	}
}

func (m *boxModel) life(b *modelBox, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.BoxExtended:
		b.expires = p.ExpiresAt
	case *events.BoxRemoveRequested:
		m.want(!b.ended, b, fact, "it has ended")
		m.want(b.leaving || p.Reason != events.ReasonExpired || !fact.Time.Before(b.expires), b, fact, "its lifetime is not over")
		m.want(b.leaving || p.Reason != events.ReasonClosed || len(b.holders)+len(b.execs) == 0, b, fact, "it is still in use")
		m.leave(b)
	case *events.BoxRemoved:
		m.want(b.leaving && !b.ended, b, fact, "no removal was under way")
		if b.ended = true; p.RestorePoint != "" {
			b.restorePoint, m.kept[p.RestorePoint] = p.RestorePoint, true
			m.trashed = append(m.trashed, b.id)
		}
	case *events.BoxGone:
		m.leave(b)
		b.ended, b.lost = true, true
	case *events.BoxFound:
		m.want(b.lost, b, fact, "it was not lost")
		m.enter(b, fact, p.Name)
	case *events.BoxUndeleteRequested:
		m.want(b.ended && m.kept[p.From], b, fact, "it has not ended, or has no restore point")
		b.life, b.expires = b.life+1, p.ExpiresAt
		m.enter(b, fact, p.Name)
	}
}

func (m *boxModel) power(b *modelBox, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.BoxBooted, *events.BoxResumed:
		m.want(!b.leaving, b, fact, "it is leaving")
		b.running, b.paused = true, false
	case *events.BoxObserved:
		b.running, b.paused = p.State == "running", p.State == "paused"
	case *events.BoxPauseRequested:
		m.want(p.Reason == events.ReasonRequested || len(b.execs) == 0, b, fact, "a command runs")
	case *events.BoxPaused:
		b.running, b.paused = false, true
	case *events.BoxSlept:
		b.running, b.paused = false, false
	}
}

func (m *boxModel) work(b *modelBox, id string, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.BoxAttached:
		b.holders[p.Holder] = true
	case *events.BoxDetached:
		m.want(b.holders[p.Holder], b, fact, "that holder is not attached")
		delete(b.holders, p.Holder)
	case *events.BoxClosed:
		m.want(len(b.holders) == 0, b, fact, "it still has a holder")
	case *events.ExecRequested:
		if fact.Revision != 1 {
			m.world.fail(ErrRepeated, "the command %s was requested again", id)
		}
		b.execs[id], m.execs = true, append(m.execs, id)
	case *events.ExecFinished:
		m.want(b.execs[id], b, fact, "that command had ended")
		m.want(p.ExitCode == nil || m.world.provider.ranIn[id] != "", b, fact, "that command never ran")
		delete(b.execs, id)
	case *events.SnapshotRequested:
		if p.ForFork {
			m.forForks = append(m.forForks, id)
		}
	case *events.SnapshotSaved:
		m.kept[id] = true
	case *events.SnapshotDropped:
		delete(m.kept, id)
	}
}

func (m *boxModel) committed() {
	for _, b := range m.changed {
		if b.leaving && len(b.holders)+len(b.execs) > 0 {
			m.world.fail(ErrBox, "%s is leaving, and still has %v and %v", b.id, b.holders, b.execs)
		}
	}
	m.changed = m.changed[:0]
	for name := range m.kept {
		if !m.world.provider.saved[name] {
			m.world.fail(ErrBox, "the ledger keeps something that the provider lacks, among %v", sortedKeys(m.kept))
		}
	}
}

// waitingExec names a command that has not ended, although its box is not paused.
func (m *boxModel) waitingExec() string {
	for _, id := range sortedKeys(m.all) {
		if b := m.all[id]; len(b.execs) > 0 && !b.paused {
			return "a command in " + id
		}
	}
	return ""
}

func (m *boxModel) open() string {
	for _, id := range sortedKeys(m.all) {
		if !m.all[id].ended {
			return "box " + id
		}
	}
	return first("snapshot ", m.kept)
}

func first[V any](kind string, open map[string]V) string {
	if len(open) == 0 {
		return ""
	}
	return kind + sortedKeys(open)[0]
}
