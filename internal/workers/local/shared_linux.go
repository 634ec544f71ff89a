//go:build amd64 || arm64

package local

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/workers/provider"
)

// runningProgram can be read even after its file has been deleted or replaced.
const runningProgram = "/proc/self/exe"

// sharedFiles guards the guest programs and bases, of which many boxes use each.
type sharedFiles struct {
	mu    sync.Mutex
	guest string
	// given lists all that this provider has handed to a boot, which may not have recorded it yet.
	given []string
}

// sharedFiles returns the names of the guest program and the base for a new run, and makes them if need be.
func (p *local) sharedFiles(ids idMap) (guest, baseName string, err error) {
	b := newBase(p.hidden(), ids)
	baseName = b.name()

	s := &p.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.guest == "" || !exists(filepath.Join(p.dir, guestsFolder, s.guest)) {
		var alias string
		if s.guest, alias, err = installGuest(filepath.Join(p.dir, guestsFolder)); err != nil {
			return "", "", fmt.Errorf("install the guest: %w", err)
		}
		s.given = append(s.given, s.guest, alias)
	}
	if path := filepath.Join(p.dir, basesFolder, baseName); !exists(path) {
		if err := installBase(b, path); err != nil {
			return "", "", fmt.Errorf("copy the system's settings: %w", err)
		}
	}
	if !slices.Contains(s.given, baseName) {
		s.given = append(s.given, baseName)
		if err := p.prune(s.given); err != nil {
			p.log.Warn("unused guest programs and bases were not deleted", "error", err)
		}
	}
	return s.guest, baseName, nil
}

// installGuest keeps a copy of the running program under its digest. A link named after the program's file remembers
// that digest, so that only a new build is ever read.
func installGuest(dir string) (digest, alias string, err error) {
	var stat unix.Stat_t
	if err := unix.Stat(runningProgram, &stat); err != nil {
		return "", "", err
	}
	alias = fmt.Sprintf("from-%x-%x-%x-%x", stat.Dev, stat.Ino, stat.Size, stat.Ctim.Nano())
	link := filepath.Join(dir, alias)
	if digest, err := os.Readlink(link); err == nil && exists(link) {
		return digest, alias, nil
	}

	program, err := os.Open(runningProgram)
	if err != nil {
		return "", "", err
	}
	defer program.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(program, 0, stat.Size)); err != nil {
		return "", "", err
	}
	digest = hex.EncodeToString(hash.Sum(nil))
	if path := filepath.Join(dir, digest); !exists(path) {
		staged, err := os.CreateTemp(dir, "staged-")
		if err != nil {
			return "", "", err
		}
		_, err = io.Copy(staged, program)
		if err = errors.Join(err, staged.Chmod(0o555), staged.Sync(), staged.Close()); err == nil {
			err = os.Rename(staged.Name(), path)
		}
		if err != nil {
			return "", "", errors.Join(err, hostfs.RemoveAll(dir, staged.Name()))
		}
	}
	_ = unix.Unlink(link)
	return digest, alias, os.Symlink(digest, link)
}

// installBase does not flush. Instead a base's name holds the host's boot, so none is trusted after a power cut.
func installBase(b base, path string) error {
	dir := filepath.Dir(path)
	staged, err := os.MkdirTemp(dir, "staged-")
	if err != nil {
		return err
	}
	if err = b.build(staged); err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		return errors.Join(err, hostfs.RemoveAll(dir, staged))
	}
	return nil
}

// prune deletes the guest programs and bases that no box uses, and what a crash left half made.
func (p *local) prune(keep []string) error {
	boxes, err := os.ReadDir(filepath.Join(p.dir, boxesFolder))
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for _, entry := range boxes {
		r, err := box(filepath.Join(p.dir, boxesFolder, entry.Name())).lastRun()
		if err != nil && !errors.Is(err, provider.ErrNoBox) {
			return err
		}
		used[r.Guest], used[r.Base] = true, true
	}
	for _, folder := range []string{guestsFolder, basesFolder} {
		entries, err := os.ReadDir(filepath.Join(p.dir, folder))
		for _, entry := range entries {
			if !used[entry.Name()] && !slices.Contains(keep, entry.Name()) {
				err = errors.Join(err, hostfs.RemoveAll(p.dir, filepath.Join(p.dir, folder, entry.Name())))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
