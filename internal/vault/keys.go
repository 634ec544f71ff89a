package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/keyfile"
	"github.com/berthworks/berth/internal/mirror"
)

const (
	// A key's file holds an AES-256 key and then an HMAC key, each of this size.
	halfKeySize = keyfile.Size / 2
	digestSize  = 16
	nonceSize   = 12
	// maxCachedKeys bounds the keys in memory. Past it they are all read again.
	maxCachedKeys = 4096
	secondsPerDay = 24 * 60 * 60
	dateLayout    = "20060102"
)

type key struct {
	name, path string
	cipher     cipher.AEAD
	mac        []byte
}

func (k *key) digest(content []byte) string {
	mac := hmac.New(sha256.New, k.mac)
	mac.Write(content)
	return k.name + ":" + hex.EncodeToString(mac.Sum(nil)[:digestSize])
}

// salt is different for each ciphertext, which starts with a random nonce, and is always sha256.Size long.
func (k *key) salt(ciphertext []byte) []byte {
	mac := hmac.New(sha256.New, k.mac)
	mac.Write([]byte("salt"))
	mac.Write(ciphertext[:nonceSize])
	return mac.Sum(nil)
}

// slot is what a key is for.
type slot struct {
	owner string
	class Class
	day   int64
}

func dayOf(t time.Time) int64 { return t.Unix() / secondsPerDay }

// prefix starts the name of the slot's key. The rest follows from the key, so that a key made after an erasure has a new name.
func (s slot) prefix() string {
	return fmt.Sprintf("%s-%s-%s", s.class, time.Unix(s.day*secondsPerDay, 0).UTC().Format(dateLayout), ownerTag(s.owner))
}

func ownerTag(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return fmt.Sprintf("%x-", sum[:8])
}

// slotKeys are all that a slot has, by name. It can have several, since two leaders may each have made one.
type slotKeys struct {
	sound   []*key
	damaged []string
}

// currentKey returns the key to seal with, once a majority of servers has it.
func (v *Vault) currentKey(owner string, class Class) (*key, error) {
	keys, err := v.keysOf(slot{owner, class, dayOf(v.now())}, true)
	if err != nil {
		return nil, err
	}
	return keys.sound[0], v.mirror.Share(keys.sound[0].path)
}

func (v *Vault) keysOf(s slot, create bool) (slotKeys, error) {
	v.lock()
	defer v.mu.Unlock()
	if keys, known := v.bySlots[s]; keys.sound != nil || known && !create {
		return keys, nil
	}
	keys, err := v.findKeys(s.prefix())
	if keys.sound == nil && err == nil && create {
		keys.sound = make([]*key, 1)
		keys.sound[0], err = v.createKey(newKey(s))
	}
	if err != nil {
		return slotKeys{}, err
	}
	if len(v.bySlots) >= maxCachedKeys {
		clear(v.bySlots)
	}
	v.bySlots[s] = keys
	return keys, nil
}

// lock takes v.mu, and forgets the keys in memory if the mirror has changed those on disk.
func (v *Vault) lock() {
	v.mu.Lock()
	if changes := v.mirror.KeyChanges(); changes != v.keyChanges {
		v.keyChanges = changes
		clear(v.byName)
		clear(v.bySlots)
	}
}

func (v *Vault) findKeys(prefix string) (keys slotKeys, _ error) {
	files, err := os.ReadDir(v.keysDir)
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), prefix) || v.retired[file.Name()] {
			continue
		}
		// A damaged key must not stop new content from being sealed.
		if k, err := v.loadKey(file.Name()); err == nil {
			keys.sound = append(keys.sound, k)
		} else {
			keys.damaged = append(keys.damaged, file.Name())
		}
	}
	return keys, err
}

func newKey(s slot) (name string, material []byte) {
	material = make([]byte, keyfile.Size)
	_, _ = rand.Read(material) // it never fails
	return s.prefix() + keyfile.Mark(material), material
}

func (v *Vault) createKey(name string, material []byte) (*key, error) {
	if err := hostfs.WriteFile(filepath.Join(v.keysDir, name), material, 0o600); err != nil {
		return nil, err
	}
	return v.loadKey(name)
}

// namedKey asks the other servers for a key that is missing or damaged here.
func (v *Vault) namedKey(name string) (*key, error) {
	k, err := v.localKey(name)
	if err != nil {
		if err = v.fetch(mirror.KeyPath(name), err); err == nil {
			return v.localKey(name)
		}
	}
	return k, err
}

// fetch returns the failure here if no other server can make up for it.
func (v *Vault) fetch(path string, failure error) error {
	if err := v.mirror.Fetch(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return failure
}

func (v *Vault) localKey(name string) (*key, error) {
	v.lock()
	defer v.mu.Unlock()
	return v.loadKey(name)
}

func (v *Vault) loadKey(name string) (*key, error) {
	if k, ok := v.byName[name]; ok {
		return k, nil
	}
	if !keyfile.IsName(name) {
		return nil, fmt.Errorf("%q is not the name of a key", name)
	}
	material, err := os.ReadFile(filepath.Join(v.keysDir, name))
	if err != nil {
		return nil, err
	}
	k, err := parseKey(name, material)
	if err != nil {
		return nil, err
	}
	if len(v.byName) >= maxCachedKeys {
		clear(v.byName)
	}
	v.byName[name] = k
	return k, nil
}

func parseKey(name string, material []byte) (*key, error) {
	if !keyfile.Intact(name, material) {
		return nil, unreadable("key %s is damaged", name)
	}
	block, err := aes.NewCipher(material[:halfKeySize])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &key{name: name, path: mirror.KeyPath(name), cipher: aead, mac: material[halfKeySize:]}, err
}
