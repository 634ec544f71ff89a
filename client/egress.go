package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// AllowEgress lets a box reach some hosts, and returns all its rules.
func (c *Client) AllowEgress(ctx context.Context, r protocol.EgressRuleRequest) ([]protocol.EgressRule, error) {
	answer, err := command[protocol.EgressRules](ctx, c, protocol.OpEgressAllow, r)
	return answer.Rules, err
}

// DenyEgress keeps a box from some hosts, and returns all its rules.
func (c *Client) DenyEgress(ctx context.Context, r protocol.EgressRuleRequest) ([]protocol.EgressRule, error) {
	answer, err := command[protocol.EgressRules](ctx, c, protocol.OpEgressDeny, r)
	return answer.Rules, err
}

// RemoveEgress takes some of a box's network rules away, and returns the rest.
func (c *Client) RemoveEgress(ctx context.Context, r protocol.RemoveEgressRequest) ([]protocol.EgressRule, error) {
	answer, err := command[protocol.EgressRules](ctx, c, protocol.OpEgressRemove, r)
	return answer.Rules, err
}

// EgressRules lists a box's network rules, oldest first.
func (c *Client) EgressRules(ctx context.Context, box string) ([]protocol.EgressRule, error) {
	answer, err := query[protocol.EgressRules](ctx, c, protocol.OpEgressList, protocol.BoxRequest{Box: box})
	return answer.Rules, err
}

// EgressSets lists the named sets of hosts.
func (c *Client) EgressSets(ctx context.Context) ([]protocol.EgressSet, error) {
	answer, err := query[protocol.EgressSets](ctx, c, protocol.OpEgressSets, protocol.Empty{})
	return answer.Sets, err
}

// EgressLog returns what a box has tried to reach, by when each was last tried.
func (c *Client) EgressLog(ctx context.Context, r protocol.EgressLogRequest) ([]protocol.EgressEntry, error) {
	answer, err := query[protocol.EgressLog](ctx, c, protocol.OpEgressLog, r)
	return answer.Entries, err
}

// Backtest says what an allow-list would have blocked or newly allowed.
func (c *Client) Backtest(ctx context.Context, r protocol.BacktestRequest) (protocol.Backtest, error) {
	return query[protocol.Backtest](ctx, c, protocol.OpEgressBacktest, r)
}

// ReplaceEgress replaces all of a box's network rules and headers in one step.
func (c *Client) ReplaceEgress(ctx context.Context, r protocol.ReplaceEgressRequest) ([]protocol.EgressRule, error) {
	answer, err := command[protocol.EgressRules](ctx, c, protocol.OpEgressReplace, r)
	return answer.Rules, err
}
