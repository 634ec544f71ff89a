package vault

import (
	"bytes"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
)

const (
	secrets Class = "secrets"
	// secretPadding is what the size of a sealed secret is a multiple of, so that the log does not give its length away.
	secretPadding = 4 << 10
)

// SealSecret seals a value that has no NUL. It gets a key of its own, to be destroyed alone, and is always a blob.
func (v *Vault) SealSecret(owner, value string) (events.Sealed, error) {
	name, material := newKey(slot{owner, secrets, dayOf(v.now())})
	v.lock()
	v.newSecrets[name] = true
	key, err := v.createKey(name, material)
	v.mu.Unlock()
	if err == nil {
		err = v.mirror.Share(key.path)
	}
	if err != nil {
		return events.Sealed{}, err
	}
	padded := make([]byte, (len(value)/secretPadding+1)*secretPadding)
	copy(padded, value)
	return v.storeBlob(events.Sealed{Key: key.name, Size: len(padded)}, bytes.NewReader(key.seal(padded)))
}

// OpenSecret undoes SealSecret.
func (v *Vault) OpenSecret(sealed events.Sealed) (string, error) {
	padded, err := v.Unseal(sealed)
	value, _, _ := bytes.Cut(padded, []byte{0})
	return string(value), err
}

// IsOldSecret reports whether a key is a secret's, and no commit that is yet to come can name it.
func (v *Vault) IsOldSecret(key string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return strings.HasPrefix(key, string(secrets)+"-") && !v.newSecrets[key]
}

// SecretKeys returns the keys of all secrets, in use or not.
func (v *Vault) SecretKeys() ([]string, error) { return v.Keys(secrets, "", time.Time{}) }
