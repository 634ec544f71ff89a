package client

import (
	"context"
	"iter"

	"github.com/berthworks/berth/events/protocol"
)

// WriteDraft replaces one of the caller's drafts. A conflict is an answer, and no error.
func (c *Client) WriteDraft(ctx context.Context, r protocol.WriteDraftRequest) (protocol.DraftAnswer, error) {
	return command[protocol.DraftAnswer](ctx, c, protocol.OpDraftWrite, r)
}

// ClearDraft ends one of the caller's drafts.
func (c *Client) ClearDraft(ctx context.Context, r protocol.ClearDraftRequest) (protocol.DraftAnswer, error) {
	return command[protocol.DraftAnswer](ctx, c, protocol.OpDraftClear, r)
}

// SendDraft makes a draft the next message of its conversation, and clears it.
func (c *Client) SendDraft(ctx context.Context, r protocol.SendDraftRequest) (protocol.SentDraft, error) {
	return command[protocol.SentDraft](ctx, c, protocol.OpDraftSend, r)
}

// Draft reads the caller's draft for a conversation.
func (c *Client) Draft(ctx context.Context, id string) (protocol.DraftAnswer, error) {
	return query[protocol.DraftAnswer](ctx, c, protocol.OpDraftGet, protocol.DraftRequest{ID: id})
}

// Drafts lists the caller's drafts through all the pages, with the counter as it stood at the first.
func (c *Client) Drafts(ctx context.Context) (protocol.DraftPage, error) {
	all, err := query[protocol.DraftPage](ctx, c, protocol.OpDraftList, protocol.DraftListRequest{})
	for err == nil && all.Next != 0 {
		var page protocol.DraftPage
		page, err = query[protocol.DraftPage](ctx, c, protocol.OpDraftList, protocol.DraftListRequest{Before: all.Next})
		all.Drafts, all.Next = append(all.Drafts, page.Drafts...), page.Next
	}
	return all, err
}

// DraftHistory yields the revisions of a draft, newest first, and an error last if there is one.
func (c *Client) DraftHistory(ctx context.Context, id string) iter.Seq2[protocol.Draft, error] {
	return func(yield func(protocol.Draft, error) bool) {
		for r := (protocol.DraftHistoryRequest{ID: id}); ; {
			page, err := query[protocol.DraftPage](ctx, c, protocol.OpDraftHistory, r)
			if err != nil {
				yield(protocol.Draft{}, err)
				return
			}
			for _, revision := range page.Drafts {
				if !yield(revision, nil) {
					return
				}
			}
			if r.Before = page.Next; page.Next == 0 {
				return
			}
		}
	}
}

// WatchDrafts waits up to 30 seconds for the caller's drafts to differ from how they stood at a revision.
func (c *Client) WatchDrafts(ctx context.Context, after uint64) (protocol.DraftChanges, error) {
	return query[protocol.DraftChanges](ctx, c, protocol.OpDraftWatch, protocol.WatchDraftsRequest{After: after})
}
