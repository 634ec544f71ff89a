package conversation

import (
	"cmp"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

// Added says where a message went.
type Added struct {
	Index int64  `json:"index"`
	Box   string `json:"box"`
	Mark  string `json:"mark"`
}

// CheckPost refuses a request that no state would accept.
func CheckPost(r protocol.PostRequest) error {
	if err := cmp.Or(CheckID("id", r.ID), CheckWords(&r.Text, r.Attachments, r.Serves)); err != nil || !IsBlank(r.Text, r.Attachments) {
		return err
	}
	return protocol.Invalid("text", "give the message, on standard input at the command line", "is blank, and nothing is attached")
}

// Post adds an agent's message. Its answer is an Added.
type Post struct {
	ID      string
	Content events.Sealed
	Mark    string // the id for the snapshot of the box's files
}

// Decide implements rules.Command.
func (c Post) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	existing, err := find(v, call.Actor, c.ID)
	if err != nil {
		return rules.Decision{}, err
	}
	added, drafts, err := c.add(v, call, opening{Conversation: existing}, func(m events.SealedMessage) events.Payload {
		return &events.ConversationPosted{SealedMessage: m}
	})
	return rules.Decision{Events: drafts, Answer: func(*state.View) any { return added }}, err
}

func (c Post) add(v *state.View, call rules.Call, to opening, payload func(events.SealedMessage) events.Payload) (Added, []rules.NewEvent, error) {
	if err := retention.CheckKeys(v, &c.Content); err != nil {
		return Added{}, nil, err
	}
	if to.mark == "" { // and otherwise the box is about to boot from it
		its, err := box.Usable(v, call.Actor, to.Box, box.MayExec)
		if err != nil {
			return Added{}, nil, err
		}
		requested, err := its.RequestSnapshot(c.Mark, events.SnapshotMark, call.Now)
		if err != nil {
			return Added{}, nil, err
		}
		to.mark, to.drafts = c.Mark, append(to.drafts, requested)
	}
	message := to.event(payload(events.SealedMessage{Index: to.Length, Content: c.Content, Mark: to.mark}))
	return Added{to.Length, to.Box, to.mark}, append(to.drafts, message), nil
}

// Exists reports whether the id is taken, by anyone.
func Exists(v *state.View, id string) bool {
	_, exists := conversations.Get(v, id)
	return exists
}

// Send returns the events of a person's message. If its conversation does not exist, they begin it as start says.
func (c Post) Send(v *state.View, call rules.Call, start Start) (Added, []rules.NewEvent, error) {
	r := start.Request
	existing, err := find(v, call.Actor, c.ID)
	to := opening{Conversation: existing}
	if err == nil {
		err = existing.checkExpected(v, call.Actor, r)
	} else if r.Box != "" || r.ForkOf != nil || r.FreshOf != nil {
		to, err = start.open(v, call)
	}
	if err != nil {
		return Added{}, nil, err
	}
	return c.add(v, call, to, func(m events.SealedMessage) events.Payload { return &events.ConversationSent{SealedMessage: m} })
}

// checkExpected keeps a message from going to a conversation in another box, or of another origin, than its sender has in mind.
func (c Conversation) checkExpected(v *state.View, actor string, r protocol.StartConversationRequest) error {
	if r.Box != "" {
		if named, err := box.Reach(v, actor, r.Box, box.MayShow); err != nil {
			return err
		} else if named.ID != c.Box {
			return protocol.Errorf(protocol.CodeNameInUse, "leave the box out, or write the draft under another id", "the conversation %s belongs to box %s", c.ID, c.Box)
		}
	}
	fork, fresh := r.ForkOf, r.FreshOf
	sameFork := fork == nil || c.ForkedFrom != nil && *c.ForkedFrom == events.ForkedFrom{ConversationID: fork.ConversationID, Index: *fork.Keep, Files: fork.Files}
	sameFresh := fresh == nil || c.FreshOf != nil && c.FreshOf.Of == fresh.ConversationID && c.FreshOf.Kind == fresh.Kind
	if !sameFork || !sameFresh {
		return protocol.Errorf(protocol.CodeNameInUse, "write the draft without an origin, or under a new id", "the conversation %s has begun, and its origin cannot change", c.ID)
	}
	return nil
}
