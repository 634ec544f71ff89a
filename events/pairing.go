package events

var pairingTypes = []func() Payload{
	of[PairingStarted], of[PairingChanged], of[PairingHeld], of[PairingReleased],
	of[PairingHalted], of[PairingDecided], of[PairingResolved], of[PairingEnded],
}

// The reasons for which only a pairing ends.
const (
	ReasonDeviceRevoked Reason = "device_revoked" // its device was revoked
	ReasonReplaced      Reason = "replaced"       // another pairing of the same device and box took its place
)

// PairingMode says what a pairing is for.
type PairingMode string

// The modes of a pairing. Either can mirror ports.
const (
	ModeSync   PairingMode = "sync"
	ModeMirror PairingMode = "mirror"
)

// Hold is a reason for which a pairing's sync stands still. One that a reader does not know still holds.
type Hold string

// The holds, in the order in which they are listed.
const (
	HoldOwner       Hold = "owner"
	HoldGone        Hold = "gone"
	HoldMissing     Hold = "container-missing"
	HoldTrashed     Hold = "container-trashed"
	HoldSwap        Hold = "swap"
	HoldUnreachable Hold = "unreachable"
	HoldLowDisk     Hold = "low-disk"
	HoldTransfer    Hold = "transfer"
)

// PairingSetup is what a pairing is made with.
type PairingSetup struct {
	Mode      PairingMode `json:"mode"`
	LocalDir  string      `json:"localDir,omitzero"`  // on the device
	RemoteDir string      `json:"remoteDir,omitzero"` // in the box
	Ignore    []string    `json:"ignore,omitempty"`
	Deliver   bool        `json:"deliver,omitzero"` // the box's commits are brought to the folder's repository unasked
	Mirroring bool        `json:"mirroring,omitzero"`
}

// DiskReading is the room on the drive of a device's folder.
type DiskReading struct {
	FreeBytes  int64 `json:"freeBytes"`
	TotalBytes int64 `json:"totalBytes"`
	FloorBytes int64 `json:"floorBytes,omitzero"` // if the device's owner has set one
}

// PairingStarted ties a device to a box. The subject is "pairing/" and the pairing's id.
type PairingStarted struct {
	Device string `json:"device"`
	PairingSetup
	IgnoredPorts []int `json:"ignoredPorts,omitempty"`
}

// PairingChanged gives all of a pairing's settings that can change.
type PairingChanged struct {
	Ignore       []string `json:"ignore,omitempty"`
	Deliver      bool     `json:"deliver,omitzero"`
	Mirroring    bool     `json:"mirroring,omitzero"`
	IgnoredPorts []int    `json:"ignoredPorts,omitempty"`
}

// PairingHeld places a hold.
type PairingHeld struct {
	Hold     Hold         `json:"hold"`
	Transfer string       `json:"transfer,omitzero"` // tells one transfer's hold from another's
	Run      string       `json:"run,omitzero"`      // the workflow's run that is that transfer, and needs no lease
	Disk     *DiskReading `json:"disk,omitzero"`
}

// PairingReleased lifts one hold, and no other.
type PairingReleased struct {
	Hold     Hold         `json:"hold"`
	Transfer string       `json:"transfer,omitzero"`
	Disk     *DiskReading `json:"disk,omitzero"`
	Reason   Reason       `json:"reason,omitzero"` // lease_expired for a transfer that was cut off
}

// PairingHalted says that the device has stopped a sync until a person decides.
type PairingHalted struct {
	Why string `json:"why"`
}

// PairingDecided is a person's word on how a halted sync is to go on.
type PairingDecided struct {
	Choice string `json:"choice"` // refill or accept
}

// PairingResolved says that a halt is over.
type PairingResolved struct{}

// PairingEnded ends a pairing and its access to the box. The folder stays.
type PairingEnded struct {
	Reason Reason `json:"reason"`
}

// EventType returns "pairing.started".
func (*PairingStarted) EventType() string { return "pairing.started" }

// EventType returns "pairing.changed".
func (*PairingChanged) EventType() string { return "pairing.changed" }

// EventType returns "pairing.held".
func (*PairingHeld) EventType() string { return "pairing.held" }

// EventType returns "pairing.released".
func (*PairingReleased) EventType() string { return "pairing.released" }

// EventType returns "pairing.halted".
func (*PairingHalted) EventType() string { return "pairing.halted" }

// EventType returns "pairing.decided".
func (*PairingDecided) EventType() string { return "pairing.decided" }

// EventType returns "pairing.resolved".
func (*PairingResolved) EventType() string { return "pairing.resolved" }

// EventType returns "pairing.ended".
func (*PairingEnded) EventType() string { return "pairing.ended" }
