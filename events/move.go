package events

var moveTypes = []func() Payload{
	of[BoxMoveRequested], of[BoxMoveStarted], of[BoxMoved], of[BoxMoveFailed],
	of[SnapshotMoveRequested], of[SnapshotMoved], of[SnapshotMoveFailed],
}

// The reasons that only a fleet gives.
const (
	ReasonMove        Reason = "move"         // the box or its saved files were to go to another node
	ReasonNodeRemoved Reason = "node_removed" // the node was removed with all that it had
)

// Route is the way of a move between two nodes.
type Route struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// BoxMoveRequested says that a box is to sleep, and then to be copied to another node.
type BoxMoveRequested struct{ Route }

// BoxMoveStarted asks for the copy of a box that is asleep.
type BoxMoveStarted struct{}

// BoxMoved says that a box is asleep on another node. What the first has of it is deleted.
type BoxMoved struct {
	Route
	Notes []string `json:"notes,omitempty"`
}

// BoxMoveFailed says that a box stays where it was. What the other node has of it is deleted.
type BoxMoveFailed struct {
	Route
	Error Failure `json:"error"`
}

// SnapshotMoveRequested asks for snapshots or a restore point of one box to be copied to another node.
type SnapshotMoveRequested struct {
	Route
	Snapshots []string `json:"snapshots"`
}

// SnapshotMoved says that they lie on the other node. The first node's copies are deleted.
type SnapshotMoved struct {
	Route
	Snapshots []string `json:"snapshots"`
}

// SnapshotMoveFailed says that they stay where they were. What the other node has of them is deleted.
type SnapshotMoveFailed struct {
	Route
	Snapshots []string `json:"snapshots"`
	Error     Failure  `json:"error"`
}

// EventType returns "box.move_requested".
func (*BoxMoveRequested) EventType() string { return "box.move_requested" }

// EventType returns "box.move_started".
func (*BoxMoveStarted) EventType() string { return "box.move_started" }

// EventType returns "box.moved".
func (*BoxMoved) EventType() string { return "box.moved" }

// EventType returns "box.move_failed".
func (*BoxMoveFailed) EventType() string { return "box.move_failed" }

// EventType returns "snapshot.move_requested".
func (*SnapshotMoveRequested) EventType() string { return "snapshot.move_requested" }

// EventType returns "snapshot.moved".
func (*SnapshotMoved) EventType() string { return "snapshot.moved" }

// EventType returns "snapshot.move_failed".
func (*SnapshotMoveFailed) EventType() string { return "snapshot.move_failed" }
