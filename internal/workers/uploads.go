package workers

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/mirror"
)

const uploadBuffer = 1 << 20

// UseMirror keeps the uploads and the certificate authority's key on the other servers too. It comes before the first action.
func (b *Boxes) UseMirror(m *mirror.Leader) { b.mirror, b.secrets.authority.Mirror = m, m }

// UploadFile returns the name of an upload's archive in BoxesConfig.Uploads.
func UploadFile(id string) string { return id + ".tar" }

func (b *Boxes) uploadPath(id string) string { return filepath.Join(b.uploads, UploadFile(id)) }

func missingUpload(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.CodeUploadNotFound, "copy the folder in again", "the archive that the box starts from was cut off, or has been deleted")
	}
	return err
}

// StoreUpload keeps an archive under an id that the ledger has recorded, whole or not at all, on a majority of servers.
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
	if err := errors.Join(os.Rename(file.Name(), path), hostfs.SyncDir(b.uploads)); err != nil {
		return 0, err
	}
	if err := b.mirror.Share(mirror.UploadPath(id)); err != nil {
		b.mirror.Discard(mirror.UploadPath(id))
		return 0, err
	}
	return size, nil
}

// ReadUpload opens such an archive.
func (b *Boxes) ReadUpload(id string) (io.ReadCloser, error) {
	path, err := b.localUpload(id)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, missingUpload(err)
	}
	return file, nil
}

// localUpload returns the path of such an archive on this machine, after fetching it from another server if need be.
func (b *Boxes) localUpload(id string) (string, error) {
	path := b.uploadPath(id)
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = b.mirror.Fetch(mirror.UploadPath(id))
	}
	return path, missingUpload(err)
}

func (b *Boxes) deleteUpload(id string) error {
	path := b.uploadPath(id)
	return errors.Join(b.mirror.Erase(mirror.UploadPath(id)), hostfs.RemoveAll(b.uploads, path+".part"), hostfs.RemoveAll(b.uploads, path))
}
