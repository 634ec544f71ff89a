//go:build amd64 || arm64

package local

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"

	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/workers/provider"
)

func (p *local) Edit(ctx context.Context, ref provider.Ref, edits []provider.Edit) error {
	return p.withBox(ctx, ref, func(b box) error {
		if _, err := b.lastRun(); err != nil {
			return err
		}
		if err := b.checkWhole(); err != nil {
			return err
		}
		err := b.freeze(ctx)
		if err == nil {
			crashpoint.Reach("local.edit.frozen")
			err = p.edit(ctx, b, edits)
			crashpoint.Reach("local.edit.made")
		}
		if err = errors.Join(err, b.thaw()); err == nil {
			err = hostfs.SyncVolume(b.path(filesFolder))
		}
		if errors.Is(err, chore.ErrStale) {
			return provider.ErrStale
		}
		return pathless("change the workspace", err)
	})
}

func (p *local) edit(ctx context.Context, b box, edits []provider.Edit) error {
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(writeEdits(w, edits))
	}()
	// A caller who leaves must not stop a helper half way through its renames.
	_, err := p.perform(context.WithoutCancel(ctx), chore.New(chore.Edit, "", b.path(filesFolder)), r, nil)
	_ = r.Close()
	<-written
	return err
}

func writeEdits(to io.Writer, edits []provider.Edit) error {
	records := json.NewEncoder(to)
	for _, edit := range edits {
		err := records.Encode(chore.Change{Path: append([]byte{}, edit.Path...), Was: chore.Entry(edit.Was), Becomes: chore.Entry(edit.Becomes)})
		if err == nil && edit.Becomes.Size > 0 {
			_, err = io.CopyN(to, edit.Content, edit.Becomes.Size)
		}
		if err != nil {
			return err
		}
	}
	return records.Encode(chore.Change{})
}

// dropStaged deletes the files of an edit that a crash has cut off.
func (p *local) dropStaged(b box) error {
	if staging := filepath.Join(b.path(filesFolder), chore.Staging); exists(staging) {
		return p.delete(context.Background(), staging)
	}
	return nil
}
