package filesync

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// A burst of events is reported once it has paused for eventLull, or lasted for eventBurst.
	eventLull, eventBurst = 2 * time.Millisecond, 20 * time.Millisecond
	// Polling takes a twentieth of the time at most. A watched folder is looked over too, though seldom, since writes
	// through a memory map or from another machine raise no event.
	pollInterval, pollShare     = time.Second, 20
	reviewInterval, reviewShare = time.Minute, 500
	maxMarks                    = 50_000
)

// marks say where a scan has to look.
type marks struct {
	all   bool
	below map[string]*marks
}

// watcher learns what may have changed in a folder. Scans tell it what to watch, before they look there.
type watcher struct {
	root    string
	stirred chan struct{}
	// subscribe is fsnotify's Add.
	subscribe func(*fsnotify.Watcher, string) error
	running   sync.WaitGroup
	events    *fsnotify.Watcher // nil while polling

	mu         sync.Mutex
	marks      *marks
	marked     int
	watched    map[string]bool
	muted      map[string]bool // ignored files, whose writes are of no interest
	misnamed   bool            // a watched folder has moved, so events come under its old name
	exhausted  string          // why there are no watches
	overflowed bool
	burstBegan time.Time
	burst      *time.Timer
	review     *time.Timer
}

func newWatcher(root string, subscribe func(*fsnotify.Watcher, string) error) *watcher {
	w := &watcher{root: root, subscribe: subscribe, stirred: make(chan struct{}, 1), marks: &marks{all: true}, misnamed: true}
	w.burst = time.AfterFunc(reviewInterval, w.stir)
	w.review = time.AfterFunc(reviewInterval, func() { w.mark("") })
	return w
}

func (w *watcher) close() {
	w.unsubscribe()
	w.running.Wait()
	w.burst.Stop()
	w.review.Stop()
}

func (w *watcher) unsubscribe() {
	if events := w.events; events != nil {
		w.events = nil
		w.running.Go(func() { _ = events.Close() }) // the kernel takes its time over that
	}
}

func (w *watcher) stir() {
	w.mu.Lock()
	w.burstBegan = time.Time{}
	w.mu.Unlock()
	select {
	case w.stirred <- struct{}{}:
	default:
	}
}

// mark asks for a scan of all that is at a path.
func (w *watcher) mark(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.marked++; w.marked > maxMarks {
		path = ""
	}
	at := w.marks
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || at.all {
			break
		}
		if at.below == nil {
			at.below = map[string]*marks{}
		}
		if at.below[name] == nil {
			at.below[name] = &marks{}
		}
		at = at.below[name]
	}
	*at = marks{all: true}
	if now := time.Now(); w.burstBegan.IsZero() {
		w.burstBegan = now
	} else if now.Sub(w.burstBegan) > eventBurst {
		return
	}
	w.burst.Reset(eventLull)
}

// take hands the marks to a scan. With anew, all watches are dropped, since the root is another folder now.
func (w *watcher) take(all, anew bool) *marks {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.marks
	w.marks, w.marked = &marks{}, 0
	if (anew || w.misnamed) && w.exhausted == "" {
		w.unsubscribe()
		w.watched, w.misnamed, all = map[string]bool{}, false, true
		if events, err := fsnotify.NewBufferedWatcher(256); err != nil {
			w.exhausted = "it cannot be watched: " + causeOf(err)
		} else {
			w.events = events
			w.running.Go(func() { w.listen(events) })
		}
	}
	if taken.all = taken.all || all || w.exhausted != ""; taken.all {
		w.muted = map[string]bool{}
	}
	return taken
}

// lookedOver is told how long a scan of everything took. It returns why the folder is polled, if it is.
func (w *watcher) lookedOver(took time.Duration) (polling string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if polling = w.exhausted; polling == "" && w.overflowed {
		polling = "its changes came faster than they could be watched"
	}
	w.overflowed = false
	if polling == "" {
		w.review.Reset(max(reviewInterval, reviewShare*min(took, time.Second)))
	} else {
		w.review.Reset(max(pollInterval, pollShare*min(took, 3*time.Second)))
	}
	return polling
}

func (w *watcher) watch(folder string) {
	if w.events == nil {
		return
	}
	w.mu.Lock()
	w.watched[folder] = true
	w.mu.Unlock()
	err := w.subscribe(w.events, filepath.Join(w.root, filepath.FromSlash(folder)))
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission) {
		return
	}
	w.unsubscribe() // other programs need the watches more
	w.mu.Lock()
	if w.exhausted = "it cannot be watched: " + causeOf(err); errors.Is(err, syscall.ENOSPC) {
		w.exhausted = "the system has run out of watches (fs.inotify.max_user_watches)"
	}
	w.mu.Unlock()
	w.mark("")
}

func (w *watcher) mute(path string, muted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !muted {
		delete(w.muted, path)
	} else if len(w.muted) < maxMarks {
		w.muted[path] = true
	}
}

func (w *watcher) listen(events *fsnotify.Watcher) {
	for {
		select {
		case event, open := <-events.Events:
			if !open {
				return
			}
			w.note(event)
		case _, open := <-events.Errors:
			if !open {
				return
			}
			w.overflow()
		}
	}
}

func (w *watcher) overflow() {
	w.mu.Lock()
	w.overflowed, w.misnamed = true, true
	w.mu.Unlock()
	w.mark("")
}

func (w *watcher) note(event fsnotify.Event) {
	path := strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(event.Name, w.root)), "/")
	_, name := split(path)
	inPlace := !event.Has(fsnotify.Create | fsnotify.Remove | fsnotify.Rename)
	w.mu.Lock()
	watched := w.watched[path]
	dull := strings.HasPrefix(name, stagingPrefix) || inPlace && w.muted[path] && name != ignoreFile || event.Op == fsnotify.Write && watched
	w.misnamed = w.misnamed || watched && event.Has(fsnotify.Rename)
	if event.Has(fsnotify.Remove) {
		delete(w.watched, path)
	}
	w.mu.Unlock()
	if !dull {
		w.mark(path)
	}
}
