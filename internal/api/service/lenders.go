package service

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

const (
	// LenderWatch is how often MissLenders is to be called.
	LenderWatch = time.Second
	// A lender is silent once its link has been gone for relinkGrace, or for firstLinkGrace if this leader has not had one.
	relinkGrace, firstLinkGrace = 2 * time.Second, 10 * time.Second
	describeLimit               = 30 * time.Second
)

// lenders has their links. Its lock is held while the ledger is told of a silence, which so cannot overtake a return.
type lenders struct {
	mu       sync.Mutex
	links    map[string]*nodelink.Link // by node
	missedAt map[string]time.Time
}

func (l *lenders) lock() (unlock func()) {
	l.mu.Lock()
	if l.links == nil {
		l.links, l.missedAt = map[string]*nodelink.Link{}, map[string]time.Time{}
	}
	return l.mu.Unlock
}

// Lender is a plug-in or a device that may offer a provider. The other end of its link is a workers.Host that has only
// that one, and has been told to Lend it.
type Lender struct {
	// Provider is "device:FINGERPRINT" for a device.
	Provider string
	Version  string
	// Link must end when its other end falls silent.
	Link *nodelink.Link
	// Taken, if set, is called once boxes can be booted on it.
	Taken func()
}

// Borrow uses a lender's provider until its link is cut, a later one takes its place, its node is removed, or ctx ends.
// Then it closes the link. It returns an error if the lender was refused or removed.
func (s *Service) Borrow(ctx context.Context, lender Lender) error {
	name, routes := node.LenderName(lender.Provider), nodelink.Routes{}
	unlock := s.lenders.lock()
	if earlier := s.lenders.links[name]; earlier != nil {
		_ = earlier.Close()
	}
	s.lenders.links[name] = lender.Link
	remote := s.Boxes.Expect(name, lender.Link, routes)
	unlock()
	defer s.lenders.leave(name, lender.Link)
	defer remote.Detach()
	ctx, cut := context.WithCancel(ctx)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer cut()
	serving.Go(func() {
		defer cut()
		lender.Link.Serve(ctx, routes)
	})
	late := time.AfterFunc(describeLimit, func() { _ = lender.Link.Close() })
	offers, _, err := remote.Attach(ctx)
	if late.Stop(); err != nil {
		return err
	}
	if err := s.takeLender(ctx, name, lender, offers[lender.Provider]); err != nil {
		return err
	}
	if lender.Taken != nil {
		lender.Taken()
	}
	serving.Go(func() { _ = s.NodeChanged(ctx, name) }) // or the next probe and the next gc do that
	err = s.Engine.Await(ctx, node.Subject(name), func(v *state.View) (bool, error) {
		n, _ := node.Nodes.Get(v, name)
		return n.Removed, nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return cmp.Or(err, error(node.NotFound(name)))
}

func (s *Service) takeLender(ctx context.Context, name string, lender Lender, offer events.Offer) error {
	// What a removal has given up must be gone before the name is in use again.
	if err := s.review(ctx, name); err != nil {
		return err
	}
	lend := node.Lend{Provider: lender.Provider, Offer: offer, Version: lender.Version}
	request := engine.Request{Actor: events.SystemActor, Command: lend}
	if node.IsDevice(name) {
		request.Command = device.Lend{Lend: lend}
	}
	_, err := engine.Do[any](ctx, s.Engine, request)
	return err
}

func (l *lenders) leave(name string, link *nodelink.Link) {
	defer l.lock()()
	if l.links[name] == link {
		delete(l.links, name)
		l.missedAt[name] = time.Now().Add(relinkGrace)
	}
}

// MissLenders tells the ledger of those that have had no link for too long.
func (s *Service) MissLenders(ctx context.Context) error {
	var all []node.Node
	err := s.Engine.ReadLocal(ctx, func(v *state.View) error {
		all = node.Lenders(v)
		return nil
	})
	for _, n := range all {
		if !n.Silent() {
			err = cmp.Or(err, s.missLender(ctx, n.Name))
		}
	}
	return err
}

func (s *Service) missLender(ctx context.Context, name string) error {
	l := &s.lenders
	defer l.lock()()
	if l.missedAt[name].IsZero() {
		l.missedAt[name] = time.Now().Add(firstLinkGrace)
	}
	if l.links[name] != nil || time.Now().Before(l.missedAt[name]) {
		return nil
	}
	if _, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: node.Miss{Node: name}}); err != nil {
		return err
	}
	return s.review(ctx, name)
}

// admit refuses a provider that no node has. That of a silent lender or a device is for the rules to refuse, or to fall back from.
func (s *Service) admit(providerIDs ...string) error {
	for _, id := range providerIDs {
		refusal := s.Boxes.Admit(id)
		if refusal == nil || node.IsDevice(id) {
			continue
		}
		if err := s.Engine.ReadLocal(context.Background(), func(v *state.View) error {
			if _, lends := node.LenderOf(v, id); lends {
				return nil
			}
			return refusal
		}); err != nil {
			return err
		}
	}
	return nil
}
