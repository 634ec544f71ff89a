package draft

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/state"
)

// Send turns one revision of a draft into a message, and clears it. Its answer is an Outcome.
type Send struct {
	Owner Owner
	// Revision is the one whose words Message holds, or that the caller named if that was not current. It is 0 for neither.
	Revision uint64
	Message  conversation.Post
	Start    conversation.Start
}

// Decide implements rules.Command.
func (c Send) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := c.Owner.check(v); err != nil {
		return rules.Decision{}, err
	}
	id := c.Message.ID
	switch current, exists := heads.Get(v, c.Owner.key(id)); {
	case !exists && c.Revision == 0:
		return rules.Decision{}, protocol.Errorf(protocol.CodeDraftNotFound, "write one with `berth draft write`", "you have no draft for %s", id)
	case current.Revision != c.Revision || c.Message.Content.Key == "":
		return c.Owner.conflict(v, id)
	}
	added, drafts, err := c.Message.Send(v, call, c.Start)
	if err != nil {
		return rules.Decision{}, err
	}
	cleared := &events.DraftCleared{Conversation: id, Revision: Counter(v) + 1, Sent: true}
	return answering(Outcome{Counter: cleared.Revision, Sent: &added}, append(drafts, rules.NewEvent{Subject: c.Owner.Subject(), Payload: cleared})...)
}
