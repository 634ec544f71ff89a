package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// StartConversation begins a conversation, and waits for the box of its own if it gets one.
func (c *Client) StartConversation(ctx context.Context, r protocol.StartConversationRequest) (protocol.Conversation, error) {
	return command[protocol.Conversation](ctx, c, protocol.OpConversationStart, r)
}

// Post adds an agent's message to a conversation.
func (c *Client) Post(ctx context.Context, r protocol.PostRequest) (protocol.Message, error) {
	return command[protocol.Message](ctx, c, protocol.OpConversationPost, r)
}

// Conversation reads a conversation with its messages, through all the pages.
func (c *Client) Conversation(ctx context.Context, r protocol.ConversationRequest) (protocol.Transcript, error) {
	for earlier := []protocol.Message{}; ; {
		page, err := query[protocol.Transcript](ctx, c, protocol.OpConversationGet, r)
		if page.Messages = append(earlier, page.Messages...); err != nil || page.Next == 0 {
			return page, err
		}
		earlier, r.From = page.Messages, page.Next
	}
}

// Conversations lists those of a box, or with none of all boxes, oldest first and through all the pages.
func (c *Client) Conversations(ctx context.Context, box string) ([]protocol.Conversation, error) {
	all := []protocol.Conversation{}
	for r := (protocol.ConversationListRequest{Box: box}); ; {
		page, err := query[protocol.ConversationPage](ctx, c, protocol.OpConversationList, r)
		if err != nil {
			return nil, err
		}
		if all, r.After = append(all, page.Conversations...), page.Next; page.Next == 0 {
			return all, nil
		}
	}
}

// ApplyConversation merges the edits of a fresh start into the workspace of its origin. It is safe to repeat.
func (c *Client) ApplyConversation(ctx context.Context, r protocol.ApplyConversationRequest) (protocol.Merge, error) {
	return query[protocol.Merge](ctx, c, protocol.OpConversationApply, r)
}
