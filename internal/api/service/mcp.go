package service

import (
	"context"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/mcptoken"
	"github.com/berthworks/berth/internal/state"
)

// MCPTokenPrefix starts every token for one box's MCP tools, and no API token.
const MCPTokenPrefix = "berthmcp_"

func mcpOps() []Op {
	return []Op{
		define(protocol.OpMCPIssue, Command, Members, (*Service).IssueMCPToken, "Create a token for one box's MCP tools, whose secret is given only once"),
		define(protocol.OpMCPList, Query, Readers, (*Service).ListMCPTokens, "List the tokens for a box's MCP tools"),
		define(protocol.OpMCPRevoke, Command, Members, (*Service).RevokeMCPTokens, "End tokens for a box's MCP tools, cut their calls, and list them"),
	}
}

// IssueMCPToken implements protocol.OpMCPIssue.
func (s *Service) IssueMCPToken(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.MCPToken, error) {
	secret := MCPTokenPrefix + newSecret()
	issue := mcptoken.Issue{Box: r.Box, ID: ident.New(), Hash: hashOf(secret)}
	row, err := submit[mcptoken.Token](ctx, s, caller, change{op: protocol.OpMCPIssue, request: r, command: issue})
	if err != nil {
		return protocol.MCPToken{}, err
	}
	if row.Hash != issue.Hash {
		return protocol.MCPToken{}, protocol.Errorf(protocol.CodeAlreadyIssued, "if it never reached you, revoke it with `berth mcp revoke` and ask again with another request key",
			"MCP token %s was issued to an earlier request with this key, and is given only once", row.ID)
	}
	token := row.Describe()
	token.Token = secret
	return token, nil
}

// ListMCPTokens implements protocol.OpMCPList.
func (s *Service) ListMCPTokens(ctx context.Context, caller Caller, r protocol.BoxRequest) (list protocol.MCPTokens, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, r.Box, box.MayShow)
		list = mcptoken.List(v, row.ID)
		return err
	})
	return list, err
}

// RevokeMCPTokens implements protocol.OpMCPRevoke.
func (s *Service) RevokeMCPTokens(ctx context.Context, caller Caller, r protocol.RevokeMCPRequest) (protocol.MCPTokens, error) {
	return submit[protocol.MCPTokens](ctx, s, caller, change{op: protocol.OpMCPRevoke, request: r, command: mcptoken.Revoke(r)})
}

// SignInToBox returns a token for the MCP tools of the box with that id, and the session of its issuer. The door must
// keep its bearer to that box.
func (s *Service) SignInToBox(ctx context.Context, id, secret string) (token mcptoken.Token, session *Session, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		token, err = mcptoken.Admit(v, id, hashOf(secret))
		return err
	})
	if err != nil {
		return token, nil, err
	} else if token.Issuer == access.Admin {
		return token, s.Owner(), nil
	}
	session, err = s.sessionOf(ctx, token.IssuerHash)
	return token, session, err
}

// WhileValid does work with a context that ends with the token.
func (s *Service) WhileValid(ctx context.Context, token mcptoken.Token, work func(context.Context) error) error {
	return s.watching(ctx, engine.BoxScope(token.Box), func(v *state.View) error {
		_, err := mcptoken.Admit(v, token.Box, token.Hash)
		return err
	}, work)
}

// BoxWithTimeout describes a box, and gives the longest that a command may run in it, or 0.
func (s *Service) BoxWithTimeout(ctx context.Context, caller Caller, ref string) (_ protocol.Box, timeoutMs int64, _ error) {
	row, err := s.reach(ctx, caller, ref, box.MayShow)
	return row.described, row.Spec.TimeoutMs, err
}

// HasPTY reports whether a command is a process with a pseudo-terminal, which its description does not tell.
func (s *Service) HasPTY(ctx context.Context, exec string) (has bool, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		row, _ := box.Execs.Get(v, exec)
		has = row.Request.Process != nil && row.Request.Process.Cols != 0
		return nil
	})
	return has, err
}

// BeginCaptured is the first half of RunExec, for a caller that needs the command's id while it runs.
func (s *Service) BeginCaptured(ctx context.Context, caller Caller, r protocol.ExecRequest) (protocol.Exec, error) {
	return s.requestExec(ctx, caller, protocol.OpExecRun, r, 0)
}

// UnboundSecrets returns the names of the secrets whose values a box would have, if the caller booted it so.
func (s *Service) UnboundSecrets(ctx context.Context, caller Caller, r protocol.BootRequest) (names []string, err error) {
	if r, _, err = s.checkBoot(r); err != nil || len(r.Secrets) == 0 {
		return nil, err
	}
	stored, err := s.ListSecrets(ctx, caller, protocol.Empty{})
	for _, secret := range stored.Secrets {
		if secret.Owner == caller.Actor && len(secret.Hosts) == 0 && slices.Contains(r.Secrets, secret.Name) {
			names = append(names, secret.Name)
		}
	}
	return names, err
}
