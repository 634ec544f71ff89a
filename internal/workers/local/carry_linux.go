//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/workers/provider"
)

// carry does an export or an import. An ordinary user's helper has a box's own ids, and root must shift them.
func (p *local) carry(ctx context.Context, c chore.Chore, in io.Reader, out io.Writer) error {
	ids, err := p.ids()
	if err != nil {
		return explain(err)
	}
	if ids.asRoot {
		c.Root = chore.Owner{UID: uint32(ids.rootUID()), GID: uint32(ids.rootGID())}
	}
	_, err = p.perform(ctx, c, in, out)
	switch {
	case errors.Is(err, chore.ErrTooDeep):
		return ErrTooDeep
	case errors.Is(err, chore.ErrMalformed):
		return ErrMalformed
	}
	return err
}

func (p *local) ExportSaved(ctx context.Context, name, earlier string, to io.Writer) error {
	s, err := p.saved(name)
	if err != nil {
		return err
	}
	if exists, err := s.exists(); err != nil {
		return pathless("look for saved files", err)
	} else if !exists {
		return provider.ErrNoSaved
	}
	export := chore.New(chore.Export, string(s), "")
	if before, err := p.saved(earlier); err == nil {
		export.Earlier = []byte(before)
	}
	return p.carry(ctx, export, nil, to)
}

func (p *local) ImportSaved(ctx context.Context, name string, from io.Reader) error {
	s, err := p.saved(name)
	if err != nil {
		return err
	}
	if err := os.Mkdir(string(s), 0o700); err != nil {
		return err
	}
	return p.carry(ctx, chore.New(chore.Import, "", string(s)), from, nil)
}

func (p *local) ReceiveSaved(ctx context.Context, name, earlier string, from io.Reader) error {
	return p.withSaved(ctx, name, func(s saved, exists bool) error {
		if !exists {
			if err := p.receive(ctx, s, earlier, from); err != nil {
				_ = p.delete(context.WithoutCancel(ctx), s.partial())
				if errors.Is(err, ErrMalformed) {
					return err
				}
				return pathless("take the files", err)
			}
		}
		return pathless("flush the files", hostfs.SyncDir(filepath.Dir(string(s))))
	})
}

func (p *local) receive(ctx context.Context, s saved, earlier string, from io.Reader) error {
	if err := p.deleteSaved(ctx, s); err != nil {
		return err
	}
	if err := os.Mkdir(s.partial(), 0o700); err != nil {
		return err
	}
	receiving := chore.New(chore.Receive, "", s.partial())
	receiving.Earlier = []byte(earlier)
	if err := p.carry(ctx, receiving, from, nil); err != nil {
		return err
	}
	if err := hostfs.SyncVolume(s.partial()); err != nil {
		return err
	}
	return os.Rename(s.partial(), string(s))
}

func (p *local) DeleteAllSaved(ctx context.Context) error {
	return p.delete(ctx, filepath.Join(p.dir, savedFolder))
}
