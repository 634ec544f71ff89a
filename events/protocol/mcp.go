package protocol

import "time"

// The names of the operations on the tokens for a box's MCP tools.
const (
	OpMCPIssue  = "mcp.issue"
	OpMCPList   = "mcp.list"
	OpMCPRevoke = "mcp.revoke"
)

// Where MCP is served.
const (
	RouteMCP = "/mcp"
	// RouteMCPBox, followed by a box, has the tools of that box alone.
	RouteMCPBox = "/mcp/boxes/"
)

// HeaderMCPBoot holds a BootRequest as JSON: what each box gets that the tools of RouteMCP boot.
const HeaderMCPBoot = "Berth-MCP-Boot"

// MCPToken describes a token for one box's MCP tools.
type MCPToken struct {
	ID       string    `json:"id" doc:"No secret. Events have it in through, after mcp/."`
	Box      string    `json:"box" doc:"The id."`
	Path     string    `json:"path" doc:"Of the URL at which it is taken, on any server of the installation."`
	IssuedAt time.Time `json:"issuedAt"`
	IssuedBy string    `json:"issuedBy" doc:"Its bearer acts as this actor."`
	Token    string    `json:"token,omitempty" doc:"The secret, which is given only once."`
}

// MCPTokens lists the valid tokens of a box, oldest first.
type MCPTokens struct {
	Tokens []MCPToken `json:"tokens"`
}

// RevokeMCPRequest ends tokens for a box's MCP tools.
type RevokeMCPRequest struct {
	Box string `json:"box"`
	ID  string `json:"id,omitempty" doc:"Without it, all that the caller may end: their own, or as the box's owner or an admin every one."`
}
