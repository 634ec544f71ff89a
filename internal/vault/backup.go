package vault

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/keyfile"
	"github.com/berthworks/berth/internal/mirror"
)

// KeyFile is a key as it is stored.
type KeyFile struct {
	Name     string
	Material []byte // nil if the file is gone
}

// CopyKeys reads those keys into memory. No erasure may run meanwhile.
func (v *Vault) CopyKeys(names []string) ([]KeyFile, error) {
	keys := make([]KeyFile, len(names))
	for i, name := range names {
		material, err := os.ReadFile(filepath.Join(v.keysDir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		keys[i] = KeyFile{name, material}
	}
	return keys, nil
}

// BackUp writes a key and its blobs. An erasure may run meanwhile, and what that takes is recorded as missing.
func (v *Vault) BackUp(w *backup.Writer, key KeyFile) error {
	err := w.Item(backup.Item{Kind: backup.Key, Name: key.Name}, func(to io.Writer) error {
		if key.Material == nil {
			return backup.Lost("its file is gone")
		}
		_, err := to.Write(key.Material)
		return err
	})
	if err != nil || key.Material == nil {
		return err
	}
	if err := v.backUpBlobs(w, key.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A key is destroyed before its blobs, so one that is still there has lost none.
	if _, err := os.Stat(filepath.Join(v.keysDir, key.Name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return w.Item(backup.Item{Kind: backup.Blobs, Name: key.Name}, func(io.Writer) error {
		return backup.Lost("their key was erased while the backup was taken")
	})
}

func (v *Vault) backUpBlobs(w *backup.Writer, key string) error {
	const namesPerRead = 512
	folder, err := os.Open(filepath.Join(v.blobsDir, key))
	if err != nil {
		return err
	}
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(namesPerRead)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for i := 0; err == nil && i < len(names); i++ {
			if keyfile.IsName(names[i]) { // and not a blob that is still being written
				err = v.backUpBlob(w, key, names[i])
			}
		}
		if err != nil {
			return err
		}
	}
}

func (v *Vault) backUpBlob(w *backup.Writer, key, name string) error {
	_ = v.mirror.Fetch(mirror.BlobPath(key, name)) // a damaged blob that no server can mend is copied as it is
	blob, err := os.Open(filepath.Join(v.blobsDir, key, name))
	if err != nil {
		return err
	}
	defer blob.Close()
	return w.Item(backup.Item{Kind: backup.Blob, Name: key + "/" + name}, func(to io.Writer) error {
		_, err := io.Copy(to, blob)
		return err
	})
}
