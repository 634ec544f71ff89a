package events

import "time"

var restoreTypes = []func() Payload{
	of[LogBackupStarted], of[LogRestored], of[BoxDisowned], of[BoxAdopted], of[BoxForgotten], of[CleanupAbandoned],
}

// The reasons that only a restored copy gives.
const (
	ReasonRestored    Reason = "restored"      // the log was restored from a backup
	ReasonNotInBackup Reason = "not_in_backup" // the backup lacked the files
	ReasonForgotten   Reason = "forgotten"     // the box was ended in the ledger alone
)

// LogBackupStarted says that someone is about to copy the log, its keys and the saved files.
type LogBackupStarted struct{}

// LogRestored is the first event of a new incarnation, which goes on from a backup.
type LogRestored struct {
	// From is the incarnation that the backup was taken of.
	From string `json:"from"`
	// TakenAt is when the backup began.
	TakenAt time.Time `json:"takenAt"`
	// Carried names the providers whose snapshots and restore points came with the backup. Those of any other provider
	// still belong to the original.
	Carried []string `json:"carried,omitempty"`
}

// BoxDisowned says that a box was live when the backup was taken. It belongs to the original, and is left alone.
type BoxDisowned struct {
	// Node stands in for the one that had the box, if that was another.
	Node string `json:"node,omitzero"`
}

// BoxAdopted records a person's word that the original is gone, so that what it had of a box is managed from here.
type BoxAdopted struct {
	// ExpiresAt is the end of the box's lifetime from now on. It is absent for never, and for a box that has ended.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// BoxForgotten ends a disowned box in the ledger. Its provider is not told.
type BoxForgotten struct{}

// CleanupAbandoned says that the ledger is done with something that is not this incarnation's to delete.
type CleanupAbandoned struct {
	// Kind says whether it is a box, a snapshot or an upload.
	Kind Litter `json:"kind"`
	// ID is that of the box, snapshot or upload.
	ID string `json:"id"`
}

// EventType returns "log.backup_started".
func (*LogBackupStarted) EventType() string { return "log.backup_started" }

// EventType returns "log.restored".
func (*LogRestored) EventType() string { return "log.restored" }

// EventType returns "box.disowned".
func (*BoxDisowned) EventType() string { return "box.disowned" }

// EventType returns "box.adopted".
func (*BoxAdopted) EventType() string { return "box.adopted" }

// EventType returns "box.forgotten".
func (*BoxForgotten) EventType() string { return "box.forgotten" }

// EventType returns "cleanup.abandoned".
func (*CleanupAbandoned) EventType() string { return "cleanup.abandoned" }
