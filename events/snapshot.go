package events

import "time"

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

// EventType returns "snapshot.requested".
func (*SnapshotRequested) EventType() string { return "snapshot.requested" }

// EventType returns "snapshot.saved".
func (*SnapshotSaved) EventType() string { return "snapshot.saved" }

// EventType returns "snapshot.failed".
func (*SnapshotFailed) EventType() string { return "snapshot.failed" }

// EventType returns "snapshot.dropped".
func (*SnapshotDropped) EventType() string { return "snapshot.dropped" }
