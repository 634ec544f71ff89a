package access

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/providerid"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const (
	day = 24 * time.Hour

	defaultTTL    = 90 * day
	maxTTL        = 3650 * day
	maxBoxTTL     = 365 * day
	maxBoxes      = 1_000_000
	maxNameLength = 63

	maxProviderLength = 40
)

// CheckName refuses what cannot be an actor's name. There are no capitals, so that no two names look alike.
func CheckName(name string) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > maxNameLength || strings.Trim(name, alphanumeric+"_.@-") != "" || !strings.Contains(alphanumeric, name[:1]) {
		return protocol.Errorf(protocol.CodeInvalidRequest, "use a name such as ci or reviewer-1",
			"%.70q is not the name of an actor: 1 to %d lower-case letters, digits, '_', '.', '@' or '-', the first a letter or digit", name, maxNameLength)
	}
	return nil
}

// RequireAdmin refuses a command of anyone else, also of an admin whose token has just been revoked.
func RequireAdmin(v *state.View, actor, what string) error {
	if Of(v, actor).IsAdmin() {
		return nil
	}
	return protocol.Errorf(protocol.CodeForbidden, "ask an admin", "only admins may %s", what)
}

// Create stores a token's hash.
type Create struct {
	Request protocol.TokenRequest
	Hash    string
}

// Decide implements rules.Command. Its answer is a Token.
func (c Create) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	r := c.Request
	if err := cmp.Or(RequireAdmin(v, call.Actor, "create tokens"), CheckName(r.Name), checkRequest(r)); err != nil {
		return rules.Decision{}, err
	}
	if r.Name == Admin || r.Name == events.SystemActor {
		return rules.Decision{}, protocol.Errorf(protocol.CodeNameInUse, "choose another name", "%s is one of berth's own actors", r.Name)
	}
	if Of(v, r.Name).Role != "" {
		return rules.Decision{}, protocol.Errorf(protocol.CodeNameInUse, "choose another name, or replace it: `berth token revoke`, then create it again",
			"%s already has a token", r.Name)
	}
	created := &events.TokenCreated{Role: r.Role, Hash: c.Hash, Quota: r.Quota}
	if r.Role == events.RoleProvider {
		created.Provider = cmp.Or(r.Provider, r.Name)
		if err := checkProvider(created.Provider); err != nil {
			return rules.Decision{}, err
		}
	}
	if r.TTLMs != protocol.NoTTL {
		created.ExpiresAt = call.Now.Add(cmp.Or(rules.Millis(r.TTLMs), defaultTTL))
	}
	return decided(r.Name, rules.NewEvent{Subject: Subject(r.Name), Payload: created})
}

func checkRequest(r protocol.TokenRequest) error {
	outside := func(ms int64, most time.Duration) bool {
		return ms != 0 && (ms < time.Second.Milliseconds() || ms > most.Milliseconds())
	}
	invalid := func(remedy, format string, args ...any) error {
		return protocol.Errorf(protocol.CodeInvalidRequest, remedy, format, args...)
	}
	switch {
	case !slices.Contains([]events.Role{events.RoleAdmin, events.RoleMember, events.RolePublisher, events.RoleAuditor, events.RoleProvider}, r.Role):
		return invalid("choose admin, member, publisher, auditor or provider", "%.40q is not a role", r.Role)
	case r.Provider != "" && r.Role != events.RoleProvider:
		return invalid("leave it out, or give the role provider", "a token of the role %s can register no provider", r.Role)
	case r.TTLMs != protocol.NoTTL && outside(r.TTLMs, maxTTL):
		return invalid("choose a duration in that range, or none", "a token can be valid for 1 second to %d days", maxTTL/day)
	case r.Quota != events.Quota{} && r.Role != events.RoleMember:
		return invalid("leave it out, or give the role member", "only a member can be held to a quota of boxes, not the role %s", r.Role)
	case r.MaxBoxes < 0 || r.MaxBoxes > maxBoxes:
		return invalid("leave it out for no bound", "a quota must be from 1 to %d boxes", maxBoxes)
	case outside(r.MaxTTLMs, maxBoxTTL):
		return invalid("choose a duration in that range", "a cap on lifetimes must be from 1 second to %d days", maxBoxTTL/day)
	}
	return nil
}

func checkProvider(id string) error {
	if id == "" || len(id) > maxProviderLength || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" || id[0] == '-' {
		return protocol.Errorf(protocol.CodeInvalidRequest, "give one such as my-cloud with --provider",
			"%.70q is not the id of a provider: 1 to %d lower-case letters, digits or hyphens, the first no hyphen", id, maxProviderLength)
	} else if slices.Contains(providerid.Own, id) {
		return protocol.Errorf(protocol.CodeNameInUse, "choose another id with --provider", "%s is one of berth's own providers", id)
	}
	return nil
}

func decided(name string, newEvents ...rules.NewEvent) (rules.Decision, error) {
	return rules.Decision{Events: newEvents, Answer: func(v *state.View) any {
		token, _ := Tokens.Get(v, name)
		return token
	}}, nil
}

// Revoke ends a token. One that has already ended is a success.
type Revoke protocol.RevokeTokenRequest

// Essential implements rules.Essential.
func (Revoke) Essential() {}

// Decide implements rules.Command. Its answer is a Token.
func (c Revoke) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := RequireAdmin(v, call.Actor, "revoke tokens"); err != nil {
		return rules.Decision{}, err
	}
	token, known := Tokens.Get(v, c.Name)
	switch {
	case c.Name == Admin:
		return rules.Decision{}, protocol.Errorf(protocol.CodeInvalidRequest, "to replace it, delete admin.token in the server's home and restart the server",
			"the token of %s is a file, and cannot be revoked", Admin)
	case !known:
		return rules.Decision{}, NotFound(c.Name)
	case token.State != protocol.TokenActive:
		return decided(c.Name)
	}
	return decided(c.Name, rules.NewEvent{Subject: Subject(c.Name), Payload: &events.TokenRevoked{Reason: events.ReasonRequested}})
}

// NotFound is the refusal of a name that has no token.
func NotFound(name string) error {
	return protocol.Errorf(protocol.CodeTokenNotFound, "an admin can list the names with `berth token ls`", "there is no token named %.70q", name)
}
