// Package vault seals private content, so that the log can be for ever and the content can still be erased.
//
// There is a key for each owner, class and day, in a file of its own. Small ciphertexts travel inside events. Larger ones
// are blobs, in a folder named after their key. Keys and blobs are on disk before their names are handed out, and in
// a fleet on the disks of a majority of servers.
package vault

import (
	"bytes"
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
	"github.com/berthworks/berth/internal/mirror"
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
	mirror            *mirror.Leader

	mu      sync.Mutex
	byName  map[string]*key
	bySlots map[slot]slotKeys // empty for a past day that is known to have none
	retired map[string]bool
	// newSecrets are the keys that SealSecret has made, and that have not been destroyed since.
	newSecrets map[string]bool
	keyChanges uint64
}

// Open uses the two folders, and creates them if need be.
func Open(keysDir, blobsDir string, now func() time.Time) (*Vault, error) {
	v := &Vault{
		keysDir: keysDir, blobsDir: blobsDir, now: now,
		byName: map[string]*key{}, bySlots: map[slot]slotKeys{}, retired: map[string]bool{}, newSecrets: map[string]bool{},
	}
	return v, errors.Join(makeDurableDir(keysDir), makeDurableDir(blobsDir))
}

// UseMirror keeps the keys and blobs on the other servers too. It comes before any other call, so a vault serves one term.
func (v *Vault) UseMirror(m *mirror.Leader) { v.mirror = m }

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
	ciphertext := key.seal(content)
	if class == Commands {
		sealed.Commitment = commitment(key.salt(ciphertext), content)
	}
	if len(content) <= InlineLimit {
		sealed.Data = ciphertext
		return sealed, nil
	}
	return v.storeBlob(sealed, bytes.NewReader(ciphertext))
}

// Discard deletes the blob, if any, of content that no event will ever name.
func (v *Vault) Discard(sealed *events.Sealed) {
	if sealed != nil && sealed.Blob != "" {
		_ = os.Remove(filepath.Join(v.blobsDir, sealed.Key, sealed.Blob)) // or it goes with its key
		v.mirror.Discard(mirror.BlobPath(sealed.Key, sealed.Blob))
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

// Unseal returns the content, or protocol.CodeContentErased if its key or blob is no more. If a server that is away may
// have them, it returns protocol.CodeUnavailable.
func (v *Vault) Unseal(sealed events.Sealed) ([]byte, error) {
	content, _, err := v.Reveal(sealed)
	return content, err
}

// Reveal is Unseal, with the salt by which anyone can check the content against sealed.Commitment.
func (v *Vault) Reveal(sealed events.Sealed) (content, salt []byte, err error) {
	key, err := v.keyOf(sealed)
	if err != nil {
		return nil, nil, err
	}
	content, ciphertext, err := v.open(key, sealed)
	if err != nil && sealed.Blob != "" {
		if err = v.fetch(mirror.BlobPath(key.name, sealed.Blob), err); err == nil {
			content, ciphertext, err = v.open(key, sealed)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	return content, key.salt(ciphertext), nil
}

// keyOf also refuses a blob's name that could lead elsewhere.
func (v *Vault) keyOf(sealed events.Sealed) (*key, error) {
	key, err := v.namedKey(sealed.Key)
	if err != nil {
		return nil, erasedIfMissing(err, "key "+sealed.Key)
	}
	if _, err := hex.DecodeString(sealed.Blob); err != nil {
		return nil, fmt.Errorf("%q is not the name of a blob", sealed.Blob)
	}
	return key, nil
}

func (v *Vault) open(key *key, sealed events.Sealed) (content, ciphertext []byte, err error) {
	if ciphertext = sealed.Data; sealed.Blob != "" {
		if ciphertext, err = os.ReadFile(filepath.Join(v.blobsDir, key.name, sealed.Blob)); err != nil {
			return nil, nil, erasedIfMissing(err, "blob "+sealed.Blob)
		}
	}
	content, err = key.open(ciphertext)
	return content, ciphertext, err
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

// Digests returns keyed digests of content: under the key that seals today, and then under the owner's other keys of today
// and yesterday.
func (v *Vault) Digests(owner string, class Class, content []byte) ([]string, error) {
	current, err := v.currentKey(owner, class)
	if err != nil {
		return nil, err
	}
	digests, today := []string{current.digest(content)}, dayOf(v.now())
	for _, day := range []int64{today, today - 1} {
		keys, err := v.keysOf(slot{owner, class, day}, false)
		if err != nil {
			return nil, err
		}
		for _, k := range keys.sound {
			if k.name != current.name {
				digests = append(digests, k.digest(content))
			}
		}
		for _, name := range keys.damaged {
			// If no server can mend it, a repeat is refused, and is still not carried out twice.
			if k, err := v.namedKey(name); err == nil && name != current.name {
				digests = append(digests, k.digest(content))
			}
		}
	}
	return digests, nil
}
