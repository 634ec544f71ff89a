package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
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
	Mode uint32 // of a file that is written
}

// Stat implements protocol.OpFileStat.
func (s *Service) Stat(ctx context.Context, caller Caller, r protocol.PathRequest) (info protocol.FileInfo, err error) {
	if err := box.CheckPath("the path", r.Path); err != nil {
		return info, err
	}
	woken, err := engine.Do[protocol.Box](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.Power{Box: r.Box, To: events.PowerRunning, ForFiles: true}})
	if err != nil {
		return info, err
	}
	err = s.withFiles(ctx, woken.ID, func(files provider.Files) (err error) {
		// Nothing keeps the box from being paused meanwhile.
		ctx, cancel := context.WithTimeout(ctx, teardownWait)
		defer cancel()
		info, err = files.Stat(ctx, r.Path)
		return err
	})
	return info, err
}

// Download copies a file or folder out of a box.
func (s *Service) Download(ctx context.Context, caller Caller, t Transfer, to io.Writer) error {
	_, err := s.transfer(ctx, caller, t, events.OutOfBox, func(files provider.Files, tally io.Writer) error {
		open := files.ReadFile
		if t.Tree {
			open = files.ReadTree
		}
		content, err := open(ctx, t.Path)
		return send(ctx, io.MultiWriter(to, tally), content, err)
	})
	return err
}

// Upload copies a file or folder into a box.
func (s *Service) Upload(ctx context.Context, caller Caller, t Transfer, from io.Reader) (protocol.Written, error) {
	return s.transfer(ctx, caller, t, events.IntoBox, func(files provider.Files, tally io.Writer) error {
		if t.Tree {
			return files.WriteTree(ctx, t.Path, io.TeeReader(from, tally))
		}
		return files.WriteFile(ctx, t.Path, t.Mode, io.TeeReader(from, tally))
	})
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
	move func(files provider.Files, tally io.Writer) error,
) (protocol.Written, error) {
	if err := box.CheckPath("the path", t.Path); err != nil {
		return protocol.Written{}, err
	}
	path, err := s.Vault.SealJSON(caller.Actor, vault.Commands, t.Path)
	if err != nil {
		return protocol.Written{}, err
	}
	start := box.StartTransfer{ID: ident.New(), Box: t.Box, Direction: direction, Path: path, Tree: t.Tree}
	held, err := engine.Do[protocol.Box](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: start})
	if err != nil {
		return protocol.Written{}, err
	}
	defer s.keepAlive(ctx, caller, box.TransferHeartbeat{ID: start.ID})()

	moved := tally{hash: sha256.New()}
	moveErr := s.withFiles(ctx, held.ID, func(files provider.Files) error { return move(files, &moved) })
	sum := [sha256.Size]byte(moved.hash.Sum(nil))
	finish := box.FinishTransfer{ID: start.ID}
	finish.Result.Content, _ = s.Vault.Summarize(caller.Actor, moved.size, sum, nil) // without a key, the size will do
	if moveErr != nil {
		// The error's own words may quote the path, which is private.
		finish.Result.Error = rules.FailureOf(protocol.Errorf(Coded(moveErr).Code, "the caller was told why", "the transfer failed"))
	}
	_, err = engine.Do[any](context.WithoutCancel(ctx), s.Engine, engine.Request{Actor: caller.Actor, Command: finish})
	return protocol.Written{Size: moved.size, SHA256: hex.EncodeToString(sum[:])}, cmp.Or(moveErr, err)
}

// withFiles reaches a box that has been asked to wake.
func (s *Service) withFiles(ctx context.Context, id string, use func(provider.Files) error) error {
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
		err = use(guest)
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
