//go:build linux || windows

package agent

import (
	"sync"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	// maxExecs bounds the execs that are running or whose results have not been forgotten.
	maxExecs = 1024
	// maxTombstones is how many forgotten ids are remembered, so that a late repeat of their start runs nothing.
	maxTombstones = 16384
)

// execTable makes each exec run at most once.
type execTable struct {
	mu         sync.Mutex
	byID       map[string]*exec // nil for a tombstone
	tombstones []string         // oldest first
}

// claim returns the exec with that id, and whether this call created it. For a forgotten one it returns nil.
func (t *execTable) claim(id string) (e *exec, created bool, fault *wire.Fault) {
	if id == "" || len(id) > wire.MaxExecID {
		return nil, false, badRequest("the exec's id is empty or too long")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, known := t.byID[id]; known {
		return e, false, nil
	}
	if len(t.byID)-len(t.tombstones) >= maxExecs {
		return nil, false, &wire.Fault{Kind: wire.FaultTooManyExecs}
	}
	if t.byID == nil {
		t.byID = map[string]*exec{}
	}
	t.byID[id] = newExec()
	return t.byID[id], true, nil
}

func (t *execTable) find(id string) *exec {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

func (t *execTable) forget(id string) *wire.Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.byID[id]
	if e == nil {
		return nil
	}
	if !e.release() {
		return &wire.Fault{Kind: wire.FaultStillRunning}
	}
	t.byID[id] = nil
	t.tombstones = append(t.tombstones, id)
	if len(t.tombstones) > maxTombstones {
		delete(t.byID, t.tombstones[0])
		t.tombstones = t.tombstones[1:]
	}
	return nil
}
