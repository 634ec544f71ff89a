package protocol

// CheckStatus grades one finding of `berth doctor`.
type CheckStatus string

// The grades of a Check.
const (
	CheckOK      CheckStatus = "ok"
	CheckLimited CheckStatus = "limited" // boxes boot, but something optional is refused
	CheckFailed  CheckStatus = "failed"  // boxes cannot boot
)

// Check is one finding about what a machine can enforce.
type Check struct {
	Name   string      `json:"name"`
	Status CheckStatus `json:"status" enum:"ok,limited,failed"`
	Detail string      `json:"detail"`
	Remedy string      `json:"remedy,omitempty"`
}
