package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The names of the operations on conversations.
const (
	OpConversationStart = "conversation.start"
	OpConversationPost  = "conversation.post"
	OpConversationGet   = "conversation.get"
	OpConversationList  = "conversation.list"
	OpConversationApply = "conversation.apply"
)

// CodeConversationNotFound means that no conversation which the caller may see has that id.
const CodeConversationNotFound Code = "conversation_not_found"

// Conversation is an exchange of messages about one box.
type Conversation struct {
	ID        string    `json:"id"`
	Box       string    `json:"box"`
	BoxName   string    `json:"boxName"`
	StartedBy string    `json:"startedBy"`
	StartedAt time.Time `json:"startedAt"`
	UpdatedAt time.Time `json:"updatedAt"`
	Length    int64     `json:"length" doc:"How many messages it has, with those that a fork has kept."`
	events.ConversationStarted
}

// Message is one turn of a conversation.
type Message struct {
	Index       int64     `json:"index" doc:"From 0."`
	Role        string    `json:"role" enum:"user,agent" doc:"Whether it was sent from a draft, or posted."`
	Actor       string    `json:"actor"`
	Time        time.Time `json:"time"`
	Text        string    `json:"text"`
	Attachments []string  `json:"attachments"`
	Serves      *Serves   `json:"serves,omitzero"`
	Erased      bool      `json:"erased,omitzero" doc:"Its text, attachments and recipient are no more."`
	Mark        string    `json:"mark,omitempty" doc:"The snapshot of the box's files at this message, while that is kept."`
	NoMark      string    `json:"noMark,omitempty" doc:"Otherwise why there is none."`
}

// StartConversationRequest begins a conversation in a box, or from another conversation.
type StartConversationRequest struct {
	ConversationID string   `json:"conversationId,omitempty" doc:"By default a random one."`
	Box            string   `json:"box,omitempty" doc:"For a conversation without an origin."`
	ForkOf         *ForkOf  `json:"forkOf,omitzero"`
	FreshOf        *FreshOf `json:"freshOf,omitzero"`
	Isolated       bool     `json:"isolated,omitzero" doc:"Boot a box of its own, with a copy of the files. A fresh start needs that, and a fork with the files of then always gets it."`
}

// PostRequest adds an agent's message.
type PostRequest struct {
	ID          string   `json:"id"`
	Text        string   `json:"text"`
	Attachments []string `json:"attachments,omitempty"`
	Serves      *Serves  `json:"serves,omitzero"`
}

// ConversationRequest asks for a conversation and a page of its messages.
type ConversationRequest struct {
	ID   string `json:"id"`
	From int64  `json:"from,omitzero" doc:"The index of the first message."`
}

// Transcript is a conversation with some of its messages, oldest first.
type Transcript struct {
	Conversation
	Messages []Message `json:"messages"`
	Next     int64     `json:"next,omitzero" doc:"Set when there are more: ask again with this as from."`
}

// ConversationListRequest asks for a page of conversations, oldest first.
type ConversationListRequest struct {
	Box   string `json:"box,omitempty"`
	After uint64 `json:"after,omitzero" doc:"The previous page's next."`
}

// ConversationPage is one page of conversations.
type ConversationPage struct {
	Conversations []Conversation `json:"conversations"`
	Next          uint64         `json:"next,omitzero" doc:"Set when there may be more: ask again with this as after."`
}

// ApplyConversationRequest merges the edits of a fresh start into the workspace of its origin.
type ApplyConversationRequest struct {
	ID     string `json:"id"`
	DryRun bool   `json:"dryRun,omitzero"`
}

// Merge is what an apply has changed in the origin, or would.
type Merge struct {
	Box     string       `json:"box" doc:"The origin's."`
	Files   []MergedFile `json:"files"`
	Ignored int          `json:"ignored" doc:"How many files the workspace's ignore rules leave out."`
	Notes   []string     `json:"notes"`
}

// MergedFile is one that a Merge changes.
type MergedFile struct {
	Path   string `json:"path"`
	Status string `json:"status" enum:"added,modified,deleted"`
}
