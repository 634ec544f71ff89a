package service

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/workers/provider"
)

// MakeFolder implements protocol.OpFileMkdir.
func (s *Service) MakeFolder(ctx context.Context, caller Caller, r protocol.PathRequest) (protocol.FileInfo, error) {
	return s.changeFiles(ctx, caller, fileChange{
		op: protocol.OpFileMkdir, request: r, at: r, kind: events.ChangeMkdir, story: r.Path, result: r.Path,
		do: func(files provider.FileManager, at provider.Place) (protocol.FileInfo, error) {
			return files.MakeFolder(ctx, at)
		},
	})
}

// MoveFile implements protocol.OpFileMove.
func (s *Service) MoveFile(ctx context.Context, caller Caller, r protocol.MoveFileRequest) (protocol.FileInfo, error) {
	if err := box.CheckPath("to", r.To); err != nil {
		return protocol.FileInfo{}, err
	}
	return s.changeFiles(ctx, caller, fileChange{
		op: protocol.OpFileMove, request: r, at: r.PathRequest, kind: events.ChangeMove, story: []string{r.Path, r.To}, result: r.To,
		do: func(files provider.FileManager, at provider.Place) (protocol.FileInfo, error) {
			return files.Move(ctx, at, r.To)
		},
	})
}

// RemoveFile implements protocol.OpFileRemove.
func (s *Service) RemoveFile(ctx context.Context, caller Caller, r protocol.RemoveFileRequest) (protocol.Empty, error) {
	_, err := s.changeFiles(ctx, caller, fileChange{
		op: protocol.OpFileRemove, request: r, at: r.PathRequest, kind: events.ChangeRemove, story: r.Path, tree: r.Recursive,
		do: func(files provider.FileManager, at provider.Place) (protocol.FileInfo, error) {
			return protocol.FileInfo{}, files.Delete(ctx, at, r.Recursive)
		},
	})
	return protocol.Empty{}, err
}

// fileChange is stored as a transfer without content, so that the same rules hold for it.
type fileChange struct {
	op      string
	request any
	at      protocol.PathRequest
	kind    events.FileChange
	tree    bool
	story   any    // what is sealed as its path
	result  string // the path that the answer describes, if any
	do      func(provider.FileManager, provider.Place) (protocol.FileInfo, error)
}

func (s *Service) changeFiles(ctx context.Context, caller Caller, c fileChange) (file protocol.FileInfo, _ error) {
	if err := checkPlace(c.at); err != nil {
		return file, err
	}
	path, err := s.Vault.SealJSON(caller.Actor, vault.Commands, c.story)
	if err != nil {
		return file, err
	}
	start := box.StartTransfer{ID: ident.New(), Box: c.at.Box, Direction: events.IntoBox, Path: path, Tree: c.tree, Change: c.kind}
	started, err := submit[box.StartedTransfer](ctx, s, caller, change{op: c.op, request: c.request, private: true, command: start})
	if err != nil {
		return file, err
	}
	if started.ID != start.ID {
		// A repeat must not act again: by now the path may name something else.
		if err := s.awaitTransfer(ctx, started); err != nil || c.result == "" {
			return file, err
		}
		return s.Stat(ctx, caller, protocol.PathRequest{Box: started.Box, Path: c.result, User: c.at.User})
	}
	defer s.keepAlive(ctx, caller, box.TransferHeartbeat{ID: start.ID})()
	err = s.withFiles(ctx, started.Box, c.at, func(files boxFiles) error {
		manager, err := files.manager()
		if err == nil {
			file, err = c.do(manager, files.at)
		}
		return err
	})
	return file, cmp.Or(err, s.finishTransfer(ctx, caller, box.FinishTransfer{ID: start.ID}, err))
}

// awaitTransfer returns the outcome of an earlier request.
func (s *Service) awaitTransfer(ctx context.Context, earlier box.StartedTransfer) error {
	var finished events.TransferFinished
	for query := (protocol.EventsRequest{Box: earlier.Box, Subject: earlier.Subject(), Type: finished.EventType(), Wait: true}); ; {
		// The caller may have the right to copy and not to read the log, and learns only of their own request.
		page, err := s.Events(ctx, System, query)
		if err != nil {
			return err
		}
		if query.After = page.Through; len(page.Events) == 0 {
			continue
		}
		if err := json.Unmarshal(page.Events[0].Data, &finished); err != nil || finished.Error == nil {
			return err
		}
		return protocol.Errorf(protocol.Code(finished.Error.Code), "look at the files, and use a new key to try again", "the first request with this key failed")
	}
}
