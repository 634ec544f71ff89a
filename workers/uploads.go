package workers

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
)

const uploadBuffer = 1 << 20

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

// localUpload returns the path of such an archive on this machine.
func (b *Boxes) localUpload(id string) (string, error) {
	path := b.uploadPath(id)
	_, err := os.Stat(path)
	return path, missingUpload(err)
}

func (b *Boxes) deleteUpload(_ context.Context, id string) error {
	path := b.uploadPath(id)
	return errors.Join(hostfs.RemoveAll(b.uploads, path+".part"), hostfs.RemoveAll(b.uploads, path))
}
