package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The names of the operations on pairings.
const (
	OpSyncStart   = "sync.start"
	OpSyncStatus  = "sync.status"
	OpSyncPause   = "sync.pause"
	OpSyncResume  = "sync.resume"
	OpSyncFlush   = "sync.flush"
	OpSyncResolve = "sync.resolve"
	OpSyncHold    = "sync.hold"
	OpSyncStop    = "sync.stop"
)

// Codes about pairings.
const (
	CodeNotPaired  Code = "not_paired"
	CodeSyncHeld   Code = "sync_held"
	CodeSyncHalted Code = "sync_halted"
)

// The ways to end a halt.
const (
	ChoiceRefill = "refill" // copy back what is missing, and delete nothing
	ChoiceAccept = "accept" // let the deletions through
)

// TransferLease is how long the hold of a transfer outlasts its latest renewal.
const TransferLease = 15 * time.Second

// StartSyncRequest pairs a folder of one of the caller's devices with one in a box of theirs. For a pairing that is there
// already, it changes the settings that are given.
type StartSyncRequest struct {
	Device    string   `json:"device"`
	Box       string   `json:"box"`
	LocalDir  string   `json:"localDir"`
	RemoteDir string   `json:"remoteDir,omitzero" doc:"The default is /workspace, from which a relative path also starts."`
	Ignore    []string `json:"ignore,omitzero" doc:"Patterns as in .gitignore, on top of the folder's own."`
	Deliver   *bool    `json:"deliver,omitzero" doc:"Bring the box's commits to the branch berth-sync/BOX unasked."`
	Mirroring *bool    `json:"mirroring,omitzero" doc:"Also forward the box's ports to the device's localhost."`
}

// PairingRequest chooses pairings. Only the status can do without a box.
type PairingRequest struct {
	Box    string `json:"box,omitzero"`
	Device string `json:"device,omitzero"`
}

// ResolveRequest ends the halt of the chosen pairings.
type ResolveRequest struct {
	PairingRequest
	Choice string `json:"choice" doc:"refill or accept."`
}

// HoldSyncRequest places or renews the hold of a transfer, which ends by itself 15 seconds after the last such request.
type HoldSyncRequest struct {
	PairingRequest
	Transfer string `json:"transfer" doc:"A name that tells this transfer from others."`
	Release  bool   `json:"release,omitzero"`
}

// Pairing describes a device that is tied to a box.
type Pairing struct {
	ID         string `json:"id"`
	Device     string `json:"device" doc:"The id."`
	DeviceName string `json:"deviceName"`
	Owner      string `json:"owner"`
	Box        string `json:"box" doc:"The id."`
	BoxName    string `json:"boxName,omitzero"`
	events.PairingSetup
	IgnoredPorts []int         `json:"ignoredPorts,omitempty"`
	StartedAt    time.Time     `json:"startedAt"`
	Status       string        `json:"status" doc:"held, halted, offline, waiting (for the box to run), failing, connecting, scanning, copying, watching, mirroring, off or ended."`
	HeldBy       []events.Hold `json:"heldBy"`
	Holds        []PairingHold `json:"holds"`
	Halted       bool          `json:"halted"`
	HaltReason   string        `json:"haltReason,omitzero"`
	RetiresAt    time.Time     `json:"retiresAt,omitzero"`
	PairingProgress
}

// PairingHold explains one hold.
type PairingHold struct {
	Hold     events.Hold         `json:"hold"`
	By       string              `json:"by"`
	Since    time.Time           `json:"since"`
	Position uint64              `json:"position"`
	Why      string              `json:"why"`
	LiftedBy string              `json:"liftedBy"`
	Disk     *events.DiskReading `json:"disk,omitzero"`
}

// PairingProgress is a device's own word on a pairing, while it is online. Only its owner gets the paths.
type PairingProgress struct {
	Conflicts     int            `json:"conflicts" doc:"The true count."`
	ConflictPaths []string       `json:"conflictPaths,omitempty" doc:"At most 100, like leftovers and problems."`
	Leftovers     []string       `json:"leftovers,omitempty" doc:"Ignored files that keep a folder which the box has deleted."`
	Problems      []string       `json:"problems,omitempty" doc:"What cannot be synced, and why."`
	Notes         []string       `json:"notes,omitempty" doc:"What else a person may want to know."`
	Failure       string         `json:"failure,omitzero" doc:"Why the sync as a whole does not run."`
	Files         int64          `json:"files"`
	Bytes         int64          `json:"bytes"`
	Done          int64          `json:"done,omitzero" doc:"Files of the copy that is under way."`
	Total         int64          `json:"total,omitzero"`
	SyncedAt      time.Time      `json:"syncedAt,omitzero"`
	Delivered     string         `json:"delivered,omitzero" doc:"What came of the latest delivery."`
	Ports         []MirroredPort `json:"ports,omitempty"`
}

// MirroredPort is one on which a box listens.
type MirroredPort struct {
	Port    int    `json:"port"`
	Skipped string `json:"skipped,omitzero" doc:"Why the device's localhost does not have it."`
}

// Pairings lists pairings, oldest first.
type Pairings struct {
	Pairings []Pairing `json:"pairings"`
}
