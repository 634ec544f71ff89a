// Package chore does the host's work on a box's files: looking for changes, copying, packing, moving and deleting.
//
// An ordinary user has power over files of mode 000, and over those of a box's other users, only from within a user
// namespace that maps them. So a Chore is a value, which the server can run itself or send to a guest.
package chore

import "io/fs"

// What a box's folder of files holds, and so does a snapshot's.
const (
	Workspace = "workspace"
	Home      = "home"
	// UserHome is there only if the box has had an ordinary user.
	UserHome = "user"
	// OriginFile holds an Origin. A workspace without one started empty.
	OriginFile = "origin"
	// Staging holds the files of an Edit until they are moved into the workspace.
	Staging = "staging"
	// upperSuffix ends the names of the overlays' upper layers.
	upperSuffix = ".upper"
)

// Kind says what a Chore does.
type Kind string

// The kinds of Chore. From and To are folders of files, except for Delete, Layer and Flatten.
const (
	Delete  Kind = "delete"  // To, which must lie below From
	Look    Kind = "look"    // whether From's workspace has changed
	Move    Kind = "move"    // the workspace
	Copy    Kind = "copy"    // the workspace, the home and the layers
	Link    Kind = "link"    // the same, but sharing all that is not a folder
	Pack    Kind = "pack"    // From's workspace, as a tar archive
	Export  Kind = "export"  // what Copy takes, as a stream that another machine can Import, after any Earlier
	Import  Kind = "import"  // into the empty folder To
	Receive Kind = "receive" // Import, but sharing files with none but the sibling whose name is Earlier
	Mark    Kind = "mark"    // Copy, but sharing with Earlier all that has not changed since
	Differ  Kind = "differ"  // whether From has changed since the mark Earlier
	Edit    Kind = "edit"    // To's workspace, by a stream of Changes
	Layer   Kind = "layer"   // a tar archive with whiteouts, onto the image's tree To
	Flatten Kind = "flatten" // the image's tree Earlier under the upper layer From, into the empty tree To
)

// Chore is one piece of work. Its paths are bytes because JSON strings hold only UTF-8.
type Chore struct {
	Kind     Kind
	From, To []byte
	Earlier  []byte
	// Root is who a box's root is for whoever does the chore. An export holds ids as the box sees them.
	Root Owner
}

// Change is a line of JSON, and then the content of what the path becomes. One without a path ends the stream.
type Change struct {
	Path         []byte
	Was, Becomes Entry
}

// Entry is what a path holds.
type Entry struct {
	Mode   fs.FileMode
	Size   int64
	SHA256 [32]byte
}

// Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// New returns a Chore.
func New(kind Kind, from, to string) Chore {
	return Chore{Kind: kind, From: []byte(from), To: []byte(to)}
}

// Origin says how a workspace began. It is stored, and later versions of berth read it.
type Origin struct {
	// Stamp, in Unix nanoseconds, is no earlier than any seeded file's ctime, and earlier than that of any change.
	// It is 0 for a workspace that was not seeded.
	Stamp int64 `json:"stamp,omitzero"`
	// Changed says that the workspace holds the only copy of its seed.
	Changed bool `json:"changed,omitzero"`
	// Placeholders come parents first.
	Placeholders []Placeholder `json:"placeholders,omitzero"`
}

// Placeholder is a mount point, link or folder that berth made in a workspace. Until it is put to another use, it is no
// part of the work.
type Placeholder struct {
	Path   []byte `json:"path"` // from the workspace
	LinkTo []byte `json:"linkTo,omitzero"`
}
