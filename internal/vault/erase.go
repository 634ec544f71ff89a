package vault

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/hostfs"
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
			if isKeyName(entry.Name()) {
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

// Destroy overwrites and deletes keys, and then deletes their blobs. It is safe to repeat.
func (v *Vault) Destroy(names []string) error {
	if len(names) == 0 {
		return nil
	}
	if err := v.destroyKeys(names); err != nil {
		return err
	}
	var errs []error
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
		path := filepath.Join(v.keysDir, name)
		if err := overwrite(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := hostfs.RemoveAll(v.keysDir, path); err != nil {
			return err
		}
		delete(v.retired, name)
	}
	return hostfs.SyncDir(v.keysDir)
}

// overwrite reaches the disk's own blocks on file systems that write in place.
func overwrite(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	// One byte more than a key has, so that what a crash leaves is never taken for one.
	_, err = file.Write(make([]byte, 2*halfKeySize+1))
	return errors.Join(err, file.Sync(), file.Close())
}
