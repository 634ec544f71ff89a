package service

import (
	"cmp"
	"context"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

const (
	defaultListEntries = 1000
	maxListCursor      = 8192
)

func fileOps() []Op {
	return []Op{
		define(protocol.OpFileList, Query, Members, (*Service).ListFiles, "List a folder in a box, waking the box if need be"),
		define(protocol.OpFileMkdir, Command, Members, (*Service).MakeFolder, "Make a folder in a box, with its parents"),
		define(protocol.OpFileMove, Command, Members, (*Service).MoveFile, "Give a file or folder in a box another path"),
		define(protocol.OpFileRemove, Command, Members, (*Service).RemoveFile, "Delete a file or folder in a box"),
	}
}

// Stat implements protocol.OpFileStat.
func (s *Service) Stat(ctx context.Context, caller Caller, r protocol.PathRequest) (info protocol.FileInfo, err error) {
	err = s.lookAtFiles(ctx, caller, r, func(ctx context.Context, files boxFiles) error {
		manager, err := files.manager()
		if err == nil {
			info, err = manager.Describe(ctx, files.at)
		}
		if protocol.CodeOf(err) == protocol.CodeCannotEnforce && files.isPlain() {
			info, err = files.Stat(ctx, r.Path)
		}
		return err
	})
	return info, err
}

// ListFiles implements protocol.OpFileList.
func (s *Service) ListFiles(ctx context.Context, caller Caller, r protocol.ListFilesRequest) (list protocol.FileList, err error) {
	switch {
	case r.Depth < 0 || r.Depth > protocol.MaxListDepth:
		return list, protocol.Invalid("depth", "list the deeper folders by themselves", "must be from 1 to %d", protocol.MaxListDepth)
	case r.Limit < 0 || r.Limit > protocol.MaxListEntries:
		return list, protocol.Invalid("limit", "ask for the rest with after", "must be from 1 to %d", protocol.MaxListEntries)
	case len(r.After) > maxListCursor:
		return list, protocol.Invalid("after", "leave it out for the first page", "must be the next of a page")
	}
	err = s.lookAtFiles(ctx, caller, r.PathRequest, func(ctx context.Context, files boxFiles) error {
		manager, err := files.manager()
		if err == nil {
			list, err = manager.List(ctx, files.at, cmp.Or(r.Depth, 1), cmp.Or(r.Limit, defaultListEntries), r.After)
		}
		return err
	})
	return list, err
}

func (s *Service) wakeForFiles(ctx context.Context, caller Caller, at protocol.PathRequest) (id string, _ error) {
	if err := checkPlace(at); err != nil {
		return "", err
	}
	woken, err := engine.Do[protocol.Box](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.Power{Box: at.Box, To: events.PowerRunning, ForFiles: true}})
	return woken.ID, err
}

func (s *Service) lookAtFiles(ctx context.Context, caller Caller, at protocol.PathRequest, look func(context.Context, boxFiles) error) error {
	id, err := s.wakeForFiles(ctx, caller, at)
	if err != nil {
		return err
	}
	return s.withFiles(ctx, id, at, func(files boxFiles) error {
		// Nothing keeps the box from being paused meanwhile.
		ctx, cancel := context.WithTimeout(ctx, teardownWait)
		defer cancel()
		return look(ctx, files)
	})
}

// WatchFiles calls follow once no later change can be missed. The watch wakes the box but does not keep it awake, and
// fails when the box's processes end or the caller loses the right to copy.
func (s *Service) WatchFiles(ctx context.Context, caller Caller, r protocol.WatchRequest, follow func(next func() (protocol.FileChange, error)) error) error {
	id, err := s.wakeForFiles(ctx, caller, r.PathRequest)
	if err != nil {
		return err
	}
	allowed := func(v *state.View) error { return box.MayWatch(v, caller.Actor, id) }
	err = s.watching(ctx, engine.BoxScope(id), allowed, func(ctx context.Context) error {
		return s.withFiles(ctx, id, r.PathRequest, func(files boxFiles) error {
			manager, err := files.manager()
			if err != nil {
				return err
			}
			var changes provider.Changes
			if changes, err = manager.Watch(ctx, files.at, r.Recursive, r.Describe); err != nil {
				return err
			}
			defer changes.Close()
			return follow(changes.Next)
		})
	})
	if protocol.CodeOf(err) == protocol.CodeTransferFailed { // the cut may be noticed before the event that caused it
		return cmp.Or(s.Engine.ReadLocal(ctx, allowed), err)
	}
	return err
}
