package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// Grant lets one actor do some things with a box.
type Grant = events.Grant

// Policy is the whole list of who may do what with a box.
type Policy = events.Policy

// TokenRequest asks for a token.
type TokenRequest struct {
	Name     string      `json:"name" doc:"The actor that it stands for. A name that is used again takes over that actor's boxes."`
	Role     events.Role `json:"role" enum:"admin,member,publisher,auditor,provider"`
	TTLMs    int64       `json:"ttlMs,omitzero" doc:"How long it is valid: 90 days by default, or -1 for no end."`
	Provider string      `json:"provider,omitzero" doc:"For the role provider: the id that it may register. The default is its name."`
	events.Quota
}

// TokenState says whether a token lets anyone in.
type TokenState string

// The states of a token.
const (
	TokenActive  TokenState = "active"
	TokenRevoked TokenState = "revoked"
	TokenExpired TokenState = "expired"
)

// Token describes an actor's latest token.
type Token struct {
	Name      string      `json:"name"`
	Role      events.Role `json:"role" enum:"admin,member,publisher,auditor,provider"`
	State     TokenState  `json:"state" enum:"active,revoked,expired"`
	CreatedAt time.Time   `json:"createdAt"`
	CreatedBy string      `json:"createdBy"`
	ExpiresAt *time.Time  `json:"expiresAt" nullable:"true"`
	Provider  string      `json:"provider,omitzero" doc:"The id that a token of the role provider may register."`
	events.Quota
	Token string `json:"token,omitempty" doc:"The secret. Only token.create gives it, and only once."`
}

// TokenListRequest asks for a page of the tokens, by name.
type TokenListRequest struct {
	After string `json:"after,omitempty" doc:"The previous page's next."`
}

// TokenPage is one page of tokens.
type TokenPage struct {
	Tokens []Token `json:"tokens"`
	Next   string  `json:"next,omitempty" doc:"Set when there may be more: ask again with this as after."`
}

// RevokeTokenRequest ends a token.
type RevokeTokenRequest struct {
	Name string `json:"name"`
}

// ShareRequest lets another member into a box, or takes that back.
type ShareRequest struct {
	Box       string   `json:"box"`
	Principal string   `json:"principal" doc:"The name of a member's token."`
	Actions   []string `json:"actions,omitempty" doc:"Names of commands. By default: attach, exec, cp, diff, apply, pause, resume and publish."`
	Revoke    bool     `json:"revoke,omitzero" doc:"Take the grant back, and end that member's commands and attachments in the box."`
}
