package simulation

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
)

// model follows the log, and never the rows, with its own idea of what one part of the product may do.
type model interface {
	// event sees each event, with the end of its subject.
	event(id string, fact rules.Fact)
	// accepted then sees the keyed requests of the same commit, in the order in which they were decided.
	accepted(command rules.Command, answer []byte, now time.Time)
	// committed checks what must hold between commits.
	committed()
	// open names something that has not ended, if there is any.
	open() string
}

// passive is the part of a model that it has no use for.
type passive struct{}

func (passive) accepted(rules.Command, []byte, time.Time) {}

func (passive) committed() {}

func (passive) open() string { return "" }

type models struct {
	world   *world
	chain   chainModel
	keys    keyModel
	actions *actionModel
	boxes   *boxModel
	holds   *holdModel
	drafts  *draftModel
	devices *deviceModel
	runs    *runModel
	all     []model
}

func newModels(w *world) models {
	m := models{
		world: w, chain: chainModel{revisions: map[string]uint64{}}, keys: keyModel{asked: map[string]*keyed{}},
		actions: newActionModel(w), boxes: newBoxModel(w), holds: newHoldModel(w), drafts: newDraftModel(w), devices: newDeviceModel(w), runs: newRunModel(w),
	}
	m.all = []model{m.actions, m.boxes, m.holds, m.drafts, m.devices, m.runs}
	return m
}

// follow is called at the instant at which a commit is stored.
func (m *models) follow(stored []byte) {
	w := m.world
	var commit events.Commit
	if err := json.Unmarshal(stored, &commit, jsontext.AllowDuplicateNames(true)); err != nil {
		w.fail(ErrBrokenChain, "%s is no commit: %v", stored, err)
	}
	m.chain.follow(w, &commit, stored)
	m.keys.follow(w, &commit)
	for i := range commit.Events {
		event := &commit.Events[i]
		payload, err := event.Payload()
		if err != nil {
			w.fail(ErrBrokenChain, "event %d cannot be read: %v", event.Position, err)
		}
		if w.Events[event.Type]++; w.Trace != nil {
			w.trace("  %d.%d %s %s %s", commit.Number, event.Position, event.Subject, event.Type, event.Data)
		}
		_, id, _ := strings.Cut(event.Subject, "/")
		for i := 0; i < len(m.all) && w.failure == nil; i++ {
			m.all[i].event(id, rules.Fact{Event: event, Payload: payload})
		}
	}
	for i := 0; i < len(m.all) && w.failure == nil; i++ {
		for _, answer := range commit.Answers {
			m.all[i].accepted(m.keys.asked[answer.Key].command, answer.Value, commit.Time)
		}
		m.all[i].committed()
	}
}

type chainModel struct {
	number, position, epoch uint64
	hash                    string
	time                    time.Time
	revisions               map[string]uint64
}

func (m *chainModel) follow(w *world, commit *events.Commit, stored []byte) {
	if len(commit.Events) > 0 && commit.Events[0].Type == new(events.LogEpochStarted).EventType() {
		m.epoch++
	}
	if m.number++; commit.Number != m.number || commit.Previous != m.hash || commit.Epoch != m.epoch || commit.Time.Before(m.time) {
		w.fail(ErrBrokenChain, "after %s of epoch %d at %v comes %.250s", m.hash, m.epoch, m.time, stored)
	}
	sum := sha256.Sum256(stored)
	m.hash, m.time = hex.EncodeToString(sum[:]), commit.Time
	for _, event := range commit.Events {
		m.position++
		m.revisions[event.Subject]++
		if event.Position != m.position || event.Revision != m.revisions[event.Subject] || event.Cause >= event.Position || !event.Time.Equal(m.time) {
			w.fail(ErrBrokenChain, "position %d and revision %d were due, and not %+v", m.position, m.revisions[event.Subject], event)
		}
	}
}

type keyModel struct{ asked map[string]*keyed }

// keyed is a request with a key. No run repeats one after the key's day is over.
type keyed struct {
	command  rules.Command
	stored   []byte // its answer in the log
	first    *engine.Result
	accepted bool // as some caller has been told
}

func (m keyModel) follow(w *world, commit *events.Commit) {
	for _, answer := range commit.Answers {
		k := m.asked[answer.Key]
		if k.stored != nil {
			w.fail(ErrRepeated, "%s, a %T, took effect again in commit %d", answer.Key, k.command, commit.Number)
		}
		k.stored = answer.Value
	}
}

type claimState int

const (
	claimOpen claimState = iota
	claimLapsed
	claimReported
	claimAnswered // and its worker has been told that the report counted
)

// actionModel knows who holds each action, unless the rules have dropped it, which no event says.
type actionModel struct {
	passive
	world  *world
	claims map[uint64]claimState
	held   map[string]rules.Fact // the open claim of each action
	epoch  uint64                // the position at which the latest began
}

func newActionModel(w *world) *actionModel {
	return &actionModel{world: w, claims: map[uint64]claimState{}, held: map[string]rules.Fact{}}
}

func (m *actionModel) holds(claim uint64) bool { return m.claims[claim] == claimOpen }

func (m *actionModel) event(id string, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.LogEpochStarted:
		m.epoch = fact.Position
	case *events.ActionClaimed:
		if earlier, held := m.held[id]; held {
			m.world.fail(ErrStaleResult, "action %s was claimed at %d while the claim %d stood", id, fact.Position, earlier.Position)
		}
		m.claims[fact.Position], m.held[id] = claimOpen, fact
	case *events.ActionCompleted:
		m.end(id, fact, claimReported)
	case *events.ActionFailed:
		if p.Class != events.FailureUnknown {
			m.end(id, fact, claimReported)
		} else if claim := m.end(id, fact, claimLapsed); claim.Event != nil && claim.Position > m.epoch && fact.Time.Sub(claim.Time) < action.Lease {
			m.world.fail(ErrStaleResult, "the claim %d was taken from a live worker before its lease had ended", claim.Position)
		}
	}
}

func (m *actionModel) end(id string, fact rules.Fact, as claimState) rules.Fact {
	claim, held := m.held[id]
	if !held || claim.Position != fact.Cause {
		m.world.fail(ErrStaleResult, "event %d ends the claim %d, which does not hold action %s", fact.Position, fact.Cause, id)
	}
	m.claims[fact.Cause] = as
	delete(m.held, id)
	return claim
}
