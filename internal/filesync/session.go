// Package filesync keeps a folder on a device and one in a box in step, both ways.
//
//	session, err := filesync.Open(filesync.Config{Local: dir, Remote: "/workspace", State: state})
//	err = session.Run(ctx, conn) // with filesync.Serve at the other end
//
// The device decides everything, and trusts nothing that the box says. A cycle scans what has changed on each side,
// reconciles that with the ancestor, and carries out the steps in batches: stage, flush, rename, flush, and only then
// tell the ancestor. See docs/sync-engine.md.
package filesync

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/berthworks/berth/internal/home"
)

var errClosed = errors.New("the sync session is closed")

// Config describes a pairing.
type Config struct {
	// Local and Remote are absolute: the device's folder, and the box's, which is made at first.
	Local, Remote string
	// Exact says that Local has no link in it, and fails each cycle that finds one there.
	Exact bool
	// State is a folder on the device for this pairing alone. It may be on another disk.
	State string
	// Ignore has patterns like those of a .gitignore, and overrules the folder's own.
	Ignore []string
	// Private names more folders of the device that are never synced, as State and the user's berth home are not.
	Private []string
	// OnChange is called when Status has changed. It must not block.
	OnChange func()
}

// Session is the device's end of a pairing. Its methods may be called from any goroutine.
type Session struct {
	cfg          Config
	pairing      string
	system       string
	standingPath string
	open         context.Context
	close        context.CancelFunc
	running      chan struct{} // held by Run
	woken        chan struct{}

	turn     chan struct{} // held by whoever uses the fields below
	local    *folder
	book     *rulebook
	ancestor *ancestor
	standing standing
	unstored error
	blocked  []string // folders of the device that the box deleted, and that hold leftovers

	mu      sync.Mutex
	status  Status
	flushes []*flush
}

// flush is a call of Flush that waits.
type flush struct{ done chan error }

// Open loads a pairing's state, or begins it. It syncs nothing yet.
func Open(cfg Config) (*Session, error) {
	if !filepath.IsAbs(cfg.Local) || !filepath.IsAbs(cfg.State) || !path.IsAbs(cfg.Remote) && !filepath.IsAbs(cfg.Remote) {
		return nil, fmt.Errorf("the folders of a sync must be absolute, unlike one of %q, %q and %q", cfg.Local, cfg.Remote, cfg.State)
	}
	if err := CheckIgnore(cfg.Ignore); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cfg.State, 0o700); err != nil {
		return nil, err
	}
	name := sha256.Sum256([]byte(filepath.Clean(cfg.State)))
	s := &Session{
		cfg: cfg, pairing: fmt.Sprintf("%x", name[:6]), system: runtime.GOOS, standingPath: filepath.Join(cfg.State, "roots.json"),
		running: make(chan struct{}, 1), turn: make(chan struct{}, 1), woken: make(chan struct{}, 1),
	}
	folds := foldsNames(cfg.Local)
	reserved, err := reservedIn(cfg, folds)
	if err != nil {
		return nil, err
	}
	if s.book, err = openRulebook(filepath.Join(cfg.State, "rules"), folds, reserved, slices.Clone(cfg.Ignore)); err != nil {
		return nil, err
	}
	if s.ancestor, err = openAncestor(filepath.Join(cfg.State, "ancestor")); err != nil {
		return nil, err
	}
	if s.standing, err = loadStanding(s.standingPath); err != nil {
		return nil, err
	}
	s.local = newFolder(cfg.Local, s.pairing, s.book.rules)
	s.local.book, s.local.exact = s.book, cfg.Exact
	if root, err := openRoot(cfg.Local); err == nil {
		clearStaging(root, s.local.staging)
		root.close()
	}
	s.status = Status{Phase: phaseIdle, Halted: s.standing.Halted}
	s.open, s.close = context.WithCancel(context.Background())
	return s, nil
}

// foldsNames reports whether the folder's file system may take several spellings for one name.
func foldsNames(folder string) bool {
	if runtime.GOOS != "linux" {
		return true
	}
	name := filepath.Base(folder)
	other := strings.ToUpper(name)
	if other == name {
		other = strings.ToLower(name)
	}
	first, _ := os.Lstat(folder)
	second, err := os.Lstat(filepath.Join(filepath.Dir(folder), other))
	return other != name && err == nil && os.SameFile(first, second)
}

// reservedIn returns the paths within the device's folder of those folders that no box may see.
func reservedIn(cfg Config, folds bool) (reserved []string, err error) {
	private := append([]string{cfg.State}, cfg.Private...)
	if own, err := home.Find(""); err == nil {
		private = append(private, string(own))
	}
	spell := (&rules{folds: folds}).spell
	for _, folder := range private {
		way, err := filepath.Rel(spell(resolved(cfg.Local)), spell(resolved(folder)))
		if way == "." {
			return nil, fmt.Errorf("%s holds berth's own data, which no box may see", cfg.Local)
		} else if err == nil && filepath.IsLocal(way) {
			reserved = append(reserved, filepath.ToSlash(way))
		}
	}
	return reserved, nil
}

// resolved follows the links in as much of a path as exists.
func resolved(path string) string {
	if followed, err := filepath.EvalSymlinks(path); err == nil {
		return followed
	} else if above := filepath.Dir(path); above != path {
		return filepath.Join(resolved(above), filepath.Base(path))
	}
	return path
}

// Flush returns once a whole cycle with a full scan, begun after the call, has ended. It waits for a Run. Conflicts and
// problems with single files are in the Status; a halt or a folder that cannot be scanned is an error.
func (s *Session) Flush(ctx context.Context) error {
	waiting := &flush{make(chan error, 1)}
	s.mu.Lock()
	if halted := s.status.Halted; halted != "" {
		s.mu.Unlock()
		return fmt.Errorf("%w: %s", ErrHalted, halted)
	}
	s.flushes = append(s.flushes, waiting)
	s.mu.Unlock()
	defer s.dismiss(waiting)
	s.wake()
	select {
	case err := <-waiting.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.open.Done():
		return errClosed
	}
}

func (s *Session) waitingFlushes() []*flush {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.flushes)
}

func (s *Session) dismiss(f *flush) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushes = slices.DeleteFunc(s.flushes, func(other *flush) bool { return other == f })
}

func (s *Session) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *Session) acquire(ctx context.Context, lock chan struct{}) error {
	select {
	case lock <- struct{}{}:
		if s.open.Err() == nil {
			return nil
		}
		<-lock
	case <-ctx.Done():
		return ctx.Err()
	case <-s.open.Done():
	}
	return errClosed
}

func (s *Session) takeTurn(ctx context.Context) error { return s.acquire(ctx, s.turn) }
func (s *Session) endTurn()                           { <-s.turn }

// Close ends a Run, and returns once nothing more is written.
func (s *Session) Close() error {
	s.close()
	for _, lock := range []chan struct{}{s.running, s.turn} {
		lock <- struct{}{}
		<-lock
	}
	return nil
}
