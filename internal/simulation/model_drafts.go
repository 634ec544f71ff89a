package simulation

import (
	"cmp"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/state"
)

// draftModel decides each request on drafts by itself, and wants the same answer.
type draftModel struct {
	passive
	world   *world
	counter uint64
	current map[shelfKey]modelDraft
	used    []shelfKey
	// messages is how many the log has of each conversation, and sent how many there should be in all.
	messages     map[string]int64
	stored, sent int
}

type shelfKey struct {
	owner draft.Owner
	id    string
}

// modelDraft is zero for none.
type modelDraft struct {
	revision uint64
	since    int64
	words    string
}

func newDraftModel(w *world) *draftModel {
	return &draftModel{world: w, current: map[shelfKey]modelDraft{}, messages: map[string]int64{}}
}

func (m *draftModel) event(id string, fact rules.Fact) {
	if message, ok := fact.Payload.(*events.ConversationSent); ok {
		if message.Index != m.messages[id] {
			m.world.fail(ErrDraft, "message %d of %s comes after %d others", message.Index, id, m.messages[id])
		}
		m.messages[id]++
		m.stored++
	}
}

func (m *draftModel) accepted(command rules.Command, answer []byte, now time.Time) {
	var key shelfKey
	var conflict bool
	stale := func(base *uint64) bool { return base != nil && *base != m.current[key].revision }
	switch c := command.(type) {
	case draft.Write:
		key = shelfKey{c.Owner, c.ID}
		if conflict = stale(c.Base); !conflict && c.Content == nil {
			m.clear(key)
		} else if !conflict {
			m.counter++
			since := cmp.Or(m.current[key].since, now.UnixMilli())
			m.current[key], m.used = modelDraft{m.counter, *cmp.Or(c.Since, &since), string(c.Content.Data)}, append(m.used, key)
		}
	case draft.Clear:
		key = shelfKey{c.Owner, c.ID}
		if conflict = m.current[key].revision != 0 && stale(c.Revision); !conflict {
			m.clear(key)
		}
	case draft.Send:
		key = shelfKey{c.Owner, c.Message.ID}
		if conflict = stale(&c.Revision); !conflict {
			m.clear(key)
			m.sent++
		}
	default:
		return
	}
	got := decode[draft.Outcome](m.world, answer)
	wanted := m.current[key]
	if !conflict {
		wanted.words = "" // which the writer has
	}
	if got.Conflict != conflict || got.Counter != m.counter || asModel(got.Draft) != wanted {
		m.world.fail(ErrDraft, "%T on %v got %s, and not conflict %v, counter %d and %+v", command, key, answer, conflict, m.counter, wanted)
	}
}

func asModel(version *draft.Version) modelDraft {
	if version == nil {
		return modelDraft{}
	}
	return modelDraft{version.Revision, version.Since, string(version.Content.Data)}
}

func (m *draftModel) clear(key shelfKey) {
	if _, exists := m.current[key]; exists {
		m.counter++
		delete(m.current, key)
	}
}

func (m *draftModel) committed() {
	if m.stored != m.sent {
		m.world.fail(ErrDraft, "%d drafts were sent, and the log has %d messages", m.sent, m.stored)
	}
}

func (m *draftModel) compare(v *state.View) {
	for _, key := range m.used {
		if got := asModel(key.owner.Current(v, key.id)); got != m.current[key] || draft.Counter(v) != m.counter {
			m.world.fail(ErrDraft, "%v is %+v at %d, and not %+v at %d", key, got, draft.Counter(v), m.current[key], m.counter)
		}
	}
}
