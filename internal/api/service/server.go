package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Status implements protocol.OpServerStatus.
func (s *Service) Status(ctx context.Context, caller Caller, _ protocol.Empty) (protocol.ServerStatus, error) {
	log, err := s.Engine.Status(ctx)
	status, describeErr := s.Server.Describe(ctx)
	status.Position, status.Installation = log.Position, log.Installation
	if status.Actor, status.Role = caller.Actor, caller.Role; caller.Role != events.RoleAdmin {
		status.PID, status.Home = 0, ""
	}
	return status, cmp.Or(err, describeErr)
}

// Check implements protocol.OpServerCheck.
func (s *Service) Check(ctx context.Context, _ Caller, _ protocol.Empty) (protocol.Checks, error) {
	checks, err := s.Server.Check(ctx)
	return Verdict(checks), err
}

// Verdict sums checks up.
func Verdict(checks []protocol.Check) protocol.Checks {
	failed := slices.ContainsFunc(checks, func(c protocol.Check) bool { return c.Status == protocol.CheckFailed })
	return protocol.Checks{OK: !failed, Checks: checks}
}

// Stop implements protocol.OpServerStop. It works on a server whose engine has halted, too.
func (s *Service) Stop(ctx context.Context, _ Caller, _ protocol.Empty) (protocol.Empty, error) {
	return protocol.Empty{}, s.Server.Stop(ctx)
}
