package vault

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/keyfile"
	"github.com/berthworks/berth/internal/mirror"
)

// Now returns the time by which keys are chosen.
func (v *Vault) Now() time.Time { return v.now() }

// Names returns the name of every key that has a file or blobs.
func (v *Vault) Names() (names []string, _ error) {
	for _, dir := range []string{v.keysDir, v.blobsDir} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if keyfile.IsName(entry.Name()) {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Keys returns those of a class. Unless they are zero, it takes only one owner's, and only days that had ended by before.
func (v *Vault) Keys(class Class, owner string, before time.Time) ([]string, error) {
	names, err := v.Names()
	return slices.DeleteFunc(names, func(name string) bool {
		rest, ofClass := strings.CutPrefix(name, string(class)+"-")
		date, rest, _ := strings.Cut(rest, "-")
		day, err := time.Parse(dateLayout, date)
		return !ofClass || err != nil || owner != "" && !strings.HasPrefix(rest, ownerTag(owner)) || !before.IsZero() && dayOf(day) >= dayOf(before)
	}), err
}

// Retire sees to it that nothing more is sealed under those keys. They still open what they have sealed.
func (v *Vault) Retire(names []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, name := range names {
		v.retired[name] = true
	}
	clear(v.bySlots)
}

// Destroy overwrites and deletes keys, and then deletes their blobs, on every server that answers. It is safe to repeat.
func (v *Vault) Destroy(names []string) error {
	if len(names) == 0 {
		return nil
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = mirror.KeyPath(name)
	}
	errs := []error{v.mirror.Erase(paths...)}
	if err := v.destroyKeys(names); err != nil {
		return err
	}
	for _, name := range names {
		errs = append(errs, hostfs.RemoveAll(v.blobsDir, filepath.Join(v.blobsDir, name)))
	}
	return errors.Join(errs...)
}

func (v *Vault) destroyKeys(names []string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.bySlots)
	for _, name := range names {
		delete(v.byName, name)
		if err := keyfile.Destroy(filepath.Join(v.keysDir, name)); err != nil {
			return err
		}
		delete(v.newSecrets, name)
		delete(v.retired, name)
	}
	return hostfs.SyncDir(v.keysDir)
}
