package provider

import "context"

// Sleeper is a Provider that can end a box's processes and keep its files.
type Sleeper interface {
	// Sleep frees the box's memory, also from a pause, and loses none of its files. Boot wakes it.
	Sleep(ctx context.Context, ref Ref) error
}

// Shaper is a Provider that can change the limits of a box that has processes.
type Shaper interface {
	// Reshape applies the Spec's MemoryBytes and CPUs, to the commands that are running too, and leaves a paused box
	// paused. It refuses less memory than the box uses, and then changes nothing.
	Reshape(ctx context.Context, spec Spec) error
}
