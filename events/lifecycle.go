package events

import "time"

// BoxSleepRequested asks the provider to end a box's processes and keep its files.
type BoxSleepRequested struct {
	Reason Reason `json:"reason"`
}

// BoxSlept says that a box has its files and no processes.
type BoxSlept struct{}

// BoxSleepFailed says that a box could not be put to sleep.
type BoxSleepFailed struct {
	Error Failure `json:"error"`
}

// BoxExtended moves the end of a box's lifetime.
type BoxExtended struct {
	ExpiresAt time.Time `json:"expiresAt,omitzero"` // absent for never
	Reason    Reason    `json:"reason"`
}

// BoxShapeSaved says what size a box is to have, in the place of any other that was saved for the same time.
type BoxShapeSaved struct {
	Shape
	NextRestart bool `json:"nextRestart,omitzero"` // and not as soon as can be
}

// BoxShapeForgotten drops the size that was saved for the next restart.
type BoxShapeForgotten struct{}

// BoxShapeRequested asks the provider to change the limits of a box that has processes.
type BoxShapeRequested struct{ Shape }

// BoxShaped says that a box has a new size.
type BoxShaped struct{ Shape }

// BoxShapeFailed says that a box keeps the size that it had.
type BoxShapeFailed struct {
	Error Failure `json:"error"`
}

// BoxFellBack says that a provider had no room or quota for a new box, and asks the next to boot it.
type BoxFellBack struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Node is set if the box goes to another one for that.
	Node  string  `json:"node,omitzero"`
	Error Failure `json:"error"`
}

// EventType returns "box.sleep_requested".
func (*BoxSleepRequested) EventType() string { return "box.sleep_requested" }

// EventType returns "box.slept".
func (*BoxSlept) EventType() string { return "box.slept" }

// EventType returns "box.sleep_failed".
func (*BoxSleepFailed) EventType() string { return "box.sleep_failed" }

// EventType returns "box.extended".
func (*BoxExtended) EventType() string { return "box.extended" }

// EventType returns "box.shape_saved".
func (*BoxShapeSaved) EventType() string { return "box.shape_saved" }

// EventType returns "box.shape_forgotten".
func (*BoxShapeForgotten) EventType() string { return "box.shape_forgotten" }

// EventType returns "box.shape_requested".
func (*BoxShapeRequested) EventType() string { return "box.shape_requested" }

// EventType returns "box.shaped".
func (*BoxShaped) EventType() string { return "box.shaped" }

// EventType returns "box.shape_failed".
func (*BoxShapeFailed) EventType() string { return "box.shape_failed" }

// EventType returns "box.fell_back".
func (*BoxFellBack) EventType() string { return "box.fell_back" }
