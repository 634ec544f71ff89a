package winbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/workers/provider"
)

var _ provider.Keeper = (*Provider)(nil)

// seed starts over with a workspace that a crash has left half filled.
func (p *Provider) seed(seed provider.Seed, r record) (record, error) {
	dir := p.dirOf(r.Ref)
	workspace := dir.path(workspaceFolder)
	if err := errors.Join(dir.store(r), hostfs.RemoveAll(p.dir, workspace), os.Mkdir(workspace, 0o700)); err != nil {
		return r, err
	}
	var archive io.ReadCloser
	var err error
	switch {
	case seed.Archive != "":
		archive, err = os.Open(seed.Archive)
	case seed.Saved != "":
		archive, err = p.ReadSaved(context.Background(), seed.Saved)
	}
	if err == nil && archive != nil {
		err = errors.Join(tartree.Unpack(archive, workspace), archive.Close())
	}
	if _, onPath := errors.AsType[*os.LinkError](err); onPath || errors.Is(err, tartree.ErrBadArchive) {
		// The error is stored in the clear, so it names no file.
		err = protocol.Errorf(protocol.CodeFileRefused, "leave out links, and names that Windows does not allow", "the files that the box starts with cannot be unpacked on Windows")
	}
	if err == nil && !seed.Last {
		r.Start, err = digest(workspace)
	}
	if err != nil {
		return r, err
	}
	r.Seeded = true
	return r, dir.store(r)
}

func digest(folder string) (string, error) {
	hash := sha256.New()
	err := tartree.Pack(hash, folder)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func (p *Provider) savedPath(name string) (string, error) {
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return "", fmt.Errorf("%.100q cannot name saved files", name)
	}
	return filepath.Join(p.dir, savedFolder, "kept-"+name), nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// RemoveKeeping implements provider.Keeper.
func (p *Provider) RemoveKeeping(ctx context.Context, ref provider.Ref, name string) (kept bool, err error) {
	saved, err := p.savedPath(name)
	if err != nil {
		return false, err
	}
	dir := p.dirOf(ref)
	err = p.remove(ctx, ref, func(r record) error {
		workspace := dir.path(workspaceFolder)
		if _, err := os.Lstat(workspace); !r.Seeded || exists(saved) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if now, err := digest(workspace); err == nil && now == r.Start {
			r.Seeded = false // or what a removal that is cut off leaves of it would count as a change
			return dir.store(r)
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(saved), 0o700), os.Rename(workspace, saved)); err != nil {
			return protocol.Errorf(protocol.CodeRestorePointFailed, "close what has its files open, or give them up with `berth rm --purge`", "the workspace could not be kept: %v", err)
		}
		return nil
	})
	return exists(saved), err
}

// Snapshot implements provider.Keeper, by refusing.
func (*Provider) Snapshot(context.Context, provider.Ref, string) error {
	return cannot("copy the workspace out with `berth cp`", "Windows Sandbox cannot be held still, and its system drive cannot be copied")
}

// ReadWorkspace implements provider.Keeper.
func (p *Provider) ReadWorkspace(_ context.Context, ref provider.Ref) (io.ReadCloser, error) {
	dir := p.dirOf(ref)
	if _, err := dir.load(); err != nil {
		return nil, err
	}
	return pack(dir.path(workspaceFolder)), nil
}

// ReadSaved implements provider.Keeper.
func (p *Provider) ReadSaved(_ context.Context, name string) (io.ReadCloser, error) {
	saved, err := p.savedPath(name)
	if err != nil || !exists(saved) {
		return nil, provider.ErrNoSaved
	}
	return pack(saved), nil
}

func pack(folder string) io.ReadCloser {
	archive, packing := io.Pipe()
	go func() { packing.CloseWithError(tartree.PackWhole(packing, folder, nil)) }()
	return archive
}

// DeleteSaved implements provider.Keeper. It renames first, so that no reader takes a part for the whole.
func (p *Provider) DeleteSaved(_ context.Context, name string) error {
	saved, err := p.savedPath(name)
	if err != nil {
		return err
	}
	doomed := saved + ".deleting"
	if err := hostfs.RemoveAll(p.dir, doomed); err != nil || !exists(saved) {
		return err
	}
	if err := os.Rename(saved, doomed); err != nil {
		return err
	}
	return hostfs.RemoveAll(p.dir, doomed)
}
