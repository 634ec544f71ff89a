// Package keyfile knows how the file of a sealing key is named, checked and destroyed.
package keyfile

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/internal/hostfs"
)

const (
	// Size is that of a key's file.
	Size = 64

	maxName    = 128
	markLength = 10
)

// IsName reports whether a key could have that name.
func IsName(name string) bool {
	return name != "" && len(name) <= maxName && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// Mark returns what ends a key's name, after a hyphen. It follows from the key, so that any copy can be checked.
func Mark(material []byte) string {
	sum := sha256.Sum256(material)
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:markLength])
}

// Intact reports whether material can be the key of that name.
func Intact(name string, material []byte) bool {
	return len(material) == Size && strings.HasSuffix(name, "-"+Mark(material))
}

// Destroy overwrites a file, which reaches the disk's own blocks on file systems that write in place, and then deletes
// it. A missing file is a success.
func Destroy(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		// One byte more than a key has, so that what a crash leaves is never taken for one.
		_, err = file.Write(make([]byte, Size+1))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return hostfs.RemoveAll(filepath.Dir(path), path)
}
