// Package access keeps the tokens, and so says who each actor is.
//
// Deciders ask it about the actor of each command, so a revocation holds from its own place in the log on.
package access

import (
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "access"
	// Admin is the actor behind the private socket and the home's own token.
	Admin = "admin"

	timerToken    = "token"
	subjectPrefix = "token/"
)

// Rules is the rules.Set of tokens.
type Rules struct{ rules.Passive }

// Token is an actor's latest token.
type Token struct {
	events.TokenCreated
	Name      string              `json:"name"`
	State     protocol.TokenState `json:"state"`
	CreatedAt time.Time           `json:"createdAt"`
	CreatedBy string              `json:"createdBy"`
}

var (
	// Tokens holds them by name.
	Tokens = state.NewTable[Token]("token")
	// Owners has the owner of each subject that concerns no box, and whose events are theirs whoever brings them about.
	Owners = state.NewIndex[string]("subject-owner")

	hashes = state.NewIndex[string]("token-hash") // the name of each that is active
)

// Subject returns the subject of the events of an actor's tokens.
func Subject(name string) string { return subjectPrefix + name }

// Principal is an actor with their rights. Someone without an active token has no role.
type Principal struct {
	Name string
	Role events.Role
	events.Quota
}

// Of returns an actor's rights.
func Of(v *state.View, actor string) Principal {
	if actor == Admin || actor == events.SystemActor {
		return Principal{Name: actor, Role: events.RoleAdmin}
	}
	if token, _ := Tokens.Get(v, actor); token.State == protocol.TokenActive {
		return Principal{Name: actor, Role: token.Role, Quota: token.Quota}
	}
	return Principal{Name: actor}
}

// IsAdmin reports whether the principal may do everything.
func (p Principal) IsAdmin() bool { return p.Role == events.RoleAdmin }

// ReadsAll reports whether the principal may read all history.
func (p Principal) ReadsAll() bool { return p.IsAdmin() || p.Role == events.RoleAuditor }

// Active returns the active token with that hash.
func Active(v *state.View, hash string) (Token, bool) {
	name, known := hashes.Get(v, hash)
	if !known {
		return Token{}, false
	}
	token, _ := Tokens.Get(v, name)
	return token, token.State == protocol.TokenActive && token.Hash == hash
}

// ID tells the token from the actor's others, and gives nothing away.
func (t Token) ID() string { return t.Hash[:min(len(t.Hash), 16)] }

// Describe returns the token as callers see it.
func (t Token) Describe() protocol.Token {
	described := protocol.Token{Name: t.Name, Role: t.Role, State: t.State, CreatedAt: t.CreatedAt, CreatedBy: t.CreatedBy, Provider: t.Provider, Quota: t.Quota}
	if !t.ExpiresAt.IsZero() {
		described.ExpiresAt = &t.ExpiresAt
	}
	return described
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	name, ours := strings.CutPrefix(fact.Subject, subjectPrefix)
	if !ours {
		return
	}
	token, known := Tokens.Get(&tx.View, name)
	if known {
		hashes.Delete(tx, token.Hash)
		rules.ClearTimer(tx, timerToken, name)
	}
	switch p := fact.Payload.(type) {
	case *events.TokenCreated:
		Tokens.Put(tx, name, Token{TokenCreated: *p, Name: name, State: protocol.TokenActive, CreatedAt: fact.Time, CreatedBy: fact.Actor})
		hashes.Put(tx, p.Hash, name)
		if !p.ExpiresAt.IsZero() {
			rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerToken, Target: name, Due: p.ExpiresAt, Cause: fact.Position})
		}
	case *events.TokenRevoked:
		if token.State = protocol.TokenRevoked; p.Reason == events.ReasonExpired {
			token.State = protocol.TokenExpired
		}
		if known {
			Tokens.Put(tx, name, token)
		}
	}
}

// Fire implements rules.Set.
func (Rules) Fire(_ *state.View, timer rules.Timer, _ time.Time) []rules.NewEvent {
	return []rules.NewEvent{{Subject: Subject(timer.Target), Payload: &events.TokenRevoked{Reason: events.ReasonExpired}}}
}
