package provider

import "context"

// Meter is a Provider that can say what a box uses.
type Meter interface {
	// Measure reads the counters of a box that has processes, also while it is paused.
	Measure(ctx context.Context, ref Ref) (Usage, error)
}

// Usage is what a box's commands have taken, beside what their machine has. Memory and disk are in bytes.
type Usage struct {
	CPUs                                  int
	CPUTimeNs                             int64
	MemoryBytes, MemoryUsed, MemoryCached int64
	// DiskBytes and DiskUsed are those of the file system that holds the box's files.
	DiskBytes, DiskUsed int64
}
