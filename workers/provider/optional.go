package provider

import (
	"context"
	"errors"
	"io"
)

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

// ErrNoSaved means that a Keeper has nothing of that name.
var ErrNoSaved = errors.New("the provider has no such snapshot or restore point")

// Keeper is a Provider that keeps boxes' files under names that berth chooses: lower-case letters, digits and hyphens.
// What a name holds is there in full or not at all, and never changes. No method wakes a box.
type Keeper interface {
	// RemoveKeeping is Remove, but first keeps the workspace as a restore point if anything in it has changed since it
	// was seeded. It reports whether that name exists, also when an earlier call made it. If the workspace cannot be
	// kept it is left in the box, and the error has protocol.CodeRestorePointFailed.
	RemoveKeeping(ctx context.Context, ref Ref, name string) (kept bool, err error)
	// Snapshot keeps a copy of all the box's own files as they are at one moment: not only the workspace, and not what
	// is mounted from the host. The box is left in its state, also by a repeat after a crash.
	Snapshot(ctx context.Context, ref Ref, name string) error
	// ReadWorkspace returns a box's workspace as a tar archive, in whatever state the box is.
	ReadWorkspace(ctx context.Context, ref Ref) (io.ReadCloser, error)
	// ReadSaved returns the workspace of a snapshot or a restore point as a tar archive.
	ReadSaved(ctx context.Context, name string) (io.ReadCloser, error)
	// DeleteSaved leaves nothing of that name, even if it was half made. A missing one is a success.
	DeleteSaved(ctx context.Context, name string) error
}
