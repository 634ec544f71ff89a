// Package mcptoken keeps the tokens that open one box's MCP tools, and says whose they are.
package mcptoken

import (
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "mcp-token"

	maxPerBox = 64
)

// Rules is the rules.Set of those tokens.
type Rules struct{ rules.Passive }

// Token is one that has been issued and not revoked.
type Token struct {
	events.MCPTokenIssued
	Box    string    `json:"box"`
	Time   time.Time `json:"time"`
	Issuer string    `json:"issuer"`
	// IssuerHash is that of the API token that it ends with. The admin has none.
	IssuerHash string `json:"issuerHash,omitzero"`
}

var tokens = state.NewTable[[]Token]("mcp-token") // by box

// valid leaves out those whose issuer's token has ended. With an event for each, a revocation could outgrow its commit.
func valid(v *state.View, id string) []Token {
	all, _ := tokens.Get(v, id)
	return slices.DeleteFunc(slices.Clone(all), func(t Token) bool {
		_, active := access.Active(v, t.IssuerHash)
		return !active && t.Issuer != access.Admin
	})
}

// Describe returns the token as callers see it.
func (t Token) Describe() protocol.MCPToken {
	return protocol.MCPToken{ID: t.ID, Box: t.Box, Path: protocol.RouteMCPBox + t.Box, IssuedAt: t.Time, IssuedBy: t.Issuer}
}

// List returns a box's valid tokens.
func List(v *state.View, id string) protocol.MCPTokens {
	list := protocol.MCPTokens{Tokens: []protocol.MCPToken{}}
	for _, t := range valid(v, id) {
		list.Tokens = append(list.Tokens, t.Describe())
	}
	return list
}

// Admit returns a box's valid token with that hash. Its refusal is for strangers, and tells nothing of the box.
func Admit(v *state.View, id, hash string) (Token, error) {
	for _, t := range valid(v, id) {
		if t.Hash == hash {
			return t, nil
		}
	}
	return Token{}, protocol.Errorf(protocol.CodeUnauthenticated, "get a URL and a token that belong together from `berth mcp issue BOX`",
		"the token is not one for this URL, or has ended: it was revoked, or its box or its issuer's access has ended")
}

func about(id string, payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: "mcp/" + id, Box: id, Payload: payload}
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	v, id := &tx.View, fact.Box
	switch p := fact.Payload.(type) {
	case *events.MCPTokenIssued:
		issuer, _ := access.Tokens.Get(v, fact.Actor)
		tokens.Put(tx, id, append(valid(v, id), Token{MCPTokenIssued: *p, Box: id, Time: fact.Time, Issuer: fact.Actor, IssuerHash: issuer.Hash}))
	case *events.MCPTokenRevoked:
		tokens.Put(tx, id, slices.DeleteFunc(valid(v, id), func(t Token) bool { return t.ID == p.ID }))
	// A restored copy's backup may be older than a revocation. An undelete is here for a log with holes.
	case *events.BoxRemoveRequested, *events.BoxGone, *events.BoxBootFailed, *events.BoxDisowned, *events.BoxUndeleteRequested:
		if _, has := tokens.Get(v, id); has {
			tokens.Delete(tx, id)
		}
	}
}

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) (newEvents []rules.NewEvent) {
	switch fact.Payload.(type) {
	case *events.BoxShared, *events.BoxUnshared:
		row, _ := box.Boxes.Get(v, fact.Box)
		for _, t := range valid(v, fact.Box) {
			if !row.Allows(access.Of(v, t.Issuer), box.MayExec) {
				newEvents = append(newEvents, about(t.Box, &events.MCPTokenRevoked{ID: t.ID, Reason: events.ReasonUnshared}))
			}
		}
	}
	return newEvents
}

// Issue stores the hash of one more token.
type Issue struct{ Box, ID, Hash string }

// Decide implements rules.Command. Its answer is a Token, with another hash if an earlier request had the same key.
func (c Issue) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, err := box.ReachLive(v, call.Actor, c.Box, box.MayExec)
	switch {
	case err != nil:
		return rules.Decision{}, err
	case len(valid(v, row.ID)) >= maxPerBox:
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "end some with `berth mcp revoke`", "box %s already has %d MCP tokens, the most allowed", c.Box, maxPerBox)
	}
	return rules.Decision{Events: []rules.NewEvent{about(row.ID, &events.MCPTokenIssued{ID: c.ID, Hash: c.Hash})}, Answer: func(v *state.View) any {
		issued, _ := Admit(v, row.ID, c.Hash)
		return issued
	}}, nil
}

// Revoke ends one token, or all that the actor may end.
type Revoke protocol.RevokeMCPRequest

// Essential implements rules.Essential, so that access can always be taken back.
func (Revoke) Essential() {}

// Decide implements rules.Command. Its answer lists those that it has ended.
func (c Revoke) Decide(v *state.View, call rules.Call) (decision rules.Decision, _ error) {
	row, err := box.Reach(v, call.Actor, c.Box, box.MayExec)
	if err != nil {
		return decision, err
	}
	ended := protocol.MCPTokens{Tokens: []protocol.MCPToken{}}
	for _, t := range valid(v, row.ID) {
		may := t.Issuer == call.Actor || row.Owner == call.Actor || access.Of(v, call.Actor).IsAdmin()
		if t.ID == c.ID && !may {
			return decision, protocol.Errorf(protocol.CodeForbidden, "leave that to them, or to the box's owner", "MCP token %s belongs to %s", t.ID, t.Issuer)
		} else if may && (c.ID == "" || c.ID == t.ID) {
			ended.Tokens = append(ended.Tokens, t.Describe())
			decision.Events = append(decision.Events, about(row.ID, &events.MCPTokenRevoked{ID: t.ID, Reason: events.ReasonRequested}))
		}
	}
	if c.ID != "" && len(ended.Tokens) == 0 {
		return decision, protocol.Errorf(protocol.CodeTokenNotFound, "`berth mcp ls BOX` lists those that are valid", "box %s has no MCP token with the id %.70q", c.Box, c.ID)
	}
	decision.Answer = func(*state.View) any { return ended }
	return decision, nil
}
