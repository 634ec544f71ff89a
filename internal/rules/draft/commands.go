package draft

import (
	"cmp"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

const maxDrafts = 1000

// Outcome is the answer to a command. It may be stored in the log, so it holds nothing in the clear.
type Outcome struct {
	// Draft lacks its content after a write, whose caller has that.
	Draft    *Version            `json:"draft,omitzero"`
	Conflict bool                `json:"conflict,omitzero"`
	Counter  uint64              `json:"counter"`
	Sent     *conversation.Added `json:"sent,omitzero"`
}

func answering(outcome Outcome, drafts ...rules.NewEvent) (rules.Decision, error) {
	return rules.Decision{Events: drafts, Answer: func(*state.View) any { return outcome }}, nil
}

func (o Owner) conflict(v *state.View, id string) (rules.Decision, error) {
	return answering(Outcome{Draft: o.Current(v, id), Conflict: true, Counter: Counter(v)})
}

func (o Owner) check(v *state.View) error {
	if o.isActive(v) {
		return nil
	}
	return protocol.Errorf(protocol.CodeUnauthenticated, "ask an admin for a new one", "the token has been revoked or has expired")
}

// CheckRevision refuses what no draft can have had. None passes.
func CheckRevision(field string, revision *uint64) error {
	return conversation.CheckNumber(field, revision, 1, "give the revision that the draft had when you read it, or leave it out")
}

// CheckWrite refuses a request that no state would accept.
func CheckWrite(r protocol.WriteDraftRequest) error {
	return cmp.Or(conversation.CheckID("id", r.ID), conversation.CheckWords(r.Text, r.Attachments, r.Serves), CheckRevision("base", r.Base),
		conversation.CheckNumber("since", r.Since, 0, "give a time in Unix milliseconds"), conversation.CheckOrigin(r.ID, true, r.ForkOf, r.FreshOf))
}

// CheckClear refuses a request that no state would accept.
func CheckClear(r protocol.ClearDraftRequest) error {
	return cmp.Or(conversation.CheckID("id", r.ID), CheckRevision("revision", r.Revision))
}

// Write replaces a draft, or with no Content clears it. Its request has passed CheckWrite.
type Write struct {
	Owner   Owner
	ID      string
	Base    *uint64
	Since   *int64
	Content *events.Sealed
}

// Decide implements rules.Command.
func (c Write) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := cmp.Or(c.Owner.check(v), retention.CheckKeys(v, c.Content)); err != nil {
		return rules.Decision{}, err
	}
	current, exists := heads.Get(v, c.Owner.key(c.ID))
	switch {
	case c.Base != nil && *c.Base != current.Revision:
		return c.Owner.conflict(v, c.ID)
	case c.Content == nil:
		return Clear{Owner: c.Owner, ID: c.ID}.Decide(v, call)
	case !exists:
		if sum, _ := shelves.Get(v, c.Owner.key("")); sum.Count >= maxDrafts {
			return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "send or clear some of those in `berth draft ls`", "%s has %d drafts, the most allowed", c.Owner.Name, maxDrafts)
		}
		current.Since = call.Now.UnixMilli()
	}
	written := &events.DraftWritten{Conversation: c.ID, Revision: Counter(v) + 1, Since: *cmp.Or(c.Since, &current.Since), Content: *c.Content}
	version := &Version{ID: c.ID, Revision: written.Revision, Since: written.Since, Written: call.Now.UnixMilli()}
	return answering(Outcome{Draft: version, Counter: written.Revision}, rules.NewEvent{Subject: c.Owner.Subject(), Payload: written})
}

// Clear ends a draft. Its request has passed CheckClear.
type Clear struct {
	Owner    Owner
	ID       string
	Revision *uint64
}

// Decide implements rules.Command.
func (c Clear) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if err := c.Owner.check(v); err != nil {
		return rules.Decision{}, err
	}
	switch current, exists := heads.Get(v, c.Owner.key(c.ID)); {
	case !exists:
		return answering(Outcome{Counter: Counter(v)})
	case c.Revision != nil && *c.Revision != current.Revision:
		return c.Owner.conflict(v, c.ID)
	}
	cleared := &events.DraftCleared{Conversation: c.ID, Revision: Counter(v) + 1}
	return answering(Outcome{Counter: cleared.Revision}, rules.NewEvent{Subject: c.Owner.Subject(), Payload: cleared})
}
