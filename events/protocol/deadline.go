package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The operations on how long a box runs, and on what it uses.
const (
	OpBoxDeadline = "box.deadline"
	OpBoxUsage    = "box.usage"
)

// DeadlineRequest sets when a box stops running.
type DeadlineRequest struct {
	Box     string          `json:"box"`
	AfterMs int64           `json:"afterMs" doc:"From now, or -1 for no deadline."`
	Then    events.Teardown `json:"then,omitempty" enum:"destroy,pause,sleep" doc:"By default what its deadline does already, or else pause."`
	AtLeast bool            `json:"atLeast,omitzero" doc:"Keep a later deadline of a box that runs, and let its lifetime end first."`
}

// Usage is what a box's commands take of their node at one moment.
type Usage struct {
	At           time.Time `json:"at"`
	CPUs         float64   `json:"cpus" doc:"Its limit, or else the node's."`
	CPUsUsed     float64   `json:"cpusUsed" doc:"Over a tenth of a second."`
	CPUTimeMs    int64     `json:"cpuTimeMs" doc:"Since its processes last started."`
	MemoryBytes  int64     `json:"memoryBytes" doc:"Its limit, or else the node's."`
	MemoryUsed   int64     `json:"memoryUsed" doc:"Without caches."`
	MemoryCached int64     `json:"memoryCached"`
	DiskBytes    int64     `json:"diskBytes" doc:"Of the file system that holds its files, which it shares."`
	DiskUsed     int64     `json:"diskUsed" doc:"Of that file system, by all."`
}
