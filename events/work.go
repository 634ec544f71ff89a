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

// UploadStarted says that an archive is about to be stored, for a box to start from.
type UploadStarted struct {
	Node      string    `json:"node"`
	Folder    string    `json:"folder,omitempty"` // what the caller says that it was made from
	ExpiresAt time.Time `json:"expiresAt"`        // unless a box is made of it by then
}

// EventType returns "box.undelete_requested".
func (*BoxUndeleteRequested) EventType() string { return "box.undelete_requested" }

// EventType returns "box.workspace_read".
func (*BoxWorkspaceRead) EventType() string { return "box.workspace_read" }

// EventType returns "box.work_applied".
func (*BoxWorkApplied) EventType() string { return "box.work_applied" }

// EventType returns "upload.started".
func (*UploadStarted) EventType() string { return "upload.started" }
