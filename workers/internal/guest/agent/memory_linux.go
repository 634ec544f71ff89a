package agent

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// trimAfter is how long a box is quiet before the guest gives memory back.
	trimAfter = 2 * time.Second
	// trimWorthwhile is how much must have been allocated since. A collection has its own cost in touched pages.
	trimWorthwhile = 768 << 10
)

// memoryTrimmer keeps an idle box small. Left alone, the runtime would hold on to a transfer's buffers for minutes.
type memoryTrimmer struct {
	mu        sync.Mutex
	timer     *time.Timer
	allocated uint64
}

func (m *memoryTrimmer) trimSoon() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer == nil {
		m.timer = time.AfterFunc(trimAfter, m.trim)
	}
	m.timer.Reset(trimAfter)
}

func (m *memoryTrimmer) trim() {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	allocated := sample[0].Value.Uint64()
	m.mu.Lock()
	worthwhile := allocated >= m.allocated+trimWorthwhile
	if worthwhile {
		m.allocated = allocated
	}
	m.mu.Unlock()
	if worthwhile {
		debug.FreeOSMemory()
	}
}
