package service

import (
	"context"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
)

// power returns the handler of an operation that wants a box to be so, and waits until it is.
func power(op string, to events.Power) func(*Service, context.Context, Caller, protocol.BoxRequest) (protocol.Box, error) {
	return func(s *Service, ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Box, error) {
		answer, err := submit[protocol.Box](ctx, s, caller, change{op: op, request: r, command: box.Power{Box: r.Box, To: to}})
		if err != nil {
			return answer, err
		}
		row, err := s.awaitSettled(ctx, answer.ID, func(b seenBox) bool { return b.Want == "" })
		// An error that is left over from another change is none of this one's.
		if err == nil && row.Error != nil && !box.Fulfils(row.State, to) {
			err = rules.ErrorOf(row.Error)
		}
		return row.described, err
	}
}

// awaitSettled returns a live box once no action is changing it and done agrees.
func (s *Service) awaitSettled(ctx context.Context, id string, done func(seenBox) bool) (seenBox, error) {
	row, err := s.awaitBox(ctx, id, func(b seenBox) bool { return b.Leaving() || b.absence != nil || b.Step == 0 && done(b) })
	if err == nil && row.Leaving() {
		return row, row.EndError()
	} else if err == nil && row.absence != nil {
		return row, row.absence
	}
	return row, err
}

// Extend implements protocol.OpBoxExtend.
func (s *Service) Extend(ctx context.Context, caller Caller, r protocol.ExtendRequest) (protocol.Box, error) {
	return submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxExtend, request: r, command: box.Extend(r)})
}

// Shape implements protocol.OpBoxShape.
func (s *Service) Shape(ctx context.Context, caller Caller, r protocol.ShapeRequest) (protocol.Box, error) {
	row, err := s.reach(ctx, caller, r.Box, box.MayShape)
	if err == nil && row.absence != nil {
		err = row.absence
	} else if err == nil {
		err = s.Boxes.AdmitShape(row.Box, events.Shape{CPUs: r.CPUs, MemoryMB: r.MemoryMB})
	}
	if err != nil {
		return protocol.Box{}, err
	}
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxShape, request: r, command: box.Reshape(r)})
	if err != nil || r.Forget || r.NextRestart {
		return answer, err
	}
	row, err = s.awaitSettled(ctx, answer.ID, func(b seenBox) bool { return b.WantShape == nil })
	if err == nil && row.Error != nil {
		err = rules.ErrorOf(row.Error)
	}
	return row.described, err
}

// Why implements protocol.OpBoxWhy.
func (s *Service) Why(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Why, error) {
	return engine.Do[protocol.Why](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.Why(r)})
}

// SetDeadline implements protocol.OpBoxDeadline.
func (s *Service) SetDeadline(ctx context.Context, caller Caller, r protocol.DeadlineRequest) (protocol.Box, error) {
	return submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxDeadline, request: r, command: box.SetDeadline(r)})
}

// Usage implements protocol.OpBoxUsage.
func (s *Service) Usage(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Usage, error) {
	switch row, err := s.reach(ctx, caller, r.Box, box.MayShow); {
	case err != nil:
		return protocol.Usage{}, err
	case row.Leaving():
		return protocol.Usage{}, row.EndError()
	case row.Disowned:
		return protocol.Usage{}, row.NotAdopted()
	default:
		return s.Boxes.Usage(ctx, row.Box)
	}
}

// SetPower is the operation that pauses a box, puts it to sleep or wakes it.
func (s *Service) SetPower(ctx context.Context, caller Caller, id string, to events.Power) (protocol.Box, error) {
	return power("box."+string(to), to)(s, ctx, caller, protocol.BoxRequest{Box: id})
}
