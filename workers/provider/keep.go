package provider

import (
	"context"
	"errors"
	"io"
	"io/fs"
)

// ErrNoSaved means that a Keeper has nothing of that name.
var ErrNoSaved = errors.New("the provider has no such snapshot or restore point")

// Keeper is a Provider that keeps boxes' files under names that berth chooses: lower-case letters, digits and hyphens.
// What a name holds is there in full or not at all, and never changes. No method leaves a box woken.
type Keeper interface {
	// RemoveKeeping is Remove, but first keeps the workspace as a restore point if anything in it has changed since it
	// was seeded. It reports whether that name exists, also when an earlier call made it. If the workspace cannot be
	// kept it is left in the box, and the error has protocol.CodeRestorePointFailed.
	RemoveKeeping(ctx context.Context, ref Ref, name string) (kept bool, err error)
	// Snapshot keeps a copy of all the box's own files as they are at one moment: not only the workspace, and not what
	// is mounted from the host. The box is left in its state, also by a repeat after a crash. A provider without
	// Abilities.Snapshots answers protocol.CodeCannotEnforce.
	Snapshot(ctx context.Context, ref Ref, name string) error
	// ReadWorkspace returns a box's workspace as a tar archive, in whatever state the box is.
	ReadWorkspace(ctx context.Context, ref Ref) (io.ReadCloser, error)
	// ReadSaved returns the workspace of a snapshot or a restore point as a tar archive.
	ReadSaved(ctx context.Context, name string) (io.ReadCloser, error)
	// DeleteSaved leaves nothing of that name, even if it was half made. A missing one is a success.
	DeleteSaved(ctx context.Context, name string) error
}

// Marker is a Keeper that can take a snapshot at the cost of what has changed since an earlier one.
type Marker interface {
	// Mark is Snapshot, but copies no file that is as it was at the Mark of the same box named earlier, which may be
	// empty or gone. Either can be deleted without harm to the other.
	Mark(ctx context.Context, ref Ref, name, earlier string) error
	// Unchanged reports whether the box's own files are just as they were at that Mark. In doubt it reports false.
	Unchanged(ctx context.Context, ref Ref, mark string) (bool, error)
}

// ErrStale means that a path does not hold what an Edit expects there, or that a program is writing to it.
var ErrStale = errors.New("the workspace has changed since it was read")

// Editor is a Provider that can change a box's workspace in any state, without waking it.
type Editor interface {
	// Edit makes all of the edits while the box stands still, or with ErrStale none. It follows no link. After a crash
	// each path holds what it did, or what it was to, or nothing if a file and a folder were changing places.
	Edit(ctx context.Context, ref Ref, edits []Edit) error
}

// Edit changes one path of a workspace. A folder can only be deleted, which is left undone if others leave something in it.
type Edit struct {
	Path         string
	Was, Becomes Entry
	Content      io.Reader // of the file, or the target of the link, that it becomes
}

// Entry is what a path holds. The zero value is nothing.
type Entry struct {
	Mode   fs.FileMode // 0o644, 0o755 for a file that its owner may run, fs.ModeSymlink or fs.ModeDir
	Size   int64
	SHA256 [32]byte
}
