package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// CreateToken returns a new token with its secret, which is never given again.
func (c *Client) CreateToken(ctx context.Context, r protocol.TokenRequest) (protocol.Token, error) {
	return command[protocol.Token](ctx, c, protocol.OpTokenCreate, r)
}

// Tokens lists each actor's latest token by name, through all the pages.
func (c *Client) Tokens(ctx context.Context) ([]protocol.Token, error) {
	tokens := []protocol.Token{}
	for r := (protocol.TokenListRequest{}); ; {
		page, err := query[protocol.TokenPage](ctx, c, protocol.OpTokenList, r)
		if err != nil {
			return nil, err
		}
		if tokens, r.After = append(tokens, page.Tokens...), page.Next; page.Next == "" {
			return tokens, nil
		}
	}
}

// RevokeToken ends an actor's token, and cuts its connections.
func (c *Client) RevokeToken(ctx context.Context, name string) (protocol.Token, error) {
	return command[protocol.Token](ctx, c, protocol.OpTokenRevoke, protocol.RevokeTokenRequest{Name: name})
}

// Share lets another member into a box, or takes that back.
func (c *Client) Share(ctx context.Context, r protocol.ShareRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxShare, r)
}
