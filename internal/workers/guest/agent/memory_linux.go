package agent

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// trimAfter is how long a box is quiet before the guest gives memory back.
	trimAfter = 2 * time.Second
	// trimWorthwhile is how much must have been allocated since. A collection itself touches some 600 KB.
	trimWorthwhile = 2 << 20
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
		// debug.FreeOSMemory would start every guest later: see package guest. The first round frees, the second lowers the
		// scavenger's goal to what is left, and the third wakes it.
		for range 3 {
			runtime.GC()
		}
	}
}
