package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/state"
)

func conversationOps() []Op {
	return []Op{
		define(protocol.OpDraftSend, Command, Members, (*Service).SendDraft, "Make one of the caller's drafts the next message of its conversation"),
		define(protocol.OpConversationStart, Command, Members, (*Service).StartConversation, "Begin a conversation in a box, as a fork, or as a fresh start").open(),
		define(protocol.OpConversationPost, Command, Members, (*Service).Post, "Add an agent's message, and mark the box's files"),
		define(protocol.OpConversationGet, Query, Readers, (*Service).Conversation, "Read a conversation and its messages"),
		define(protocol.OpConversationList, Query, Readers, (*Service).ListConversations, "List conversations"),
		define(protocol.OpConversationApply, Control, Members, (*Service).ApplyConversation, "Merge the edits of a fresh start into its origin's workspace"),
	}
}

// StartConversation implements protocol.OpConversationStart.
func (s *Service) StartConversation(ctx context.Context, caller Caller, r protocol.StartConversationRequest) (begun protocol.Conversation, err error) {
	if err := conversation.CheckStart(r); err != nil {
		return begun, err
	}
	start := conversation.Start{Request: r, NewBox: ident.New()}
	start.Request.ConversationID = cmp.Or(r.ConversationID, ident.New())
	if start.Copy, err = s.copyFor(ctx, caller, start, r); err != nil {
		return begun, err
	}
	if begun, err = submit[protocol.Conversation](ctx, s, caller, change{op: protocol.OpConversationStart, request: r, command: start}); err != nil {
		s.dropIfRefused(ctx, start.Copy, err)
		return begun, err
	}
	return begun, s.awaitOwnBox(ctx, begun.Box, "the conversation "+begun.ID+" has begun")
}

// copyFor has the files copied that a start needs, if any. A copy that a crash leaves unused expires.
func (s *Service) copyFor(ctx context.Context, caller Caller, start conversation.Start, request any) (string, error) {
	if !start.NeedsCopy() {
		return "", nil
	}
	if start.Copy = ident.New(); caller.RequestKey != "" {
		caller.RequestKey = ident.Derive(caller.RequestKey, "copy")
	}
	id, err := submit[string](ctx, s, caller, change{op: protocol.OpConversationStart, request: request, command: conversation.Prepare{Start: start}})
	if err != nil {
		return "", err
	}
	return id, s.awaitSaved(ctx, id)
}

// dropIfRefused leaves a copy alone if the request may yet be made again under the same key.
func (s *Service) dropIfRefused(ctx context.Context, copied string, err error) {
	if copied != "" && isRefusal(err) {
		s.dropUnpinned(ctx, copied)
	}
}

// isRefusal reports whether a command has surely stored nothing, and is not to be given again as it is.
func isRefusal(err error) bool {
	unsure := []protocol.Code{"", protocol.CodeUnavailable, protocol.CodeOverloaded, protocol.CodeDiskFull, protocol.CodeLogDamaged}
	return !slices.Contains(unsure, protocol.CodeOf(err))
}

// awaitOwnBox waits for a box that was made for a conversation. If that fails, done says what holds all the same.
func (s *Service) awaitOwnBox(ctx context.Context, id, done string) error {
	row, err := s.awaitBox(ctx, id, func(b seenBox) bool { return b.State != protocol.BoxBooting })
	if err != nil || row.Boot != "" {
		return err
	}
	failure := row.EndError()
	failure.Message = done + ", but " + failure.Message
	return failure
}

// SendDraft implements protocol.OpDraftSend.
func (s *Service) SendDraft(ctx context.Context, caller Caller, r protocol.SendDraftRequest) (sent protocol.SentDraft, err error) {
	if err := cmp.Or(conversation.CheckID("id", r.ID), draft.CheckRevision("revision", r.Revision)); err != nil {
		return sent, err
	}
	send, err := s.prepareSend(ctx, caller, r)
	if err != nil {
		return sent, err
	}
	// Also with no draft to send, since that is how a repeat finds things.
	outcome, err := submit[draft.Outcome](ctx, s, caller, change{op: protocol.OpDraftSend, request: []any{r, caller.ID}, command: send})
	if isRefusal(err) || err == nil && outcome.Sent == nil {
		s.Vault.Discard(&send.Message.Content)
	}
	if err != nil {
		s.dropIfRefused(ctx, send.Start.Copy, err)
		return sent, err
	} else if send.Start.Copy != "" {
		s.dropUnpinned(ctx, send.Start.Copy)
	}
	if sent.DraftAnswer, err = s.answerDraft(ctx, caller, outcome); err != nil || outcome.Sent == nil {
		return sent, err
	}
	transcript, err := s.onceMarked(ctx, caller, r.ID, *outcome.Sent)
	if err == nil {
		sent.Conversation, sent.Message = &transcript.Conversation, &transcript.Messages[0]
	}
	return sent, err
}

// prepareSend seals the words of the draft as a message's, and has the files copied if that message sets an origin.
func (s *Service) prepareSend(ctx context.Context, caller Caller, r protocol.SendDraftRequest) (send draft.Send, err error) {
	var begun bool
	found, err := s.readDrafts(ctx, func(v *state.View) []draft.Version {
		begun = conversation.Exists(v, r.ID)
		return currentDraft(v, caller, r.ID)
	})
	if err != nil {
		return send, err
	}
	current := append(found, protocol.Draft{})[0]
	send = draft.Send{Owner: caller.drafter(), Revision: *cmp.Or(r.Revision, &current.Revision), Message: conversation.Post{ID: r.ID, Mark: ident.New()}}
	if len(found) == 0 || send.Revision != current.Revision {
		return send, nil
	}
	send.Start = conversation.Start{NewBox: ident.New(), Request: protocol.StartConversationRequest{
		ConversationID: r.ID, Box: r.Box, ForkOf: current.ForkOf, FreshOf: current.FreshOf, Isolated: current.ForkOf != nil || current.FreshOf != nil,
	}}
	if !begun {
		if caller.RequestKey != "" { // since a repeat may find a later revision, with another origin
			caller.RequestKey = ident.Derive(caller.RequestKey, fmt.Sprint(current.Revision))
		}
		if send.Start.Copy, err = s.copyFor(ctx, caller, send.Start, r); err != nil {
			return send, err
		}
	}
	content, err := json.Marshal(&words{Text: current.Text, Attachments: current.Attachments, Serves: current.Serves})
	if err == nil {
		send.Message.Content, err = s.Vault.Seal(caller.Actor, events.ClassMessages, content)
	}
	return send, err
}

// Post implements protocol.OpConversationPost.
func (s *Service) Post(ctx context.Context, caller Caller, r protocol.PostRequest) (message protocol.Message, err error) {
	if err := conversation.CheckPost(r); err != nil {
		return message, err
	}
	content, err := json.Marshal(&words{Text: r.Text, Attachments: r.Attachments, Serves: r.Serves})
	if err != nil {
		return message, err
	}
	post := conversation.Post{ID: r.ID, Mark: ident.New()}
	if post.Content, err = s.Vault.Seal(caller.Actor, events.ClassMessages, content); err != nil {
		return message, err
	}
	added, err := submitWords[conversation.Added](ctx, s, caller, events.ClassMessages, content, change{op: protocol.OpConversationPost, request: r.ID, command: post})
	if isRefusal(err) {
		s.Vault.Discard(&post.Content)
	}
	if err != nil {
		return message, err
	}
	transcript, err := s.onceMarked(ctx, caller, r.ID, added)
	if err != nil {
		return message, err
	}
	return transcript.Messages[0], nil
}

// onceMarked returns a conversation with one message, once its files are kept. A mark that fails leaves the message as it is.
func (s *Service) onceMarked(ctx context.Context, caller Caller, id string, added conversation.Added) (protocol.Transcript, error) {
	_, err := s.awaitSnapshot(ctx, added.Mark, func(row box.Snapshot) bool { return row.State != box.SnapshotSaving })
	if err == nil {
		err = s.awaitOwnBox(ctx, added.Box, "the message was sent")
	}
	if err != nil {
		return protocol.Transcript{}, err
	}
	return s.transcribe(ctx, caller, id, func(v *state.View, c conversation.Conversation) ([]conversation.Message, int64) {
		message, _ := c.Message(v, added.Index)
		return []conversation.Message{message}, 0
	})
}

// Conversation implements protocol.OpConversationGet.
func (s *Service) Conversation(ctx context.Context, caller Caller, r protocol.ConversationRequest) (protocol.Transcript, error) {
	if err := cmp.Or(conversation.CheckID("id", r.ID), conversation.CheckNumber("from", &r.From, 0, "give the index of a message")); err != nil {
		return protocol.Transcript{}, err
	}
	return s.transcribe(ctx, caller, r.ID, func(v *state.View, c conversation.Conversation) ([]conversation.Message, int64) {
		return c.Page(v, r.From)
	})
}

func (s *Service) transcribe(ctx context.Context, caller Caller, id string,
	choose func(*state.View, conversation.Conversation) (page []conversation.Message, next int64),
) (t protocol.Transcript, err error) {
	var page []conversation.Message
	if err := s.Engine.Read(ctx, func(v *state.View) error {
		c, err := conversation.Open(v, caller.Actor, id)
		if err != nil {
			return err
		}
		page, t.Next = choose(v, c)
		t.Conversation, t.Messages = c.Describe(v), make([]protocol.Message, len(page))
		for i, message := range page {
			t.Messages[i] = message.Describe(v)
		}
		return nil
	}); err != nil {
		return t, err
	}
	for i := range page {
		var said words
		err := s.Vault.UnsealJSON(&page[i].Content, &said)
		message := &t.Messages[i]
		if message.Erased = protocol.CodeOf(err) == protocol.CodeContentErased; err != nil && !message.Erased {
			return t, err
		}
		message.Text, message.Attachments, message.Serves = said.Text, said.Attachments, said.Serves
	}
	return t, nil
}

// ListConversations implements protocol.OpConversationList.
func (s *Service) ListConversations(ctx context.Context, caller Caller, r protocol.ConversationListRequest) (page protocol.ConversationPage, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) (err error) {
		page, err = conversation.List(v, caller.Actor, r)
		return err
	})
	return page, err
}
