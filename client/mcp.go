package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// IssueMCPToken creates a token for the MCP tools of one box. Its secret is never given again.
func (c *Client) IssueMCPToken(ctx context.Context, box string) (protocol.MCPToken, error) {
	return command[protocol.MCPToken](ctx, c, protocol.OpMCPIssue, protocol.BoxRequest{Box: box})
}

// MCPTokens lists the valid tokens for a box's MCP tools.
func (c *Client) MCPTokens(ctx context.Context, box string) ([]protocol.MCPToken, error) {
	list, err := query[protocol.MCPTokens](ctx, c, protocol.OpMCPList, protocol.BoxRequest{Box: box})
	return list.Tokens, err
}

// RevokeMCPTokens ends tokens for a box's MCP tools, and returns those that it has ended.
func (c *Client) RevokeMCPTokens(ctx context.Context, r protocol.RevokeMCPRequest) ([]protocol.MCPToken, error) {
	list, err := command[protocol.MCPTokens](ctx, c, protocol.OpMCPRevoke, r)
	return list.Tokens, err
}
