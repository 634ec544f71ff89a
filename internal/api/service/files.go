package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/workers/provider"
)

// Transfer names a file, or with Tree a folder that travels as a tar archive.
type Transfer struct {
	protocol.PathRequest
	Tree bool
	// These are for a file that is written, as in provider.Storing.
	Mode     uint32
	KeepMode bool
	Metadata map[string]string
}

const maxMetadataKey = 250

func checkPlace(at protocol.PathRequest) error {
	if !utf8.ValidString(at.Path) {
		return protocol.Errorf(protocol.CodeInvalidRequest, "copy the folder that holds it", "the path is not UTF-8")
	}
	return cmp.Or(box.CheckPath("the path", at.Path), box.CheckUser(at.User))
}

func (t Transfer) check() error {
	size := 0
	for key, value := range t.Metadata {
		// The kernel takes attributes below user.overlay for orders to the box's layers.
		if key == "" || len(key) > maxMetadataKey || strings.ContainsRune(key, 0) || strings.HasPrefix(key, "overlay.") || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return protocol.Invalid("metadata", "choose another key", "must be UTF-8, with keys of 1 to %d bytes that have no NUL and do not start with overlay.", maxMetadataKey)
		}
		size += len(key) + len(value)
	}
	if size > protocol.MaxFileMetadata || size > 0 && t.Tree {
		return protocol.Invalid("metadata", "put the rest in a file", "may have %d bytes in all, and only for a single file", protocol.MaxFileMetadata)
	}
	return checkPlace(t.PathRequest)
}

// boxFiles is the way to a path in a box.
type boxFiles struct {
	provider.Files
	at provider.Place
}

// isPlain reports whether provider.Files understands the place.
func (f boxFiles) isPlain() bool {
	return (f.at.User == "" || f.at.User == protocol.RootUser) && f.at.Path != "~" && !strings.HasPrefix(f.at.Path, "~/")
}

func (f boxFiles) manager() (provider.FileManager, error) {
	if manager, is := f.Files.(provider.FileManager); is {
		return manager, nil
	}
	return nil, protocol.Errorf(protocol.CodeCannotEnforce, "run a command in the box instead", "the box's provider can only copy files")
}

func (f boxFiles) fetch(ctx context.Context, tree bool) (io.ReadCloser, error) {
	switch {
	case f.isPlain() && tree:
		return f.ReadTree(ctx, f.at.Path)
	case f.isPlain():
		return f.ReadFile(ctx, f.at.Path)
	}
	manager, err := f.manager()
	if err != nil {
		return nil, err
	}
	return manager.Fetch(ctx, f.at, tree)
}

func (f boxFiles) store(ctx context.Context, how provider.Storing, content io.Reader) (absolute string, _ error) {
	if !f.isPlain() || how.KeepMode || len(how.Metadata) > 0 {
		manager, err := f.manager()
		if err != nil {
			return "", err
		}
		return manager.Store(ctx, f.at, how, content)
	}
	if absolute = path.Clean(f.at.Path); !path.IsAbs(absolute) {
		absolute = path.Join("/workspace", absolute)
	}
	if how.Tree {
		return absolute, f.WriteTree(ctx, f.at.Path, content)
	}
	return absolute, f.WriteFile(ctx, f.at.Path, how.Mode, content)
}

// Download copies a file or folder out of a box.
func (s *Service) Download(ctx context.Context, caller Caller, t Transfer, to io.Writer) error {
	_, err := s.transfer(ctx, caller, t, events.OutOfBox, func(files boxFiles, tally io.Writer) error {
		content, err := files.fetch(ctx, t.Tree)
		return send(ctx, io.MultiWriter(to, tally), content, err)
	})
	return err
}

// Upload copies a file or folder into a box.
func (s *Service) Upload(ctx context.Context, caller Caller, t Transfer, from io.Reader) (protocol.Written, error) {
	var absolute string
	written, err := s.transfer(ctx, caller, t, events.IntoBox, func(files boxFiles, tally io.Writer) (err error) {
		how := provider.Storing{Tree: t.Tree, Mode: t.Mode, KeepMode: t.KeepMode, Metadata: t.Metadata}
		absolute, err = files.store(ctx, how, io.TeeReader(from, tally))
		return err
	})
	written.Path = absolute
	return written, err
}

type tally struct {
	size int64
	hash hash.Hash
}

func (t *tally) Write(p []byte) (int, error) {
	t.size += int64(len(p))
	return t.hash.Write(p)
}

// transfer stores the intent, moves the bytes beside the log, and stores their size and digest.
func (s *Service) transfer(ctx context.Context, caller Caller, t Transfer, direction events.Direction,
	move func(files boxFiles, tally io.Writer) error,
) (protocol.Written, error) {
	if err := t.check(); err != nil {
		return protocol.Written{}, err
	}
	sealed, err := s.Vault.SealJSON(caller.Actor, vault.Commands, t.Path)
	if err != nil {
		return protocol.Written{}, err
	}
	start := box.StartTransfer{ID: ident.New(), Box: t.Box, Direction: direction, Path: sealed, Tree: t.Tree}
	started, err := engine.Do[box.StartedTransfer](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: start})
	if err != nil {
		return protocol.Written{}, err
	}
	defer s.keepAlive(ctx, caller, box.TransferHeartbeat{ID: start.ID})()

	moved := tally{hash: sha256.New()}
	moveErr := s.withFiles(ctx, started.Box, t.PathRequest, func(files boxFiles) error { return move(files, &moved) })
	sum := [sha256.Size]byte(moved.hash.Sum(nil))
	finish := box.FinishTransfer{ID: start.ID}
	finish.Result.Content, _ = s.Vault.Summarize(caller.Actor, moved.size, sum, nil) // without a key, the size will do
	err = s.finishTransfer(ctx, caller, finish, moveErr)
	return protocol.Written{Size: moved.size, SHA256: hex.EncodeToString(sum[:])}, cmp.Or(moveErr, err)
}

func (s *Service) finishTransfer(ctx context.Context, caller Caller, finish box.FinishTransfer, failure error) error {
	if failure != nil {
		// The error's own words may quote the path, which is private.
		finish.Result.Error = rules.FailureOf(protocol.Errorf(Coded(failure).Code, "the caller was told why", "the transfer failed"))
	}
	_, err := engine.Do[any](context.WithoutCancel(ctx), s.Engine, engine.Request{Actor: caller.Actor, Command: finish})
	return err
}

// withFiles reaches a box that has been asked to wake.
func (s *Service) withFiles(ctx context.Context, id string, at protocol.PathRequest, use func(boxFiles) error) error {
	row, err := s.awaitAwake(ctx, id)
	if err != nil {
		return err
	}
	guest, err := s.Boxes.Connect(ctx, row.Box)
	if errors.Is(err, provider.ErrAsleep) || errors.Is(err, provider.ErrNoBox) {
		if row, err = s.wakeUnnoticedSleeper(ctx, row); err == nil {
			guest, err = s.Boxes.Connect(ctx, row.Box)
		}
	}
	if err == nil {
		defer guest.Close()
		err = use(boxFiles{guest, provider.Place{Path: at.Path, User: cmp.Or(at.User, row.Spec.User)}})
	}
	return asTransferFailure(ctx, err)
}

func (s *Service) wakeUnnoticedSleeper(ctx context.Context, row seenBox) (seenBox, error) {
	if err := s.probe(ctx, row.Box); err != nil {
		return row, err
	}
	if _, err := engine.Do[protocol.Box](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: box.Power{Box: row.ID, To: events.PowerRunning}}); err != nil {
		return row, err
	}
	return s.awaitAwake(ctx, row.ID)
}
