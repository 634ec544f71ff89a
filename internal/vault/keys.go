package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/ident"
)

const (
	// A key's file holds an AES-256 key and then an HMAC key, each of this size.
	halfKeySize = 32
	digestSize  = 16
	nonceSize   = 12
	// maxCachedKeys bounds the keys in memory. Past it they are all read again.
	maxCachedKeys = 4096
	secondsPerDay = 24 * 60 * 60
	dateLayout    = "20060102"
)

type key struct {
	name   string
	cipher cipher.AEAD
	mac    []byte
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

// prefix starts the name of the slot's key. The rest is random, so that a key made after an erasure has a new name.
func (s slot) prefix() string {
	return fmt.Sprintf("%s-%s-%s", s.class, time.Unix(s.day*secondsPerDay, 0).UTC().Format(dateLayout), ownerTag(s.owner))
}

func ownerTag(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return fmt.Sprintf("%x-", sum[:8])
}

func isKeyName(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

func (v *Vault) currentKey(owner string, class Class) (*key, error) {
	return v.slotKey(slot{owner, class, dayOf(v.now())}, true)
}

func (v *Vault) slotKey(s slot, create bool) (*key, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if k, known := v.bySlots[s]; k != nil || known && !create {
		return k, nil
	}
	k, err := v.findKey(s.prefix())
	if k == nil && err == nil && create {
		k, err = v.createKey(s.prefix() + ident.New()[:6])
	}
	if err != nil {
		return nil, err
	}
	if len(v.bySlots) >= maxCachedKeys {
		clear(v.bySlots)
	}
	v.bySlots[s] = k
	return k, nil
}

func (v *Vault) findKey(prefix string) (*key, error) {
	files, err := os.ReadDir(v.keysDir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), prefix) || v.retired[file.Name()] {
			continue
		}
		// A damaged key must not stop new content from being sealed.
		if k, err := v.loadKey(file.Name()); err == nil {
			return k, nil
		}
	}
	return nil, nil
}

func (v *Vault) createKey(name string) (*key, error) {
	material := make([]byte, 2*halfKeySize)
	_, _ = rand.Read(material) // it never fails
	if err := hostfs.WriteFile(filepath.Join(v.keysDir, name), material, 0o600); err != nil {
		return nil, err
	}
	return v.loadKey(name)
}

func (v *Vault) namedKey(name string) (*key, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.loadKey(name)
}

func (v *Vault) loadKey(name string) (*key, error) {
	if k, ok := v.byName[name]; ok {
		return k, nil
	}
	if !isKeyName(name) {
		return nil, fmt.Errorf("%q is not the name of a key", name)
	}
	material, err := os.ReadFile(filepath.Join(v.keysDir, name))
	if err != nil {
		return nil, err
	}
	if len(material) != 2*halfKeySize {
		return nil, unreadable("key %s is damaged", name)
	}
	block, err := aes.NewCipher(material[:halfKeySize])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	if len(v.byName) >= maxCachedKeys {
		clear(v.byName)
	}
	v.byName[name] = &key{name: name, cipher: aead, mac: material[halfKeySize:]}
	return v.byName[name], nil
}
