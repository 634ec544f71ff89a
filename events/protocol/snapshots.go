package protocol

import "time"

// Snapshot is a box's files, kept: on request, or as the restore point of a box that was destroyed.
type Snapshot struct {
	ID           string     `json:"id"`
	Name         string     `json:"name" doc:"Empty when none was given."`
	Box          string     `json:"box"`
	BoxName      string     `json:"boxName"`
	RestorePoint bool       `json:"restorePoint"`
	Unapplied    bool       `json:"unapplied,omitzero" doc:"It holds work on a copied folder that has not been applied, so low disk never takes it."`
	Provider     string     `json:"provider"`
	CreatedAt    time.Time  `json:"createdAt"`
	ExpiresAt    *time.Time `json:"expiresAt" nullable:"true"`
}

// SnapshotRequest asks for a copy of a box's files.
type SnapshotRequest struct {
	Box  string `json:"box"`
	Name string `json:"name,omitempty" doc:"A snapshot without one expires after 30 days."`
}

// SnapshotListRequest asks for a page of the snapshots and restore points, oldest first.
type SnapshotListRequest struct {
	After uint64 `json:"after,omitzero" doc:"The previous page's next."`
}

// SnapshotPage is one page of snapshots.
type SnapshotPage struct {
	Snapshots []Snapshot `json:"snapshots"`
	Next      uint64     `json:"next,omitzero" doc:"Set when there may be more: ask again with this as after."`
}

// DropSnapshotRequest deletes a snapshot or a restore point.
type DropSnapshotRequest struct {
	Snapshot string `json:"snapshot" doc:"A name or an id."`
}

// ForkRequest asks for a new box with the settings and the present files of another.
type ForkRequest struct {
	Box        string `json:"box"`
	Name       string `json:"name,omitempty" doc:"Of the new box."`
	DeadlineMs int64  `json:"deadlineMs,omitzero" doc:"In the place of that of a source which has a deadline."`
}

// UndeleteRequest brings a box back from its restore point, with the same id and a new lifetime.
type UndeleteRequest struct {
	Box  string `json:"box"`
	Name string `json:"name,omitempty" doc:"A new name, for when its own has been taken."`
}

// Upload is an archive that a box can start from.
type Upload struct {
	ID   string `json:"id"`
	Size int64  `json:"size"`
}
