package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

func draftOps() []Op {
	return append([]Op{
		define(protocol.OpDraftWrite, Command, Members, (*Service).WriteDraft, "Replace one of the caller's drafts").open(),
		define(protocol.OpDraftClear, Command, Members, (*Service).ClearDraft, "End one of the caller's drafts").open(),
		define(protocol.OpDraftGet, Query, Members, (*Service).Draft, "Read one of the caller's drafts"),
		define(protocol.OpDraftList, Query, Members, (*Service).ListDrafts, "List the caller's drafts, newest first"),
		define(protocol.OpDraftWatch, Query, Members, (*Service).WatchDrafts, "Wait up to 30 seconds for a change to the caller's drafts"),
		define(protocol.OpDraftHistory, Query, Members, (*Service).DraftHistory, "List the revisions of one of the caller's drafts, newest first"),
	}, conversationOps()...)
}

// words is the sealed content of a draft or a message.
type words struct {
	Text        string            `json:"text"`
	Attachments []string          `json:"attachments,omitempty"`
	Serves      *protocol.Serves  `json:"serves,omitzero"`
	ForkOf      *protocol.ForkOf  `json:"forkOf,omitzero"`
	FreshOf     *protocol.FreshOf `json:"freshOf,omitzero"`
}

func (w words) asDraft(version draft.Version) protocol.Draft {
	return protocol.Draft{
		ID: version.ID, Text: w.Text, Attachments: append([]string{}, w.Attachments...), Serves: w.Serves, ForkOf: w.ForkOf, FreshOf: w.FreshOf,
		Since: version.Since, UpdatedAt: version.Written, Revision: version.Revision,
	}
}

func (c Caller) drafter() draft.Owner { return draft.Owner{Name: c.Actor, Token: c.ID} }

// submitWords is submit for a request with words in it. Their digest is under a key of their own class, or they could
// still be guessed after their erasure. It also tells two tokens of one name apart.
func submitWords[Answer any](ctx context.Context, s *Service, caller Caller, class events.Class, content []byte, c change) (answer Answer, err error) {
	request := engine.Request{Actor: caller.Actor, Command: c.command, Key: caller.RequestKey}
	if request.Key != "" {
		rest, err := s.digests(caller, c)
		if err != nil {
			return answer, err
		}
		if request.Digests, err = s.Vault.Digests(caller.Actor, class, fmt.Append(content, rest[0], caller.ID)); err != nil {
			return answer, err
		}
	}
	return engine.Do[Answer](ctx, s.Engine, request)
}

// WriteDraft implements protocol.OpDraftWrite.
func (s *Service) WriteDraft(ctx context.Context, caller Caller, r protocol.WriteDraftRequest) (answer protocol.DraftAnswer, err error) {
	if err := draft.CheckWrite(r); err != nil {
		return answer, err
	}
	typed := words{*r.Text, r.Attachments, r.Serves, r.ForkOf, r.FreshOf}
	content, err := json.Marshal(&typed)
	if err != nil {
		return answer, err
	}
	write := draft.Write{Owner: caller.drafter(), ID: r.ID, Base: r.Base, Since: r.Since}
	if !conversation.IsBlank(typed.Text, typed.Attachments) {
		sealed, err := s.Vault.Seal(caller.Actor, events.ClassDrafts, content)
		if write.Content = &sealed; err != nil {
			return answer, err
		}
	}
	rest := &protocol.WriteDraftRequest{ID: r.ID, Base: r.Base, Since: r.Since}
	outcome, err := submitWords[draft.Outcome](ctx, s, caller, events.ClassDrafts, content, change{op: protocol.OpDraftWrite, request: rest, command: write})
	if isRefusal(err) || err == nil && outcome.Conflict {
		s.Vault.Discard(write.Content)
	}
	if err != nil {
		return answer, err
	} else if outcome.Conflict || outcome.Draft == nil {
		return s.answerDraft(ctx, caller, outcome)
	}
	return protocol.DraftAnswer{Draft: new(typed.asDraft(*outcome.Draft)), Revision: outcome.Counter}, nil
}

// ClearDraft implements protocol.OpDraftClear.
func (s *Service) ClearDraft(ctx context.Context, caller Caller, r protocol.ClearDraftRequest) (protocol.DraftAnswer, error) {
	if err := draft.CheckClear(r); err != nil {
		return protocol.DraftAnswer{}, err
	}
	command := draft.Clear{Owner: caller.drafter(), ID: r.ID, Revision: r.Revision}
	outcome, err := submit[draft.Outcome](ctx, s, caller, change{op: protocol.OpDraftClear, request: command, command: command})
	if err != nil {
		return protocol.DraftAnswer{}, err
	}
	return s.answerDraft(ctx, caller, outcome)
}

func (s *Service) answerDraft(ctx context.Context, caller Caller, outcome draft.Outcome) (answer protocol.DraftAnswer, err error) {
	if answer.Revision = outcome.Counter; outcome.Draft != nil {
		var current protocol.Draft
		current, err = s.unsealDraft(*outcome.Draft)
		if answer.Draft = &current; protocol.CodeOf(err) == protocol.CodeContentErased { // an erasure has moved it since
			answer, err = s.Draft(ctx, caller, protocol.DraftRequest{ID: outcome.Draft.ID})
		}
	}
	answer.Conflict = outcome.Conflict
	return answer, err
}

func (s *Service) unsealDraft(version draft.Version) (protocol.Draft, error) {
	var typed words
	err := s.Vault.UnsealJSON(&version.Content, &typed)
	return typed.asDraft(version), err
}

// readDrafts unseals what choose returns. It chooses again if an erasure has come between the two.
func (s *Service) readDrafts(ctx context.Context, choose func(*state.View) []draft.Version) ([]protocol.Draft, error) {
	var missing string
	for {
		var chosen []draft.Version
		var moved bool
		if err := s.Engine.Read(ctx, func(v *state.View) error {
			chosen, moved = choose(v), missing != "" && retention.IsErased(v, missing)
			return nil
		}); err != nil {
			return nil, err
		}
		drafts, failed, err := s.unsealDrafts(chosen)
		if protocol.CodeOf(err) != protocol.CodeContentErased {
			return drafts, err
		} else if missing != "" && (!moved || failed.Content.Key == missing) {
			return nil, protocol.Errorf(protocol.CodeContentErased, "put back the keys and blobs folders of berth's home from a copy, or give the draft up with `berth draft clear`",
				"revision %d of the draft %s has lost its key or its blob", failed.Revision, failed.ID)
		}
		missing = failed.Content.Key
	}
}

func (s *Service) unsealDrafts(versions []draft.Version) (drafts []protocol.Draft, failed draft.Version, err error) {
	drafts = make([]protocol.Draft, len(versions))
	for i, version := range versions {
		if drafts[i], err = s.unsealDraft(version); err != nil {
			return nil, version, err
		}
	}
	return drafts, failed, nil
}

func currentDraft(v *state.View, caller Caller, id string) []draft.Version {
	if current := caller.drafter().Current(v, id); current != nil {
		return []draft.Version{*current}
	}
	return nil
}

// Draft implements protocol.OpDraftGet.
func (s *Service) Draft(ctx context.Context, caller Caller, r protocol.DraftRequest) (answer protocol.DraftAnswer, err error) {
	if err := conversation.CheckID("id", r.ID); err != nil {
		return answer, err
	}
	found, err := s.readDrafts(ctx, func(v *state.View) []draft.Version {
		answer.Revision = draft.Counter(v)
		return currentDraft(v, caller, r.ID)
	})
	if len(found) > 0 {
		answer.Draft = &found[0]
	}
	return answer, err
}

// ListDrafts implements protocol.OpDraftList.
func (s *Service) ListDrafts(ctx context.Context, caller Caller, r protocol.DraftListRequest) (protocol.DraftPage, error) {
	return s.draftPage(ctx, func(v *state.View) ([]draft.Version, uint64) { return caller.drafter().List(v, r.Before) })
}

// DraftHistory implements protocol.OpDraftHistory.
func (s *Service) DraftHistory(ctx context.Context, caller Caller, r protocol.DraftHistoryRequest) (protocol.DraftPage, error) {
	if err := conversation.CheckID("id", r.ID); err != nil {
		return protocol.DraftPage{}, err
	}
	return s.draftPage(ctx, func(v *state.View) ([]draft.Version, uint64) { return caller.drafter().History(v, r.ID, r.Before) })
}

func (s *Service) draftPage(ctx context.Context, read func(*state.View) ([]draft.Version, uint64)) (page protocol.DraftPage, err error) {
	drafts, err := s.readDrafts(ctx, func(v *state.View) (chosen []draft.Version) {
		chosen, page.Next = read(v)
		page.Revision = draft.Counter(v)
		return chosen
	})
	page.Drafts = drafts
	return page, err
}

// WatchDrafts implements protocol.OpDraftWatch.
func (s *Service) WatchDrafts(ctx context.Context, caller Caller, r protocol.WatchDraftsRequest) (changes protocol.DraftChanges, err error) {
	done, err := caller.Follow()
	if err != nil {
		return changes, err
	}
	defer done()
	owner := caller.drafter()
	waitCtx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	err = s.Engine.Await(waitCtx, owner.Subject(), func(v *state.View) (bool, error) {
		if counter := draft.Counter(v); r.After > counter {
			return false, protocol.Invalid("after", "begin again from 0", "is past the counter, which is at %d", counter)
		}
		if draft.IsLost(v, r.After) { // so the caller's copy is of no use
			r.After = 0
			return true, nil
		}
		return owner.Changed(v) > r.After, nil
	})
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return changes, err
	}
	drafts, err := s.readDrafts(ctx, func(v *state.View) (chosen []draft.Version) {
		chosen, changes.IDs, changes.Revision = owner.Changes(v, r.After)
		return chosen
	})
	changes.Drafts = drafts
	return changes, err
}
