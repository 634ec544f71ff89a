package events

var portTypes = []func() Payload{of[PortExposed], of[PortClosed], of[PortTokenIssued], of[PortTokensRevoked], of[PortWakeRequested]}

// Audience says who may visit all the ports of a box.
type Audience string

// The audiences.
const (
	AudiencePublic  Audience = "public"
	AudiencePrivate Audience = "private"
)

// PortExposed opens a port of a box to visitors, or changes who they may be. Port 0 stands for all others.
// The subject is "port/" and the box's id.
type PortExposed struct {
	Port   int  `json:"port"`
	Public bool `json:"public,omitzero"` // visitors need no token
}

// PortClosed ends all access to a port, and its tokens with it.
type PortClosed struct {
	Port   int    `json:"port"`
	Reason Reason `json:"reason"`
}

// PortTokenIssued lets the bearer of a token reach one port. It ends with the API token of the actor who asked for it.
type PortTokenIssued struct {
	Port int    `json:"port"`
	Hash string `json:"hash"` // the SHA-256 of the token, in hex
}

// PortTokensRevoked ends the tokens that one actor was given for a box's ports, since they may no longer expose those.
type PortTokensRevoked struct {
	Principal string `json:"principal"`
}

// PortWakeRequested says that a visitor of a port is why the box is wanted running.
type PortWakeRequested struct {
	Port int `json:"port"`
}

// EventType returns "port.exposed".
func (*PortExposed) EventType() string { return "port.exposed" }

// EventType returns "port.closed".
func (*PortClosed) EventType() string { return "port.closed" }

// EventType returns "port.token_issued".
func (*PortTokenIssued) EventType() string { return "port.token_issued" }

// EventType returns "port.tokens_revoked".
func (*PortTokensRevoked) EventType() string { return "port.tokens_revoked" }

// EventType returns "port.wake_requested".
func (*PortWakeRequested) EventType() string { return "port.wake_requested" }
