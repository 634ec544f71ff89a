package events

// TeardownSleep ends a box's processes and keeps its files. Only a deadline does that.
const TeardownSleep Teardown = "sleep"

// ReasonDeadline says that the box had run until its deadline.
const ReasonDeadline Reason = "deadline"

// Deadline bounds how long a box runs at a stretch, however busy it is.
type Deadline struct {
	AfterMs int64    `json:"afterMs" doc:"From its boot, and from each waking."`
	Then    Teardown `json:"then" enum:"destroy,pause,sleep"`
}

// BoxDeadlineSet moves a box's deadline to so long after this event. Without a deadline it lifts the box's.
type BoxDeadlineSet struct {
	Deadline *Deadline `json:"next,omitempty"`
}

// EventType returns "box.deadline_set".
func (*BoxDeadlineSet) EventType() string { return "box.deadline_set" }
