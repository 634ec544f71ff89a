package service

import (
	"context"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Status implements protocol.OpServerStatus.
func (s *Service) Status(ctx context.Context, caller Caller, _ protocol.Empty) (protocol.ServerStatus, error) {
	log, err := s.Engine.Status(ctx)
	status := s.Server.Describe()
	status.Position, status.Installation = log.Position, log.Installation
	if status.Actor, status.Role = caller.Actor, caller.Role; caller.Role != events.RoleAdmin {
		status.PID, status.Home = 0, ""
	}
	return status, err
}

// Check implements protocol.OpServerCheck.
func (s *Service) Check(ctx context.Context, _ Caller, _ protocol.Empty) (protocol.Checks, error) {
	checks := append(s.Boxes.Check(ctx), s.Server.Check(ctx)...)
	failed := slices.ContainsFunc(checks, func(c protocol.Check) bool { return c.Status == protocol.CheckFailed })
	return protocol.Checks{OK: !failed, Checks: checks}, nil
}

// Stop implements protocol.OpServerStop. It works on a server whose engine has halted, too.
func (s *Service) Stop(context.Context, Caller, protocol.Empty) (protocol.Empty, error) {
	s.Server.Stop()
	return protocol.Empty{}, nil
}
