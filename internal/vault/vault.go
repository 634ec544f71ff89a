// Package vault seals private content, so that the log can be for ever and the content can still be erased.
//
// There is a key for each owner, class and day, in a file of its own. Small ciphertexts travel inside events. Larger ones
// are blobs, in a folder named after their key. Keys and blobs are on disk before their names are handed out.
package vault

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
)

// Class is a kind of content that is kept and erased as one.
type Class = events.Class

// The classes of content that are sealed.
const (
	Commands  = events.ClassCommands
	Output    = events.ClassOutput
	Manifests = events.ClassManifests
)

// InlineLimit is the most content that travels inside an event.
const InlineLimit = 8 << 10

// Vault holds the keys and blobs of one home.
type Vault struct {
	keysDir, blobsDir string
	now               func() time.Time

	mu      sync.Mutex
	byName  map[string]*key
	bySlots map[slot]*key // nil for a past day that is known to have none
	retired map[string]bool
}

// Open uses the two folders, and creates them if need be.
func Open(keysDir, blobsDir string, now func() time.Time) (*Vault, error) {
	v := &Vault{keysDir: keysDir, blobsDir: blobsDir, now: now, byName: map[string]*key{}, bySlots: map[slot]*key{}, retired: map[string]bool{}}
	return v, errors.Join(makeDurableDir(keysDir), makeDurableDir(blobsDir))
}

func makeDurableDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return hostfs.SyncDir(filepath.Dir(dir))
}

// Seal encrypts content under the owner's key of the day.
func (v *Vault) Seal(owner string, class Class, content []byte) (events.Sealed, error) {
	key, err := v.currentKey(owner, class)
	if err != nil {
		return events.Sealed{}, err
	}
	sealed := events.Sealed{Key: key.name, Size: len(content)}
	ciphertext := key.cipher.Seal(nil, nil, content, []byte(key.name))
	if class == Commands {
		sealed.Commitment = commitment(key.salt(ciphertext), content)
	}
	if len(content) <= InlineLimit {
		sealed.Data = ciphertext
		return sealed, nil
	}
	return v.storeBlob(sealed, ciphertext)
}

func (v *Vault) storeBlob(sealed events.Sealed, ciphertext []byte) (events.Sealed, error) {
	sum := sha256.Sum256(ciphertext)
	sealed.Blob = hex.EncodeToString(sum[:])
	dir := filepath.Join(v.blobsDir, sealed.Key)
	if err := makeDurableDir(dir); err != nil {
		return events.Sealed{}, err
	}
	return sealed, hostfs.WriteFile(filepath.Join(dir, sealed.Blob), ciphertext, 0o600)
}

// Discard deletes the blob, if any, of content that no event will ever name.
func (v *Vault) Discard(sealed *events.Sealed) {
	if sealed != nil && sealed.Blob != "" {
		_ = os.Remove(filepath.Join(v.blobsDir, sealed.Key, sealed.Blob)) // or it goes with its key
	}
}

// SealJSON seals a value as JSON.
func (v *Vault) SealJSON(owner string, class Class, value any) (events.Sealed, error) {
	content, err := json.Marshal(value)
	if err != nil {
		return events.Sealed{}, err
	}
	return v.Seal(owner, class, content)
}

// Unseal returns the content, or protocol.CodeContentErased if its key or blob is no more.
func (v *Vault) Unseal(sealed events.Sealed) ([]byte, error) {
	content, _, err := v.Reveal(sealed)
	return content, err
}

// Reveal is Unseal, with the salt by which anyone can check the content against sealed.Commitment.
func (v *Vault) Reveal(sealed events.Sealed) (content, salt []byte, err error) {
	key, err := v.namedKey(sealed.Key)
	if err != nil {
		return nil, nil, erasedIfMissing(err, "key "+sealed.Key)
	}
	ciphertext := sealed.Data
	if sealed.Blob != "" {
		if _, err := hex.DecodeString(sealed.Blob); err != nil {
			return nil, nil, fmt.Errorf("%q is not the name of a blob", sealed.Blob)
		}
		if ciphertext, err = os.ReadFile(filepath.Join(v.blobsDir, key.name, sealed.Blob)); err != nil {
			return nil, nil, erasedIfMissing(err, "blob "+sealed.Blob)
		}
	}
	content, err = key.cipher.Open(nil, nil, ciphertext, []byte(key.name))
	if err != nil {
		return nil, nil, unreadable("it does not fit key %s, so one of the two is damaged", key.name)
	}
	return content, key.salt(ciphertext), nil
}

func commitment(salt, content []byte) []byte {
	sum := sha256.New()
	sum.Write(salt)
	sum.Write(content)
	return sum.Sum(nil)
}

// UnsealJSON decodes what SealJSON sealed. A nil sealed leaves value as it is.
func (v *Vault) UnsealJSON(sealed *events.Sealed, value any) error {
	if sealed == nil {
		return nil
	}
	content, err := v.Unseal(*sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, value)
}

func erasedIfMissing(err error, what string) error {
	if errors.Is(err, fs.ErrNotExist) {
		return unreadable("%s has been erased", what)
	}
	return err
}

func unreadable(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeContentErased, "if that was not meant, put back the keys and blobs folders of berth's home from a copy",
		"sealed content cannot be read: "+format, args...)
}

// Digests returns keyed digests of content: today's, and then yesterday's if the owner had a key then.
func (v *Vault) Digests(owner string, class Class, content []byte) ([]string, error) {
	today, err := v.currentKey(owner, class)
	if err != nil {
		return nil, err
	}
	digests := []string{today.digest(content)}
	yesterday, err := v.slotKey(slot{owner, class, dayOf(v.now()) - 1}, false)
	if yesterday != nil {
		digests = append(digests, yesterday.digest(content))
	}
	return digests, err
}
