package agent

import (
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// maxBacklog is how much output may wait for one follower before the command is held back.
	maxBacklog = 256 << 10
	// followerPatience is how long it is held back for one who takes nothing, who is then dropped.
	followerPatience = 30 * time.Second
	maxFollowers     = 32
)

// followers gives each of a process's readers all that it writes while they are there. With none, output is dropped.
type followers struct {
	mu  sync.Mutex
	all []*follower
	// first has been there since the start, and waits to be claimed by whoever asked for the command.
	first   *follower
	hurried chan struct{} // closed once the command has exited, after which nobody is waited for
	ended   bool
}

type follower struct {
	// The lock of its followers guards these.
	backlog []byte // frames
	whole   bool   // backlog is the last of the output

	filled, emptied chan struct{}
	gone            chan struct{}
}

func newFollowers() *followers {
	f := &followers{hurried: make(chan struct{})}
	f.first = f.join(false)
	return f
}

// join returns nil if there are too many, or if the first has been claimed or dropped.
func (f *followers) join(asFirst bool) (joined *follower) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if asFirst {
		joined, f.first = f.first, nil
	} else if len(f.all) < maxFollowers {
		joined = &follower{whole: f.ended, filled: make(chan struct{}, 1), emptied: make(chan struct{}, 1), gone: make(chan struct{})}
		f.all = append(f.all, joined)
	}
	return joined
}

func (f *followers) drop(one *follower) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.Index(f.all, one); i >= 0 {
		f.all, one.backlog, one.whole = slices.Delete(f.all, i, i+1), nil, false
		close(one.gone)
	}
	if f.first == one {
		f.first = nil
	}
}

// add returns once every follower has room for more.
func (f *followers) add(kind protocol.FrameKind, data []byte) {
	f.mu.Lock()
	all := slices.Clone(f.all)
	for _, one := range all {
		one.backlog = protocol.Frame{Kind: kind, Data: data}.Append(one.backlog)
		nudge(one.filled)
	}
	f.mu.Unlock()
	for _, one := range all {
		f.awaitRoom(one)
	}
}

func (f *followers) awaitRoom(one *follower) {
	// The command's other output may be waiting too.
	defer nudge(one.emptied)
	var late <-chan time.Time
	for f.isBehind(one) {
		if late == nil {
			late = time.After(followerPatience)
		}
		select {
		case <-one.emptied:
		case <-one.gone:
		case <-f.hurried:
			return
		case <-late:
			f.drop(one)
		}
	}
}

func (f *followers) isBehind(one *follower) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(one.backlog) >= maxBacklog
}

// next waits for frames. It returns none for a follower who is gone, and whole with the last.
func (f *followers) next(one *follower) (frames []byte, whole bool) {
	for {
		f.mu.Lock()
		frames, whole, one.backlog = one.backlog, one.whole, nil
		f.mu.Unlock()
		if len(frames) > 0 || whole {
			nudge(one.emptied)
			return frames, whole
		}
		select {
		case <-one.filled:
		case <-one.gone:
			return nil, false
		}
	}
}

// end has collect add what an exited command has left, which is bounded, without waiting for anybody.
func (f *followers) end(collect func()) {
	close(f.hurried)
	collect()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended = true
	for _, one := range f.all {
		one.whole = true
		nudge(one.filled)
	}
}
