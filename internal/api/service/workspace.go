package service

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

// emptyArchiveSize is that of tar's end mark.
const emptyArchiveSize = 1024

// StoreUpload keeps an archive for a box to start from.
func (s *Service) StoreUpload(ctx context.Context, caller Caller, folder string, archive io.Reader) (upload protocol.Upload, err error) {
	if folder != "" {
		if err := box.CheckPath("the folder", folder); err != nil {
			return upload, err
		}
	}
	start := box.StartUpload{ID: ident.New(), Node: s.Node, Folder: strings.ToValidUTF8(folder, "\ufffd")}
	if _, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: start}); err != nil {
		return upload, err
	}
	size, err := s.Boxes.StoreUpload(start.ID, archive)
	return protocol.Upload{ID: start.ID, Size: size}, asTransferFailure(ctx, err)
}

// asTransferFailure also takes what a broken connection gives, although that has ended ctx too.
func asTransferFailure(ctx context.Context, err error) error {
	if err == nil || protocol.CodeOf(err) != "" || errors.Is(err, ctx.Err()) || reserve.IsNoSpace(err) {
		return err
	}
	return protocol.Errorf(protocol.CodeTransferFailed, "see with `berth show` that the box is still there, and copy the files again",
		"the transfer was cut off: %s", scrub.Line(err.Error()))
}

// findWork returns a box whose workspace can be read, and the restore point that holds that if the box has ended.
func (s *Service) findWork(ctx context.Context, caller Caller, ref string) (row box.Box, restorePoint string, err error) {
	if err := s.letRemovalEnd(ctx, caller, ref, box.MayDiff); err != nil {
		return row, "", err
	}
	err = s.Engine.Read(ctx, func(v *state.View) (err error) {
		if row, err = box.Reach(v, caller.Actor, ref, box.MayDiff); err == nil && row.State.Ended() {
			var point box.Snapshot
			point, err = row.FindRestorePoint(v)
			restorePoint = point.ID
		}
		if absence := row.Absence(v); err == nil && absence != nil {
			return absence
		}
		return err
	})
	if err == nil && row.State == protocol.BoxBooting {
		err = protocol.Errorf(protocol.CodeUnavailable, "try again once it runs", "box %s is still booting", row.ID)
	} else if err == nil && row.Disowned {
		err = row.NotAdopted()
	}
	return row, restorePoint, err
}

// DownloadStart writes the archive that a box's workspace began as.
func (s *Service) DownloadStart(ctx context.Context, caller Caller, ref string, to io.Writer) error {
	row, _, err := s.findWork(ctx, caller, ref)
	if err != nil {
		return err
	}
	if row.Spec.Upload == "" {
		_, err := to.Write(make([]byte, emptyArchiveSize))
		return err
	}
	archive, err := s.Boxes.ReadUpload(row.Spec.Upload)
	return send(ctx, to, archive, err)
}

// DownloadWorkspace writes a box's workspace, or else its restore point, as an archive.
func (s *Service) DownloadWorkspace(ctx context.Context, caller Caller, ref string, to io.Writer) error {
	row, restorePoint, err := s.findWork(ctx, caller, ref)
	if err != nil {
		return err
	}
	if _, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.ReadWork{Box: row.ID}}); err != nil {
		return err
	}
	archive, err := s.Boxes.ReadWorkspace(ctx, row, restorePoint)
	if errors.Is(err, provider.ErrNoSaved) {
		return protocol.Errorf(protocol.CodeNoRestorePoint, "`berth snapshots` lists what is kept", "provider %s no longer has the restore point of box %s", row.Spec.Provider, row.ID)
	}
	return send(ctx, to, archive, err)
}

func send(ctx context.Context, to io.Writer, archive io.ReadCloser, err error) error {
	if err == nil {
		defer archive.Close()
		_, err = io.Copy(to, archive)
	}
	return asTransferFailure(ctx, err)
}

// MarkApplied implements protocol.OpBoxApplied.
func (s *Service) MarkApplied(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Box, error) {
	return submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxApplied, request: r, command: box.MarkApplied(r)})
}
