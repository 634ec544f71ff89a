// Package conversation keeps the messages that people and agents exchange about a box, and where each exchange came from.
//
// A conversation has no rights of its own: they are those on its box. A fork shares the rows of the messages that it keeps.
package conversation

import (
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "conversation"

	subjectPrefix = "conversation/"
	// A page ends at either. With the one message that takes it past, the answer still fits a NATS message.
	pageRows  = 1000
	pageBytes = 4 << 20
)

// Rules is the rules.Set of conversations.
type Rules struct{ rules.Passive }

// Conversation is one row.
type Conversation struct {
	protocol.Conversation
	Forks int `json:"forks,omitzero"` // how many lie between it and a conversation that is none
}

// Message is one as it is kept.
type Message struct {
	events.SealedMessage
	Role  string    `json:"role"`
	Actor string    `json:"actor"`
	Time  time.Time `json:"time"`
}

var (
	conversations = state.NewTable[Conversation]("conversation")
	messages      = state.NewIndex[Message]("conversation-message")
	// started has each id twice: under no box and under its own, and then the position of its first event.
	started = state.NewIndex[string]("conversation-started")
)

func messageKey(id string, index int64) string { return id + "/" + state.NumberKey(uint64(index)) }

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	id, ours := strings.CutPrefix(fact.Subject, subjectPrefix)
	if !ours {
		return
	}
	add := func(role string, message events.SealedMessage) {
		messages.Put(tx, messageKey(id, message.Index), Message{message, role, fact.Actor, fact.Time})
		if c, exists := conversations.Get(&tx.View, id); exists {
			c.Length, c.UpdatedAt = message.Index+1, fact.Time
			conversations.Put(tx, id, c)
		}
	}
	switch p := fact.Payload.(type) {
	case *events.ConversationStarted:
		c := Conversation{Conversation: protocol.Conversation{
			ID: id, Box: fact.Box, StartedBy: fact.Actor, StartedAt: fact.Time, UpdatedAt: fact.Time, ConversationStarted: *p,
		}}
		if p.ForkedFrom != nil {
			origin, _ := conversations.Get(&tx.View, p.ForkedFrom.ConversationID)
			c.Length, c.Forks = p.ForkedFrom.Index, origin.Forks+1
		}
		conversations.Put(tx, id, c)
		started.Put(tx, "/"+state.NumberKey(fact.Position), id)
		started.Put(tx, fact.Box+"/"+state.NumberKey(fact.Position), id)
	case *events.ConversationSent:
		add("user", p.SealedMessage)
	case *events.ConversationPosted:
		add("agent", p.SealedMessage)
	}
}

func (c Conversation) event(payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: subjectPrefix + c.ID, Box: c.Box, Payload: payload}
}

// Describe returns the conversation as callers see it.
func (c Conversation) Describe(v *state.View) protocol.Conversation {
	its, _ := box.Boxes.Get(v, c.Box)
	c.BoxName = its.Spec.Name
	return c.Conversation
}

func (c Conversation) allows(v *state.View, actor string, right box.Right) bool {
	its, exists := box.Boxes.Get(v, c.Box)
	return exists && its.Allows(access.Of(v, actor), right)
}

// find treats a conversation that the actor may not see as one that does not exist.
func find(v *state.View, actor, id string) (Conversation, error) {
	c, exists := conversations.Get(v, id)
	if !exists || !c.allows(v, actor, box.MayShow) {
		return Conversation{}, protocol.Errorf(protocol.CodeConversationNotFound,
			"`berth conversation ls` lists them; `berth conversation start` and `berth draft send` begin one, given --box", "no conversation that you can see has the id %s", id)
	}
	return c, nil
}

// Open returns a conversation whose messages the actor may read: as one who takes part, or as one who reads the box's logs.
func Open(v *state.View, actor, id string) (Conversation, error) {
	c, err := find(v, actor, id)
	if err == nil && !c.allows(v, actor, box.MayExec) && !c.allows(v, actor, box.MayLogs) {
		return Conversation{}, protocol.Errorf(protocol.CodeForbidden, "the owner of its box can share that with the action logs or exec", "%s may not read the conversation %s", actor, id)
	}
	return c, err
}

// Message returns one of the first Length, unless a repair has lost it.
func (c Conversation) Message(v *state.View, index int64) (Message, bool) {
	for range c.Forks {
		if c.ForkedFrom != nil && index < c.ForkedFrom.Index {
			c, _ = conversations.Get(v, c.ForkedFrom.ConversationID)
		}
	}
	return messages.Get(v, messageKey(c.ID, index))
}

// Page returns messages from an index on, and where the next page starts if any.
func (c Conversation) Page(v *state.View, from int64) (page []Message, next int64) {
	for index, size := from, 0; index < c.Length; index++ {
		if index-from == pageRows || size >= pageBytes {
			return page, index
		}
		if message, kept := c.Message(v, index); kept {
			page, size = append(page, message), size+message.Content.Size
		}
	}
	return page, 0
}

// Describe returns all of the message but what is sealed.
func (m Message) Describe(v *state.View) protocol.Message {
	described := protocol.Message{Index: m.Index, Role: m.Role, Actor: m.Actor, Time: m.Time}
	var mark box.Snapshot
	if mark, described.NoMark = box.FindMark(v, m.Mark); described.NoMark == "" {
		described.Mark = mark.ID
	}
	return described
}

// List returns a page of the conversations that an actor may see.
func List(v *state.View, actor string, r protocol.ConversationListRequest) (page protocol.ConversationPage, err error) {
	var only box.Box
	if r.Box != "" {
		if only, err = box.Reach(v, actor, r.Box, box.MayShow); err != nil {
			return page, err
		}
	}
	looked := 0
	for key, id := range started.Scan(v, only.ID+"/", state.NumberKey(r.After+1)) {
		if looked++; looked > pageRows {
			page.Next = state.KeyNumber(key) - 1
			break
		}
		if c, err := find(v, actor, id); err == nil {
			page.Conversations = append(page.Conversations, c.Describe(v))
		}
	}
	return page, nil
}
