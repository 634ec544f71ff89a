// Package memcap fits the server to the memory that it may use.
package memcap

import (
	"os"
	"runtime/debug"
	"sync"
)

// ample holds all that is scaled, at its full figure.
const ample = 2 << 30

var allowed = sync.OnceValue(find)

// Scale returns a limit that all clients share, cut in proportion if the process may use less than 2 GiB.
func Scale(limit int) int { return scale(limit, allowed()) }

func scale(limit int, memory int64) int { return max(int(int64(limit)*min(memory, ample)/ample), 1) }

// TellCollector has garbage collected sooner as memory runs short, unless GOMEMLIMIT says when. Left alone, Go lets the
// heap grow to twice what is in use.
func TellCollector() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(allowed() / 4 * 3)
	}
}
