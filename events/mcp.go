package events

var mcpTypes = []func() Payload{of[MCPTokenIssued], of[MCPTokenRevoked]}

// MCPTokenIssued lets the bearer of a token use one box's MCP tools, as the actor who asked for it. It ends with the box,
// and with that actor's API token. The subject is "mcp/" and the box's id.
type MCPTokenIssued struct {
	ID   string `json:"id"`
	Hash string `json:"hash"` // the SHA-256 of the token, in hex
}

// MCPTokenRevoked ends a token for a box's MCP tools.
type MCPTokenRevoked struct {
	ID     string `json:"id"`
	Reason Reason `json:"reason"`
}

// EventType returns "mcp.token_issued".
func (*MCPTokenIssued) EventType() string { return "mcp.token_issued" }

// EventType returns "mcp.token_revoked".
func (*MCPTokenRevoked) EventType() string { return "mcp.token_revoked" }
