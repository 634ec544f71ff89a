package service

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/port"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

// How many visits can be under way, to one box and, with ample memory, in all.
const (
	MaxVisitsPerBox = 256
	maxVisits       = 4096
)

// AdmitToPort says whether a visitor with those tokens may come in, and by which of them if by any. It wakes nothing,
// and takes no turn in the sequencer's queue.
func (s *Service) AdmitToPort(ctx context.Context, id string, number int, tokens []string) (admission port.Admission, token string, err error) {
	hashes := make([]string, len(tokens))
	for i, token := range tokens {
		hashes[i] = hashOf(token)
	}
	err = s.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		for i, token := range tokens {
			if row, _ := box.Boxes.Get(v, id); row.Spec.AllPorts != "" {
				if holder, valid := s.bearer(v, PortTokenPrefix, row, token); valid {
					hashes[i] = port.Ticket(holder.Name, holder.ID())
				}
			}
		}
		admission, err = port.Admit(v, id, number, hashes...)
		return err
	})
	for i, hash := range hashes {
		if hash == admission.Pass.Hash {
			token = tokens[i]
		}
	}
	return admission, token, err
}

// Visit is one request or connection to an exposed port. While it lasts, the box does not idle. Its errors are worded
// for strangers.
type Visit struct {
	service *Service
	pass    *activePass
	box     box.Box
	ctx     context.Context
	close   func()
	places  int
}

// Visit lets in someone who has been admitted, and wakes the box for them. The caller closes it.
func (s *Service) Visit(ctx context.Context, admission port.Admission) (visit *Visit, err error) {
	defer func(began time.Time) { s.observe("port.visit", time.Since(began), err) }(time.Now())
	pass, err := s.enter(admission)
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	ignorePass := context.AfterFunc(pass.ended, func() { end(context.Cause(pass.ended)) })
	visit = &Visit{service: s, pass: pass, box: admission.Box, ctx: ctx, places: 1, close: sync.OnceFunc(func() {
		ignorePass()
		end(nil)
		s.Ports.leave(pass, visit.places)
	})}
	if !visit.box.Ready() {
		if visit.box, err = s.wakeFor(ctx, pass); err != nil {
			visit.Close()
			return nil, err
		}
	}
	return visit, nil
}

// Context ends when the visitor's access does, with the reason as its cause. All that belongs to the visit is then cut.
func (v *Visit) Context() context.Context { return v.ctx }

// Close ends the visit.
func (v *Visit) Close() { v.close() }

// Add has the visit count as so many more, if the limits leave room. It comes before Close, on the same goroutine.
func (v *Visit) Add(more int) error {
	if more == 0 {
		return nil
	}
	all := &v.service.Ports
	all.mu.Lock()
	defer all.mu.Unlock()
	err := all.take(v.pass.Box, more)
	if err == nil {
		v.places += more
	}
	return err
}

// Heard says that the visitor has sent more, which wakes a box that was paused meanwhile. It does not wait.
func (v *Visit) Heard() {
	if v.pass.paused.Load() {
		v.pass.stir()
	}
}

// Dial connects to the port. The tunnel outlasts the visit, so that a door can keep it for the next.
func (v *Visit) Dial() (provider.Tunnel, error) {
	ctx, cancel := context.WithTimeout(v.ctx, teardownWait)
	defer cancel()
	s, number := v.service, v.pass.Port
	tunnel, err := s.dial(ctx, v.box, number)
	if errors.Is(err, provider.ErrAsleep) || errors.Is(err, provider.ErrNoBox) {
		var woken box.Box
		if err = s.probe(ctx, v.box); err == nil {
			woken, err = s.wakeFor(ctx, v.pass)
		}
		if err != nil {
			return nil, err
		}
		tunnel, err = s.dial(ctx, woken, number)
	}
	switch {
	case err == nil || protocol.CodeOf(err) == protocol.CodeCannotEnforce:
		return tunnel, err
	case errors.Is(err, provider.ErrNotListening):
		return nil, protocol.Errorf(protocol.CodePortNotListening, "start the program in the box, on 127.0.0.1, ::1 or all addresses; a sleep or a restart of the box ends it",
			"nothing in the box listens on port %d", number)
	}
	return nil, protocol.Errorf(protocol.CodePortFailed, "try again; the program in the box may be too busy to take connections", "port %d of the box could not be reached", number)
}

func (s *Service) dial(ctx context.Context, row box.Box, number int) (provider.Tunnel, error) {
	guest, err := s.Boxes.Connect(ctx, row)
	if err != nil {
		return nil, err
	}
	var tunnel provider.Tunnel
	dialer, err := dialerOf(guest)
	if err == nil {
		tunnel, err = dialer.Dial(ctx, uint16(number))
	}
	if err != nil {
		_ = guest.Close()
		return nil, err
	}
	return ownedTunnel{tunnel, guest}, nil
}

// ownedTunnel lets go of its box with itself.
type ownedTunnel struct {
	provider.Tunnel
	guest provider.Box
}

func (t ownedTunnel) Close() error { return errors.Join(t.Tunnel.Close(), t.guest.Close()) }
