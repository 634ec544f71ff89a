package protocol

import (
	"encoding/json"
	"time"

	"github.com/berthworks/berth/events"
)

// BoxState is where a box stands in its life.
type BoxState string

// The states of a box.
const (
	BoxBooting  BoxState = "booting"
	BoxRunning  BoxState = "running"
	BoxPaused   BoxState = "paused"   // its processes are frozen
	BoxAsleep   BoxState = "asleep"   // it has its files but no processes
	BoxRemoving BoxState = "removing" // it is being destroyed
	BoxRemoved  BoxState = "removed"
	BoxFailed   BoxState = "failed"  // it never booted, and nothing of it is left
	BoxGone     BoxState = "gone"    // its provider says that it has no such box
	BoxUnknown  BoxState = "unknown" // its provider gives no answer, or its node is silent
)

// Ended reports whether the box is no more.
func (s BoxState) Ended() bool { return s == BoxRemoved || s == BoxFailed || s == BoxGone }

// Box is a box as the ledger has it.
type Box struct {
	ID           string                `json:"id"`
	Name         string                `json:"name" doc:"Empty when none was given."`
	State        BoxState              `json:"state" enum:"booting,running,paused,asleep,removing,removed,failed,gone,unknown"`
	Provider     string                `json:"provider"`
	Node         string                `json:"node"`
	Owner        string                `json:"owner"`
	Grants       []Grant               `json:"grants,omitempty" doc:"Who else may use it, by a share or by its policy."`
	Attachments  []Attachment          `json:"attachments"`
	Execs        []string              `json:"execs" doc:"The ids of the commands that have not ended."`
	Labels       map[string]string     `json:"labels,omitempty"`
	CPUs         float64               `json:"cpus,omitzero"`
	MemoryMB     int64                 `json:"memoryMb,omitzero"`
	NextShape    *Shape                `json:"nextShape,omitempty" doc:"What it gets at its next restart."`
	IdleMs       *int64                `json:"idleMs,omitempty" doc:"It pauses after so long without work."`
	DestroyOn    string                `json:"destroyOn,omitempty"`
	User         string                `json:"user,omitempty" doc:"Who its commands run as. Absent for root."`
	Image        string                `json:"image,omitempty" doc:"As it was asked for."`
	PinnedImage  string                `json:"pinnedImage,omitempty" doc:"Its image, fixed by digest at the boot."`
	Metadata     map[string]string     `json:"metadata,omitempty"`
	Deadline     *events.Deadline      `json:"deadline,omitempty"`
	DeadlineAt   time.Time             `json:"deadlineAt,omitzero" doc:"The latest that was set. It counts only while the box runs."`
	StayPaused   bool                  `json:"stayPaused,omitzero" doc:"Visitors do not wake it."`
	AllPorts     events.Audience       `json:"allPorts,omitempty" doc:"As it was booted."`
	HeaderHosts  []string              `json:"headerHosts,omitempty" doc:"Those to which its requests get headers."`
	ReadOnly     bool                  `json:"readOnly,omitzero"`
	EgressIP     *events.EgressAddress `json:"egressIp" doc:"Its source address, or null for the shared one."`
	Secrets      []string              `json:"secrets,omitempty" doc:"Their names."`
	Mounts       []Mount               `json:"mounts,omitempty"`
	CopiedFrom   string                `json:"copiedFrom,omitempty" doc:"The folder that its workspace began as a copy of."`
	RestorePoint string                `json:"restorePoint,omitempty" doc:"The snapshot that holds the workspace of a box that has ended."`
	Manifest     json.RawMessage       `json:"manifest,omitempty" doc:"From box.get: the front matter that it was booted with."`
	Notes        []string              `json:"notes,omitempty" doc:"How this box differs from the usual."`
	CreatedAt    time.Time             `json:"createdAt"`
	ExpiresAt    *time.Time            `json:"expiresAt" nullable:"true" doc:"When its lifetime ends, or null for never."`
	EndedAt      time.Time             `json:"endedAt,omitzero"`
	EndReason    string                `json:"endReason,omitempty" doc:"Why it is being removed or has ended."`
	Error        *Error                `json:"error,omitempty" doc:"Why it failed to boot, pause or wake, or gives no answer."`
}

// Attachment is a holder's leased claim on a box.
type Attachment struct {
	Holder    string    `json:"holder"`
	Actor     string    `json:"actor"`
	Since     time.Time `json:"since"`
	LeaseMs   int64     `json:"leaseMs"`
	ExpiresAt time.Time `json:"expiresAt,omitzero" doc:"The stored deadline. Heartbeats and outages of the server put it off without changing it."`
	Run       string    `json:"run,omitzero" doc:"The workflow's run that is attached, with no lease, until that ends."`
}

// BoxRequest names a box.
type BoxRequest struct {
	Box string `json:"box" doc:"A name, an id, or a unique start of an id."`
}

// BoxQuery names a box, and a moment.
type BoxQuery struct {
	Box string    `json:"box" doc:"A name, an id, or a unique start of an id."`
	At  time.Time `json:"at,omitzero" doc:"As it stood then. A name means the box that had it then."`
}

// AttachRequest starts or renews an attachment.
type AttachRequest struct {
	Box     string `json:"box"`
	Holder  string `json:"holder"`
	LeaseMs int64  `json:"leaseMs,omitzero" doc:"By default the holder's present lease, or 1 hour."`
}

// HeartbeatRequest renews an attachment without an event.
type HeartbeatRequest struct {
	Box    string `json:"box"`
	Holder string `json:"holder"`
}

// DetachRequest ends an attachment.
type DetachRequest struct {
	Box    string `json:"box"`
	Holder string `json:"holder"`
	Remove bool   `json:"remove,omitzero" doc:"If this is the last holder, destroy the box even where it would be paused."`
}

// RemoveRequest destroys a box.
type RemoveRequest struct {
	Box   string `json:"box"`
	Force bool   `json:"force,omitzero" doc:"Also if it has attachments."`
	Purge bool   `json:"purge,omitzero" doc:"Keep no restore point, and delete the one that an ended box has."`
}

// BoxListRequest asks for a page of boxes, oldest first.
type BoxListRequest struct {
	All    bool              `json:"all,omitzero" doc:"Also boxes that have ended."`
	Labels map[string]string `json:"labels,omitempty" doc:"Only boxes with all of these."`
	At     time.Time         `json:"at,omitzero" doc:"As they stood then."`
	After  uint64            `json:"after,omitzero" doc:"The previous page's next."`
}

// BoxPage is one page of boxes.
type BoxPage struct {
	Boxes []Box  `json:"boxes"`
	Next  uint64 `json:"next,omitzero" doc:"Set when there may be more: ask again with this as after."`
}

// Shape is a box's size. A zero stands for no limit.
type Shape = events.Shape

// NoLimit lifts a limit, in a ShapeRequest.
const NoLimit = -1

// ShapeRequest changes a box's size. What it leaves out stays as it is.
type ShapeRequest struct {
	Box         string  `json:"box"`
	CPUs        float64 `json:"cpus,omitzero" doc:"-1 for no limit."`
	MemoryMB    int64   `json:"memoryMb,omitzero" doc:"-1 for no limit."`
	NextRestart bool    `json:"nextRestart,omitzero" doc:"Save it for when the box's processes next start."`
	Forget      bool    `json:"forget,omitzero" doc:"Only forget the one that is saved."`
}

// ExtendRequest moves the end of a box's lifetime.
type ExtendRequest struct {
	Box  string `json:"box"`
	ByMs int64  `json:"byMs" doc:"How much later it ends, or -1 for never."`
}

// Why explains a box's state, and what happens next.
type Why struct {
	Box     string   `json:"box"`
	Name    string   `json:"name"`
	State   BoxState `json:"state"`
	Reasons []Reason `json:"reasons"`
}

// Reason is one fact about a box.
type Reason struct {
	Kind     string    `json:"kind" doc:"Such as state, holder, command, activity, idle, lifetime, end or restorePoint."`
	Text     string    `json:"text"`
	Position uint64    `json:"position" doc:"Of the event that it rests on."`
	Due      time.Time `json:"due,omitzero" doc:"When berth acts on it, if nothing happens before."`
}

// CollectRequest compares the providers' boxes with the ledger.
type CollectRequest struct {
	DryRun bool `json:"dryRun,omitzero"`
	Force  bool `json:"force,omitzero" doc:"Also remove boxes with this installation's mark that the ledger does not know."`
}

// Collection is what a comparison found and did.
type Collection struct {
	Orphans []Orphan `json:"orphans"`
	Foreign int      `json:"foreign" doc:"How many boxes belong to other installations or incarnations, and were left alone."`
	Errors  []Error  `json:"errors" doc:"One for each provider that gave no list. Nothing of it was removed."`
}

// Orphan is a box that a provider has and the ledger does not hold.
type Orphan struct {
	Box      string `json:"box"`
	Provider string `json:"provider"`
	Node     string `json:"node"`
	Known    bool   `json:"known" doc:"The ledger records it as ended."`
	Action   string `json:"action" enum:"removed,removing,wouldRemove,reported"`
}
