package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sync/semaphore"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/workers/provider"
)

// MergeParts is what the service needs to apply fresh starts.
type MergeParts struct {
	scratch string
	// turn admits one merge at a time, since each takes the room of a workspace and moves the base of the next.
	turn *semaphore.Weighted
}

// NewMergeParts takes a folder that each start of a server clears.
func NewMergeParts(scratch string) MergeParts { return MergeParts{scratch, semaphore.NewWeighted(1)} }

// ApplyConversation implements protocol.OpConversationApply. A repeat after a crash at any step finishes it.
func (s *Service) ApplyConversation(ctx context.Context, caller Caller, r protocol.ApplyConversationRequest) (answer protocol.Merge, err error) {
	if err := conversation.CheckID("id", r.ID); err != nil {
		return answer, err
	}
	if err := s.Merges.turn.Acquire(ctx, 1); err != nil {
		return answer, err
	}
	defer s.Merges.turn.Release(1)
	begin := conversation.BeginApply{ID: r.ID, Snapshot: ident.New()}
	merge, err := engine.Do[box.Merge](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: begin})
	if err != nil {
		return answer, err
	}
	defer s.dropUnpinned(ctx, begin.Snapshot)
	if err := errors.Join(s.awaitSaved(ctx, merge.Edited), os.MkdirAll(s.Merges.scratch, 0o700)); err != nil {
		return answer, err
	}
	read := func(row box.Box, saved string) func() (io.ReadCloser, error) {
		return func() (io.ReadCloser, error) {
			if saved != "" { // which a drain may have taken to another node
				snapshot, err := s.awaitSnapshot(ctx, saved, func(box.Snapshot) bool { return true })
				if row.Spec.Node = snapshot.Spec.Node; err != nil {
					return nil, err
				}
			}
			archive, err := s.Boxes.ReadWorkspace(ctx, row, saved)
			return archive, asTransferFailure(ctx, err)
		}
	}
	// Saved files are read by way of the origin, as the two boxes have one provider and that one is live.
	work, err := changes.LoadFiles(ctx, s.Merges.scratch, changes.Source{
		Box: cmp.Or(merge.From.Spec.Name, merge.From.ID), Start: read(merge.Into, merge.Base), Workspace: read(merge.Into, merge.Edited),
	})
	if err != nil {
		return answer, err
	}
	defer func() { err = errors.Join(err, work.Close()) }()
	edits, err := work.MergeInto(read(merge.Into, ""))
	if err != nil {
		return answer, err
	}
	answer = protocol.Merge{Box: merge.Into.ID, Ignored: work.Ignored, Notes: work.Notes}
	for _, f := range work.Files {
		answer.Files = append(answer.Files, protocol.MergedFile{Path: f.Path, Status: f.Status})
	}
	if r.DryRun {
		return answer, nil
	}
	return answer, s.edit(ctx, caller, box.FinishMerge{Merge: merge, Result: events.BoxMerged{Conversation: r.ID, Files: len(answer.Files)}}, edits)
}

// edit stores the intent, changes the workspace, and stores that it has.
func (s *Service) edit(ctx context.Context, caller Caller, finish box.FinishMerge, edits []changes.Edit) error {
	start := box.StartMerge{Into: finish.Into.ID, Conversation: finish.Result.Conversation}
	if _, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: start}); err != nil {
		return err
	}
	wanted := make([]provider.Edit, len(edits))
	for i, edit := range edits {
		wanted[i] = provider.Edit{Path: edit.Path, Was: provider.Entry(edit.Was), Becomes: provider.Entry(edit.Becomes), Content: edit.Content}
	}
	if err := s.Boxes.Edit(ctx, finish.Into, wanted); errors.Is(err, provider.ErrStale) {
		return protocol.Errorf(protocol.CodeApplyConflict, "nothing was changed; apply again, after `berth sleep` on that box if its programs go on writing",
			"in box %s a file that was to be changed has just been written or is open for writing, or something else is in its way", finish.Into.ID)
	} else if err != nil {
		return asTransferFailure(ctx, err)
	}
	_, err := engine.Do[any](context.WithoutCancel(ctx), s.Engine, engine.Request{Actor: caller.Actor, Command: finish})
	return err
}
