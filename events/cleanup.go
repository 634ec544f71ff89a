package events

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

// EventType returns "cleanup.requested".
func (*CleanupRequested) EventType() string { return "cleanup.requested" }

// EventType returns "cleanup.done".
func (*CleanupDone) EventType() string { return "cleanup.done" }
