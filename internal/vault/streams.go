package vault

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/mirror"
)

// SealOutput is Seal for output of any size, of which it holds little in memory. If reading fails, nothing is kept.
func (v *Vault) SealOutput(owner string, content io.Reader) (events.Sealed, error) {
	start, err := io.ReadAll(io.LimitReader(content, InlineLimit+1))
	if err != nil {
		return events.Sealed{}, err
	} else if len(start) <= InlineLimit {
		return v.Seal(owner, Output, start)
	}
	key, err := v.currentKey(owner, Output)
	if err != nil {
		return events.Sealed{}, err
	}
	sealing := key.sealing(io.MultiReader(bytes.NewReader(start), content))
	sealed, err := v.storeBlob(events.Sealed{Key: key.name}, sealing)
	if _, gone := os.Stat(filepath.Join(v.keysDir, key.name)); err != nil && errors.Is(gone, fs.ErrNotExist) {
		err = protocol.Errorf(protocol.CodeUnavailable, "try again", "key %s was erased while it sealed", key.name)
	}
	sealed.Size = sealing.taken
	return sealed, err
}

func (v *Vault) storeBlob(sealed events.Sealed, ciphertext io.Reader) (events.Sealed, error) {
	dir, sum := filepath.Join(v.blobsDir, sealed.Key), sha256.New()
	if err := makeDurableDir(dir); err != nil {
		return events.Sealed{}, err
	}
	if err := hostfs.WriteFileIn(dir, 0o600, func(to io.Writer) (string, error) {
		_, err := io.Copy(io.MultiWriter(to, sum), ciphertext)
		sealed.Blob = hex.EncodeToString(sum.Sum(nil))
		return sealed.Blob, err
	}); err != nil {
		return events.Sealed{}, err
	}
	if err := v.mirror.Share(mirror.BlobPath(sealed.Key, sealed.Blob)); err != nil {
		v.Discard(&sealed)
		return events.Sealed{}, err
	}
	return sealed, nil
}

// UnsealStream is Unseal for content of any size, of which it holds little in memory. It has checked all of it before
// it returns.
func (v *Vault) UnsealStream(sealed events.Sealed) (io.ReadCloser, error) {
	if sealed.Size <= segmentSize {
		content, err := v.Unseal(sealed)
		return io.NopCloser(bytes.NewReader(content)), err
	}
	key, err := v.keyOf(sealed)
	if err != nil {
		return nil, err
	}
	blob, err := v.soundBlob(key, sealed.Blob)
	if err != nil {
		if err = v.fetch(mirror.BlobPath(key.name, sealed.Blob), err); err == nil {
			blob, err = v.soundBlob(key, sealed.Blob)
		}
	}
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{key.opening(blob), blob}, nil
}

func (v *Vault) soundBlob(key *key, name string) (*os.File, error) {
	blob, err := os.OpenInRoot(filepath.Join(v.blobsDir, key.name), name) // after os.Open, Windows would refuse an erasure
	if err != nil {
		return nil, erasedIfMissing(err, "blob "+name)
	}
	if _, err = io.Copy(io.Discard, key.opening(blob)); err == nil {
		_, err = blob.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = blob.Close()
		return nil, err
	}
	return blob, nil
}
