package protocol

import "time"

const (
	// OpBoxAdopt takes a BoxRequest and answers with a Box.
	OpBoxAdopt = "box.adopt"
	// RouteBackup streams a backup.
	RouteBackup = "/v1/backup"
)

// Codes about backups and restored copies.
const (
	CodeBackupDamaged Code = "backup_damaged"
	CodeHomeNotEmpty  Code = "home_not_empty"
	CodeBoxNotAdopted Code = "box_not_adopted"
)

// Backup says what a backup holds.
type Backup struct {
	Installation string    `json:"installation"`
	Incarnation  string    `json:"incarnation"`
	TakenAt      time.Time `json:"takenAt"`
	Commits      uint64    `json:"commits"`
	Position     uint64    `json:"position"` // of the last event
	Keys         int       `json:"keys"`
	Blobs        int       `json:"blobs"`
	Saved        int       `json:"saved"` // snapshots and restore points
	Uploads      int       `json:"uploads"`
	Missing      []Missing `json:"missing"`
	Size         int64     `json:"size"`
	SHA256       string    `json:"sha256"` // of the whole file
}

// Missing is something that a backup's log names and the backup lacks.
type Missing struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Why  string `json:"why"`
}

// Restored is what a restore made.
type Restored struct {
	Backup      Backup `json:"backup"`
	Home        string `json:"home"`
	Incarnation string `json:"incarnation"` // the new one
	// UnknownBoxes counts the boxes that were live, and are left to the original.
	UnknownBoxes int `json:"unknownBoxes"`
}
