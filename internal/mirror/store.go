package mirror

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/keyfile"
)

const (
	stagedPrefix = ".mirror-"
	// graveyardSize is how many deletions are remembered at least, and half of how many at most.
	graveyardSize = 16384
)

var (
	errAbsent  = errors.New("there is no such file")
	errDamaged = errors.New("the file is damaged")
	errDeleted = errors.New("the file has been deleted")
)

// store is the files of one home, at either end of a link.
type store struct {
	home       home.Dir
	keyChanges atomic.Uint64
	arrivals   atomic.Uint64
	recordMu   sync.Mutex

	mu       sync.Mutex
	prepared bool
	// graves keep a transfer that a deletion has overtaken from bringing its file back.
	graves, olderGraves map[string]bool
}

// prepare makes the folders, and deletes what a crash has left of transfers.
func (s *store) prepare() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prepared {
		return nil
	}
	for _, folder := range []string{home.Keys, home.Blobs, home.Uploads} {
		dir := s.home.Path(folder)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := eachName(dir, func(name string) error {
			if strings.HasPrefix(name, stagedPrefix) {
				return keyfile.Destroy(filepath.Join(dir, name))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	err := hostfs.SyncDir(string(s.home))
	s.prepared = err == nil
	return err
}

// holds reports whether there is a sound copy. An upload is not read for this, but whenever it is sent.
func (s *store) holds(f file) bool {
	if f.kind == uploadFile {
		_, err := os.Stat(s.home.Path(f.path))
		return err == nil
	}
	return s.verify(f) == nil
}

func (s *store) isBuried(f file) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buried(f)
}

func (s *store) buried(f file) bool {
	return s.graves[f.path] || s.graves[f.owner] || s.olderGraves[f.path] || s.olderGraves[f.owner]
}

func (s *store) bury(f file) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.graves == nil || len(s.graves) >= graveyardSize {
		s.graves, s.olderGraves = map[string]bool{}, s.graves
	}
	s.graves[f.path] = true
}

// remove deletes files for good, and a key with its blobs. The keys go first, since that is quick and is what erases.
func (s *store) remove(files []file, progress func()) error {
	var errs []error
	for _, f := range files {
		s.bury(f)
		at := s.home.Path(f.path)
		switch f.kind {
		case keyFile:
			errs = append(errs, keyfile.Destroy(at))
			s.keyChanges.Add(1)
		case uploadFile:
			for _, suffix := range []string{"", partSuffix, sumSuffix} {
				errs = append(errs, hostfs.RemoveAll(filepath.Dir(at), at+suffix))
			}
		default:
			errs = append(errs, hostfs.RemoveAll(s.home.Path(home.Blobs), at))
		}
		progress()
	}
	synced := false
	for _, f := range files {
		if f.kind != keyFile {
			continue
		}
		if !synced {
			if err := hostfs.SyncDir(s.home.Path(home.Keys)); !errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, err)
			}
			synced = true
		}
		errs = append(errs, hostfs.RemoveAll(s.home.Path(home.Blobs), s.home.Path(home.Blobs+"/"+f.name())))
		progress()
	}
	return errors.Join(errs...)
}

// place gives a staged file its name, unless it has been deleted meanwhile. A key that is sound stays.
func (s *store) place(ctx context.Context, staged string, f file, sum string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	} else if s.buried(f) {
		return errDeleted
	}
	at := s.home.Path(f.path)
	var err error
	switch f.kind {
	case keyFile:
		if s.holds(f) {
			return nil
		}
		defer s.keyChanges.Add(1)
		err = keyfile.Destroy(at)
	case blobFile:
		err = os.MkdirAll(filepath.Dir(at), 0o700)
	default:
		err = s.noteSum(f, sum)
	}
	if err != nil {
		return err
	}
	defer s.arrivals.Add(1)
	return os.Rename(staged, at)
}

// noteSum does not wait for the disk, since what a crash leaves of a sum is taken for none.
func (s *store) noteSum(f file, sum string) error {
	return os.WriteFile(s.home.Path(f.path+sumSuffix), []byte(sum), 0o600)
}
