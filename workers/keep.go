package workers

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

const uploadBuffer = 1 << 20

func keeperOf(p provider.Provider) (provider.Keeper, error) {
	if keeper, can := p.(provider.Keeper); can {
		return keeper, nil
	}
	return nil, cannot(p, "keep a box's files", "move files with `berth cp`")
}

func remove(ctx context.Context, p provider.Provider, job box.Job) (events.Payload, error) {
	row := job.Box
	keeper, keeps := p.(provider.Keeper)
	name, removed := row.RestorePointName(), &events.BoxRemoved{}
	if keeps && row.KeepsWork() {
		if sleeper, sleeps := p.(provider.Sleeper); sleeps && job.HoldsOnlyCopy() {
			err := sleeper.Sleep(ctx, refOf(row))
			if err == nil {
				err = keeper.Snapshot(ctx, refOf(row), name)
			}
			if err != nil && !errors.Is(err, provider.ErrNoBox) {
				return nil, err
			}
		}
		kept, err := keeper.RemoveKeeping(ctx, refOf(row), name)
		if kept {
			removed.RestorePoint = name
		}
		return removed, err
	}
	err := p.Remove(ctx, refOf(row))
	if keeps && err == nil {
		err = keeper.DeleteSaved(ctx, name) // which an attempt before the purge may have made
	}
	return removed, err
}

func (b *Boxes) cleanUp(ctx context.Context, litter box.Cleanup) error {
	if litter.Kind == events.LitterUpload {
		path := b.uploadPath(litter.ID)
		return errors.Join(hostfs.RemoveAll(b.uploads, path+".part"), hostfs.RemoveAll(b.uploads, path))
	}
	p, err := b.provider(litter.Provider)
	if err != nil {
		return err
	}
	if litter.Kind == events.LitterBox {
		ref := provider.Ref{Box: litter.ID, Installation: litter.Installation, Incarnation: litter.Incarnation, Life: litter.Life}
		defer b.leave(ref)
		return p.Remove(ctx, ref)
	}
	if keeper, keeps := p.(provider.Keeper); keeps {
		return keeper.DeleteSaved(ctx, litter.ID)
	}
	return nil
}

func (b *Boxes) seed(p provider.Provider, job box.Job) (seed provider.Seed, err error) {
	switch upload := job.Box.Spec.Upload; {
	case job.Snapshot != nil:
		seed = provider.Seed{Saved: job.Snapshot.ID, Last: job.TakesFiles}
	case upload != "":
		seed.Archive = b.uploadPath(upload)
		if _, err := os.Stat(seed.Archive); err != nil {
			return seed, missingUpload(err)
		}
	default:
		return seed, nil
	}
	_, err = keeperOf(p)
	return seed, err
}

// UploadFile returns the name of an upload's archive in BoxesConfig.Uploads.
func UploadFile(id string) string { return id + ".tar" }

func (b *Boxes) uploadPath(id string) string { return filepath.Join(b.uploads, UploadFile(id)) }

func missingUpload(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.CodeUploadNotFound, "copy the folder in again", "the archive that the box starts from was cut off, or has been deleted")
	}
	return err
}

// StoreUpload keeps an archive under an id that the ledger has recorded, whole or not at all.
func (b *Boxes) StoreUpload(id string, archive io.Reader) (size int64, err error) {
	if err := os.MkdirAll(b.uploads, 0o700); err != nil {
		return 0, err
	}
	path := b.uploadPath(id)
	file, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	if size, err = io.CopyBuffer(struct{ io.Writer }{file}, archive, make([]byte, uploadBuffer)); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return 0, errors.Join(err, hostfs.RemoveAll(b.uploads, file.Name()))
	}
	return size, errors.Join(os.Rename(file.Name(), path), hostfs.SyncDir(b.uploads))
}

// ReadUpload opens such an archive.
func (b *Boxes) ReadUpload(id string) (io.ReadCloser, error) {
	file, err := os.Open(b.uploadPath(id))
	if err != nil {
		return nil, missingUpload(err)
	}
	return file, nil
}

// ReadWorkspace returns a box's workspace as a tar archive, or that of the restore point with that id if one is given.
func (b *Boxes) ReadWorkspace(ctx context.Context, row box.Box, restorePoint string) (io.ReadCloser, error) {
	p, err := b.providerOf(row)
	if err != nil {
		return nil, err
	}
	keeper, err := keeperOf(p)
	switch {
	case err != nil:
		return nil, err
	case restorePoint != "":
		return keeper.ReadSaved(ctx, restorePoint)
	}
	return keeper.ReadWorkspace(ctx, refOf(row))
}
