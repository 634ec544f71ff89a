package service

import (
	"context"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/state"
)

// EgressParts is the ledger as the workers that carry boxes' connections see it.
type EgressParts struct{ Engine *engine.Engine }

// Row returns a box's row, or the zero value if there is none.
func (p EgressParts) Row(ctx context.Context, id string) (row box.Box, err error) {
	err = p.Engine.ReadLocal(ctx, func(v *state.View) error {
		row, _ = box.Boxes.Get(v, id)
		return nil
	})
	return row, err
}

// Policy returns a box's rules as they stand.
func (p EgressParts) Policy(ctx context.Context, id string) (policy egress.Policy, err error) {
	err = p.Engine.ReadLocal(ctx, func(v *state.View) error {
		policy = egress.PolicyOf(v, id)
		return nil
	})
	return policy, err
}

// Follow calls changed now and whenever a box's rules may have changed, until ctx ends.
func (p EgressParts) Follow(ctx context.Context, id string, changed func(egress.Policy)) error {
	return p.Engine.Await(ctx, egress.Subject(id), func(v *state.View) (bool, error) {
		changed(egress.PolicyOf(v, id))
		return false, nil
	})
}

// Record stores decisions.
func (p EgressParts) Record(ctx context.Context, id string, decisions []events.EgressDecision) error {
	_, err := engine.Do[any](ctx, p.Engine, engine.Request{Actor: events.SystemActor, Command: egress.Record{Box: id, Decisions: decisions}})
	return err
}

func egressOps() []Op {
	return []Op{
		define(protocol.OpEgressAllow, Command, Members, (*Service).AllowEgress, "Let a box reach some hosts, for good or for a while"),
		define(protocol.OpEgressDeny, Command, Members, (*Service).DenyEgress, "Keep a box from some hosts, and cut its connections to them"),
		define(protocol.OpEgressRemove, Command, Members, (*Service).RemoveEgress, "Take some of a box's network rules away"),
		define(protocol.OpEgressReplace, Command, Members, (*Service).ReplaceEgress, "Replace all of a box's network rules and headers in one step"),
		define(protocol.OpEgressList, Query, Readers, (*Service).ListEgress, "List a box's network rules"),
		define(protocol.OpEgressSets, Query, Readers, (*Service).EgressSets, "List the named sets of hosts"),
		define(protocol.OpEgressLog, Query, Readers, (*Service).EgressLog, "Say what a box has tried to reach, and what became of that"),
		define(protocol.OpEgressBacktest, Query, Readers, (*Service).Backtest, "Say what an allow-list would have blocked or newly allowed"),
	}
}

// AllowEgress implements protocol.OpEgressAllow.
func (s *Service) AllowEgress(ctx context.Context, caller Caller, r protocol.EgressRuleRequest) (protocol.EgressRules, error) {
	if err := s.admitEgress(ctx, caller, r.Box); err != nil {
		return protocol.EgressRules{}, err
	}
	return submit[protocol.EgressRules](ctx, s, caller, change{op: protocol.OpEgressAllow, request: r, command: egress.Allow(r)})
}

// DenyEgress implements protocol.OpEgressDeny.
func (s *Service) DenyEgress(ctx context.Context, caller Caller, r protocol.EgressRuleRequest) (protocol.EgressRules, error) {
	if err := s.admitEgress(ctx, caller, r.Box); err != nil {
		return protocol.EgressRules{}, err
	}
	return submit[protocol.EgressRules](ctx, s, caller, change{op: protocol.OpEgressDeny, request: r, command: egress.Deny(r)})
}

func (s *Service) admitEgress(ctx context.Context, caller Caller, ref string) error {
	row, err := s.reach(ctx, caller, ref, box.MayEgress)
	if err != nil {
		return err
	}
	return s.Boxes.AdmitEgress(ctx, row.Box)
}

// RemoveEgress implements protocol.OpEgressRemove.
func (s *Service) RemoveEgress(ctx context.Context, caller Caller, r protocol.RemoveEgressRequest) (protocol.EgressRules, error) {
	row, err := s.reach(ctx, caller, r.Box, box.MayEgress)
	if err == nil {
		err = s.Boxes.AdmitRuleRemoval(row.Box)
	}
	if err != nil {
		return protocol.EgressRules{}, err
	}
	return submit[protocol.EgressRules](ctx, s, caller, change{op: protocol.OpEgressRemove, request: r, command: egress.Remove(r)})
}

// ReplaceEgress implements protocol.OpEgressReplace.
func (s *Service) ReplaceEgress(ctx context.Context, caller Caller, r protocol.ReplaceEgressRequest) (answer protocol.EgressRules, err error) {
	if err := s.admitEgress(ctx, caller, r.Box); err != nil {
		return answer, err
	}
	replace := egress.Replace{Box: r.Box, Allow: r.Allow}
	if replace.Headers, err = s.sealHeaders(caller, r.Headers); err != nil {
		return answer, err
	}
	if answer, err = submit[protocol.EgressRules](ctx, s, caller, change{protocol.OpEgressReplace, r, true, replace}); err != nil || len(r.Headers) == 0 {
		return answer, err
	}
	if row, err := s.reach(ctx, caller, r.Box, box.MayEgress); err == nil && row.Ready() {
		ctx, cancel := context.WithTimeout(ctx, teardownWait)
		defer cancel()
		_ = s.Boxes.RenewTrust(ctx, row.Box) // or its next command does
	}
	return answer, nil
}

// ListEgress implements protocol.OpEgressList.
func (s *Service) ListEgress(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.EgressRules, error) {
	row, err := s.reach(ctx, caller, r.Box, box.MayShow)
	if err != nil {
		return protocol.EgressRules{}, err
	}
	policy, err := s.Egress.Policy(ctx, row.ID)
	return policy.Describe(), err
}

// EgressSets implements protocol.OpEgressSets.
func (*Service) EgressSets(context.Context, Caller, protocol.Empty) (protocol.EgressSets, error) {
	return egress.Sets(), nil
}

// EgressLog implements protocol.OpEgressLog.
func (s *Service) EgressLog(ctx context.Context, caller Caller, r protocol.EgressLogRequest) (log protocol.EgressLog, err error) {
	row, err := s.reach(ctx, caller, r.Box, box.MayShow)
	if err != nil {
		return log, err
	}
	s.Boxes.RecordEgress(ctx, row.ID)
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		log = egress.Log(v, row.Box, r.Since)
		return nil
	})
	return log, err
}

// Backtest implements protocol.OpEgressBacktest.
func (s *Service) Backtest(ctx context.Context, caller Caller, r protocol.BacktestRequest) (result protocol.Backtest, err error) {
	if r.Box != "" {
		row, err := s.reach(ctx, caller, r.Box, box.MayShow)
		if err != nil {
			return result, err
		}
		r.Box = row.ID
	}
	s.Boxes.RecordEgress(ctx, r.Box)
	err = s.Engine.Read(ctx, func(v *state.View) (err error) {
		result, err = egress.Backtest(v, caller.Actor, r)
		return err
	})
	return result, err
}
