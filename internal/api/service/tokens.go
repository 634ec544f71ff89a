package service

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// TokenPrefix starts every token for the API.
const TokenPrefix = "berth_"

// NewToken returns the secret of a token for the API.
func NewToken() string { return TokenPrefix + newSecret() }

// newSecret has 130 random bits, which is why a plain hash of it can be stored.
func newSecret() string { return strings.ToLower(rand.Text()) }

// CreateToken implements protocol.OpTokenCreate.
func (s *Service) CreateToken(ctx context.Context, caller Caller, r protocol.TokenRequest) (protocol.Token, error) {
	secret := NewToken()
	create := access.Create{Request: r, Hash: hashOf(secret)}
	row, err := submit[access.Token](ctx, s, caller, change{op: protocol.OpTokenCreate, request: r, command: create})
	if err != nil {
		return protocol.Token{}, err
	}
	if row.Hash != create.Hash {
		return protocol.Token{}, protocol.Errorf(protocol.CodeAlreadyIssued, "if it never reached you, revoke it with `berth token revoke` and create another",
			"the token of %s was created by an earlier request with this key, and is given only once", row.Name)
	}
	token := row.Describe()
	token.Token = secret
	return token, nil
}

// RevokeToken implements protocol.OpTokenRevoke. Once it has answered, no door takes another request with that token.
func (s *Service) RevokeToken(ctx context.Context, caller Caller, r protocol.RevokeTokenRequest) (protocol.Token, error) {
	// An admin may revoke their own token, and is owed the answer.
	row, err := submit[access.Token](context.WithoutCancel(ctx), s, caller, change{op: protocol.OpTokenRevoke, request: r, command: access.Revoke(r)})
	if err != nil {
		return protocol.Token{}, err
	}
	s.sessions.revoked(row.Hash)
	return row.Describe(), nil
}

// ListTokens implements protocol.OpTokenList.
func (s *Service) ListTokens(ctx context.Context, _ Caller, r protocol.TokenListRequest) (page protocol.TokenPage, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		page = projections.Tokens(v, r.After)
		return nil
	})
	return page, err
}

// IsActive reports whether an actor's present token is the one with that Session.ID.
func (s *Service) IsActive(ctx context.Context, actor, id string) (active bool, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		token, _ := access.Tokens.Get(v, actor)
		active = actor == access.Admin || token.State == protocol.TokenActive && token.ID() == id
		return nil
	})
	return active, err
}

// Share implements protocol.OpBoxShare.
func (s *Service) Share(ctx context.Context, caller Caller, r protocol.ShareRequest) (protocol.Box, error) {
	return submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxShare, request: r, command: box.Share(r)})
}
