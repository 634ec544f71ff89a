package events

import "time"

// Reason says why something was done.
type Reason string

// The reasons that events give.
const (
	ReasonRequested    Reason = "requested"     // someone asked
	ReasonClosed       Reason = "closed"        // the box's last attachment ended
	ReasonExpired      Reason = "expired"       // the box's lifetime ran out
	ReasonBootFailed   Reason = "boot_failed"   // the box never became usable
	ReasonLeaseExpired Reason = "lease_expired" // the holder or client stopped renewing its lease
	ReasonBoxEnded     Reason = "box_ended"     // the box was removed or lost
	ReasonIdle         Reason = "idle"          // the box had no work for its idle window
	ReasonRestart      Reason = "restart"       // the box is to start afresh
	ReasonEvent        Reason = "event"         // the event that the box is destroyed on was published
	ReasonAttached     Reason = "attached"      // a holder who extends the lifetime is still attached
	ReasonUsed         Reason = "used"          // a box was made of the snapshot, which has no other purpose
	ReasonLowDisk      Reason = "low_disk"      // the disk was nearly full
	ReasonUnshared     Reason = "unshared"      // the actor's access to the box was taken back
	ReasonOrphan       Reason = "orphan"        // a provider has a box that the ledger does not hold
	ReasonCrowdedOut   Reason = "crowded_out"   // the box has as many later marks as it keeps
)

// Teardown is what closing does to a box.
type Teardown string

// The ways of closing a box.
const (
	TeardownDestroy Teardown = "destroy"
	TeardownPause   Teardown = "pause"
)

// BoxBootRequested creates a box and asks its provider to boot it.
type BoxBootRequested struct {
	Name         string            `json:"name,omitempty"`
	Provider     string            `json:"provider"`
	Node         string            `json:"node"`
	Installation string            `json:"installation"` // with the commit's incarnation, the mark on the provider's resource
	Labels       map[string]string `json:"labels,omitempty"`
	CPUs         float64           `json:"cpus,omitzero"`
	MemoryMB     int64             `json:"memoryMb,omitzero"`
	Env          *Sealed           `json:"env,omitempty"` // a JSON array of NAME=value
	ExpiresAt    time.Time         `json:"expiresAt,omitzero"`
	// LatestEnd is how far the lifetime can be extended, where the owner's token has a cap.
	LatestEnd time.Time `json:"latestEnd,omitzero"`
	// omitempty, or lists that are empty and not nil would leave a trace in the live rows and none in a replay.
	BoxSetup `json:"setup,omitzero,omitempty"`
}

// BoxBooted says that a new box takes commands.
type BoxBooted struct {
	// Image is the pinned name of its image, if it has one.
	Image string   `json:"image,omitempty"`
	Boot  string   `json:"boot"`
	Notes []string `json:"notes,omitempty"`
}

// BoxBootFailed says that a new box never became usable. Whatever the provider made of it is destroyed.
type BoxBootFailed struct {
	Error Failure `json:"error"`
}

// BoxAttached starts or renews a holder's lease on a box.
type BoxAttached struct {
	Holder    string    `json:"holder"`
	LeaseMs   int64     `json:"leaseMs"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Run       string    `json:"run,omitzero"`     // the workflow's run that is attached, with no lease, until that ends
	Joined    bool      `json:"joined,omitzero"`  // the holder came to a box that already existed
	Extends   bool      `json:"extends,omitzero"` // the box's lifetime does not end while this holder stays
}

// BoxDetached ends a holder's attachment.
type BoxDetached struct {
	Holder string `json:"holder"`
	Reason Reason `json:"reason"`
}

// BoxClosed says that the last attachment has ended, and what is to happen once no command runs.
type BoxClosed struct {
	Holder string   `json:"holder"`
	Reason Reason   `json:"reason"`
	Then   Teardown `json:"then"`
}

// BoxPauseRequested asks the provider to freeze a box.
type BoxPauseRequested struct {
	Reason Reason `json:"reason"`
}

// BoxPaused says that a box's processes are frozen.
type BoxPaused struct{}

// BoxPauseFailed says that a box could not be frozen, and goes on running.
type BoxPauseFailed struct {
	Error Failure `json:"error"`
}

// Power is what someone can want of a box.
type Power string

// What can be wanted.
const (
	PowerRunning   Power = "running"
	PowerPaused    Power = "paused"
	PowerAsleep    Power = "asleep"
	PowerRestarted Power = "restarted"
)

// BoxWanted says what someone wants of a box, in the place of any earlier wish.
type BoxWanted struct {
	State Power `json:"state"`
}

// BoxResumeRequested asks the provider to make a box run again.
type BoxResumeRequested struct{}

// BoxResumed says that a box takes commands again. Boot is a new one if the box was asleep.
type BoxResumed struct {
	Boot string `json:"boot"`
}

// BoxResumeFailed says that a box could not be woken. It keeps its files and stays as it was.
type BoxResumeFailed struct {
	Error Failure `json:"error"`
}

// BoxObserved records that a provider found a box in another state than the ledger had.
type BoxObserved struct {
	State string   `json:"state"` // running, paused, asleep, or unknown when the provider gave no answer
	Boot  string   `json:"boot,omitempty"`
	Error *Failure `json:"error,omitempty"`
}

// BoxGone records the provider's own word that it has no such box, or that its node was removed with it.
type BoxGone struct {
	Reason Reason `json:"reason,omitzero"` // only for the latter
}

// BoxFound says that the provider has a box again that was gone.
type BoxFound struct {
	Name string `json:"name,omitzero"` // absent if another box has taken it meanwhile
}

// BoxRemoveRequested asks the provider to destroy a box, and supersedes every other action on it.
type BoxRemoveRequested struct {
	Reason Reason `json:"reason"`
	Purge  bool   `json:"purge,omitzero"` // no restore point is kept
}

// BoxCleanupRequested asks for one more removal, because a boot or a waking ended while the box was being removed.
type BoxCleanupRequested struct{}

// BoxRemoved says that nothing of a box is left, but for the restore point of a workspace that had changed.
type BoxRemoved struct {
	RestorePoint string `json:"restorePoint,omitempty"`
	KeepMs       int64  `json:"keepMs,omitzero"` // how long that is kept
}

// EventType returns "box.boot_requested".
func (*BoxBootRequested) EventType() string { return "box.boot_requested" }

// EventType returns "box.booted".
func (*BoxBooted) EventType() string { return "box.booted" }

// EventType returns "box.boot_failed".
func (*BoxBootFailed) EventType() string { return "box.boot_failed" }

// EventType returns "box.attached".
func (*BoxAttached) EventType() string { return "box.attached" }

// EventType returns "box.detached".
func (*BoxDetached) EventType() string { return "box.detached" }

// EventType returns "box.closed".
func (*BoxClosed) EventType() string { return "box.closed" }

// EventType returns "box.pause_requested".
func (*BoxPauseRequested) EventType() string { return "box.pause_requested" }

// EventType returns "box.paused".
func (*BoxPaused) EventType() string { return "box.paused" }

// EventType returns "box.pause_failed".
func (*BoxPauseFailed) EventType() string { return "box.pause_failed" }

// EventType returns "box.wanted".
func (*BoxWanted) EventType() string { return "box.wanted" }

// EventType returns "box.resume_requested".
func (*BoxResumeRequested) EventType() string { return "box.resume_requested" }

// EventType returns "box.resumed".
func (*BoxResumed) EventType() string { return "box.resumed" }

// EventType returns "box.resume_failed".
func (*BoxResumeFailed) EventType() string { return "box.resume_failed" }

// EventType returns "box.observed".
func (*BoxObserved) EventType() string { return "box.observed" }

// EventType returns "box.gone".
func (*BoxGone) EventType() string { return "box.gone" }

// EventType returns "box.found".
func (*BoxFound) EventType() string { return "box.found" }

// EventType returns "box.remove_requested".
func (*BoxRemoveRequested) EventType() string { return "box.remove_requested" }

// EventType returns "box.cleanup_requested".
func (*BoxCleanupRequested) EventType() string { return "box.cleanup_requested" }

// EventType returns "box.removed".
func (*BoxRemoved) EventType() string { return "box.removed" }
