package events

import "time"

// Role says what a token may do.
type Role string

// The roles.
const (
	RoleAdmin     Role = "admin"     // everything
	RoleMember    Role = "member"    // their own boxes, and those shared with them
	RolePublisher Role = "publisher" // only adds events
	RoleAuditor   Role = "auditor"   // reads all history, and changes nothing
	RoleProvider  Role = "provider"  // only registers one provider, as a plug-in
)

// Quota bounds the boxes of one token. A zero stands for no bound.
type Quota struct {
	MaxBoxes int   `json:"maxBoxes,omitzero" doc:"How many boxes it may own that have not ended."`
	MaxTTLMs int64 `json:"maxTtlMs,omitzero" doc:"How long one of them may live, extensions included."`
}

// TokenCreated lets an actor in. The subject is "token/" and the actor's name.
type TokenCreated struct {
	Role      Role      `json:"role"`
	Hash      string    `json:"hash"`               // the SHA-256 of the token, in hex
	ExpiresAt time.Time `json:"expiresAt,omitzero"` // absent for never
	Provider  string    `json:"provider,omitzero"`  // the id that a token of that role may register
	Quota
}

// TokenRevoked shuts an actor out, on request or because the token has expired. Their boxes stay.
type TokenRevoked struct {
	Reason Reason `json:"reason"`
}

// Grant lets one actor do some things with a box.
type Grant struct {
	Principal string   `json:"principal" doc:"A token's name, or in a policy * for every member."`
	Actions   []string `json:"actions" doc:"Names of commands, such as exec or cp."`
}

// Policy is the whole list of who may do what with a box, fixed at its boot.
type Policy struct {
	Grants []Grant `json:"grants"`
}

// BoxShared lets another actor into a box, in the place of any earlier grant to them.
type BoxShared struct{ Grant }

// BoxUnshared takes a grant back.
type BoxUnshared struct {
	Principal string `json:"principal"`
}

// EventType returns "token.created".
func (*TokenCreated) EventType() string { return "token.created" }

// EventType returns "token.revoked".
func (*TokenRevoked) EventType() string { return "token.revoked" }

// EventType returns "box.shared".
func (*BoxShared) EventType() string { return "box.shared" }

// EventType returns "box.unshared".
func (*BoxUnshared) EventType() string { return "box.unshared" }
