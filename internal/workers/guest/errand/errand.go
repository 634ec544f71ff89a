// Package errand is what the guest does to a box's volumes, from a container of its own in which none of the box's
// programs run. Both ends are always the same build, so nothing here is versioned.
//
//	→ Errand, body  ← body, Outcome
//
// It ends with its input, so none outlasts its server.
package errand

import "github.com/berthworks/berth/internal/workers/guest/hosted"

const (
	// Flag is the only argument of a guest on an errand.
	Flag = "--berth-errand"
	// Files is a folder of files, as package chore has them. For Prepare, its workspace is at /workspace too.
	Files = "/files"
	// Saved is another, for a snapshot or a restore point.
	Saved = "/saved"
)

// Kind says what an Errand does.
type Kind string

// The kinds of Errand.
const (
	Prepare Kind = "prepare" // Files for a new box, unless that has been done in full
	Keep    Kind = "keep"    // Files in Saved, if the workspace has changed
	Copy    Kind = "copy"    // Files to Saved
	Pack    Kind = "pack"    // the workspace, as a tar archive
)

// Seed says where a new box's files come from.
type Seed string

// The seeds.
const (
	FromBody  Seed = "body"
	FromSaved Seed = "saved"
	// Gone is a seed that no longer exists, which is no matter to a box that has had it.
	Gone Seed = "gone"
)

// Errand is one piece of work. All but Kind is for Prepare.
type Errand struct {
	Kind Kind
	Seed Seed
	// OnlyCopy makes the workspace count as changed.
	OnlyCopy bool
	User     bool
	// Places lie in /workspace, and are no part of the work.
	Places []hosted.Place
}

// Outcome holds no path, since it may be stored for ever.
type Outcome struct {
	Kept    bool
	Failure Failure
	Reason  string
}

// Failure is empty for a success.
type Failure string

// The failures.
const (
	SeedGone   Failure = "seed-gone"
	BadArchive Failure = "bad-archive"
	BadPlace   Failure = "bad-place"
	DiskFull   Failure = "disk-full"
	Other      Failure = "other"
)

func (f Failure) Error() string { return string(f) }
