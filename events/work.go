package events

import "time"

// BoxUndeleteRequested asks the provider to boot an ended box again, from its restore point.
type BoxUndeleteRequested struct {
	Name      string    `json:"name,omitempty"`
	From      string    `json:"from"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	LatestEnd time.Time `json:"latestEnd,omitzero"`
}

// BoxWorkspaceRead says that someone is about to read a box's whole workspace, or its restore point.
type BoxWorkspaceRead struct{}

// BoxWorkApplied says that what was last read of a workspace has been brought back.
type BoxWorkApplied struct{}

// SnapshotRequested asks a box's provider to keep a copy of its files.
type SnapshotRequested struct {
	Name      string          `json:"name,omitempty"`
	ExpiresAt time.Time       `json:"expiresAt,omitzero"`
	ForFork   bool            `json:"forFork,omitzero"`
	Purpose   SnapshotPurpose `json:"purpose,omitempty"` // absent when someone asked for the snapshot itself
}

// SnapshotPurpose says what a conversation needs a snapshot for.
type SnapshotPurpose string

// The purposes of a snapshot.
const (
	SnapshotMark SnapshotPurpose = "mark" // the files at one message
	SnapshotBase SnapshotPurpose = "base" // what the edits of a fresh start are measured against
)

// SnapshotSaved says that boxes can be made of a snapshot.
type SnapshotSaved struct {
	SameAs string `json:"sameAs,omitempty"` // the mark that stands for this one, since no file has changed
}

// SnapshotFailed says that a snapshot could not be made.
type SnapshotFailed struct {
	Error Failure `json:"error"`
}

// SnapshotDropped gives up a snapshot or a restore point. Its files are cleaned up once no boot reads them.
type SnapshotDropped struct {
	Reason Reason `json:"reason"`
}

// UploadStarted says that an archive is about to be stored, for a box to start from.
type UploadStarted struct {
	Node      string    `json:"node"`
	Folder    string    `json:"folder,omitempty"` // what the caller says that it was made from
	ExpiresAt time.Time `json:"expiresAt"`        // unless a box is made of it by then
}

// Litter is a kind of thing that is left over.
type Litter string

// The kinds of litter.
const (
	LitterBox      Litter = "box"
	LitterSnapshot Litter = "snapshot"
	LitterUpload   Litter = "upload"
	LitterCopy     Litter = "copy" // saved files that a move has left on a node
)

// CleanupRequested asks for something to be deleted that the ledger has no more use for. It is never given up.
type CleanupRequested struct {
	Kind     Litter `json:"kind"`
	ID       string `json:"id"`
	Node     string `json:"node"`
	Provider string `json:"provider,omitempty"`
	Reason   Reason `json:"reason,omitempty"`
	// The rest of a box's mark.
	Installation string `json:"installation,omitempty"`
	Incarnation  string `json:"incarnation,omitempty"`
	Life         int    `json:"life,omitzero"`
}

// CleanupDone says that it has been deleted.
type CleanupDone struct{}

// EventType returns "box.undelete_requested".
func (*BoxUndeleteRequested) EventType() string { return "box.undelete_requested" }

// EventType returns "box.workspace_read".
func (*BoxWorkspaceRead) EventType() string { return "box.workspace_read" }

// EventType returns "box.work_applied".
func (*BoxWorkApplied) EventType() string { return "box.work_applied" }

// EventType returns "snapshot.requested".
func (*SnapshotRequested) EventType() string { return "snapshot.requested" }

// EventType returns "snapshot.saved".
func (*SnapshotSaved) EventType() string { return "snapshot.saved" }

// EventType returns "snapshot.failed".
func (*SnapshotFailed) EventType() string { return "snapshot.failed" }

// EventType returns "snapshot.dropped".
func (*SnapshotDropped) EventType() string { return "snapshot.dropped" }

// EventType returns "upload.started".
func (*UploadStarted) EventType() string { return "upload.started" }

// EventType returns "cleanup.requested".
func (*CleanupRequested) EventType() string { return "cleanup.requested" }

// EventType returns "cleanup.done".
func (*CleanupDone) EventType() string { return "cleanup.done" }
