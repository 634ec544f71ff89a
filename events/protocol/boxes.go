package protocol

import "time"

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
	BoxUnknown  BoxState = "unknown" // its provider gives no answer
)

// Ended reports whether the box is no more.
func (s BoxState) Ended() bool { return s == BoxRemoved || s == BoxFailed || s == BoxGone }

// Box is a box as the ledger has it.
type Box struct {
	ID          string            `json:"id"`
	Name        string            `json:"name" doc:"Empty when none was given."`
	State       BoxState          `json:"state" enum:"booting,running,paused,asleep,removing,removed,failed,gone,unknown"`
	Provider    string            `json:"provider"`
	Node        string            `json:"node"`
	Owner       string            `json:"owner"`
	Attachments []Attachment      `json:"attachments"`
	Execs       []string          `json:"execs" doc:"The ids of the commands that have not ended."`
	Labels      map[string]string `json:"labels,omitempty"`
	CPUs        float64           `json:"cpus,omitzero"`
	MemoryMB    int64             `json:"memoryMb,omitzero"`
	Notes       []string          `json:"notes,omitempty" doc:"How this box differs from the usual."`
	CreatedAt   time.Time         `json:"createdAt"`
	ExpiresAt   *time.Time        `json:"expiresAt" nullable:"true" doc:"When its lifetime ends, or null for never."`
	EndedAt     time.Time         `json:"endedAt,omitzero"`
	EndReason   string            `json:"endReason,omitempty" doc:"Why it is being removed or has ended."`
	Error       *Error            `json:"error,omitempty" doc:"Why it failed to boot, pause or wake, or gives no answer."`
}

// Attachment is a holder's leased claim on a box.
type Attachment struct {
	Holder    string    `json:"holder"`
	Actor     string    `json:"actor"`
	Since     time.Time `json:"since"`
	LeaseMs   int64     `json:"leaseMs"`
	ExpiresAt time.Time `json:"expiresAt" doc:"The stored deadline. Heartbeats and outages of the server put it off without changing it."`
}

// NoTTL is the BootRequest.TTLMs that gives a box no end of life.
const NoTTL = -1

// BootRequest asks for a new box.
type BootRequest struct {
	Name     string            `json:"name,omitempty" doc:"Unique among live boxes."`
	Provider string            `json:"provider,omitempty" doc:"Defaults to local."`
	Env      []string          `json:"env,omitempty" doc:"NAME=value, for every command in the box."`
	Labels   map[string]string `json:"labels,omitempty"`
	CPUs     float64           `json:"cpus,omitzero"`
	MemoryMB int64             `json:"memoryMb,omitzero"`
	TTLMs    int64             `json:"ttlMs,omitzero" doc:"The box's lifetime: 24 hours by default, or -1 for no end."`
	Holder   string            `json:"holder,omitempty" doc:"Attach to the box under this name."`
	LeaseMs  int64             `json:"leaseMs,omitzero" doc:"The holder's lease: 1 hour by default."`
	Reuse    bool              `json:"reuse,omitzero" doc:"Join the live box with this name, if there is one."`
	NoWait   bool              `json:"noWait,omitzero" doc:"Answer once the request is stored. Commands that are sent meanwhile wait for the boot."`
}

// BoxRequest names a box.
type BoxRequest struct {
	Box string `json:"box" doc:"A name, an id, or a unique start of an id."`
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
}

// ListRequest asks for a page of boxes, oldest first.
type ListRequest struct {
	All    bool              `json:"all,omitzero" doc:"Also boxes that have ended."`
	Labels map[string]string `json:"labels,omitempty" doc:"Only boxes with all of these."`
	After  uint64            `json:"after,omitzero" doc:"The previous page's next."`
}

// BoxPage is one page of boxes.
type BoxPage struct {
	Boxes []Box  `json:"boxes"`
	Next  uint64 `json:"next,omitzero" doc:"Set when there may be more: ask again with this as after."`
}
