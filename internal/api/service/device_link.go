package service

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/state"
)

const (
	// A device's reports and calls are each taken at this rate, and wait beyond it.
	reportsPerSecond, callsPerSecond = 20, 500
	// What a device says is cut to these lengths.
	maxListed, maxSaid = 100, 500
)

// deviceLink is the connection of a device. All that comes by it is untrusted.
type deviceLink struct {
	*mux.Link
	device device.Device
	ended  context.Context
	end    context.CancelFunc

	mu       sync.Mutex
	report   devicelink.Report
	reported chan struct{} // closed and replaced at each report
	// observing keeps an older report from reaching the ledger after a newer.
	observing sync.Mutex
}

type deviceLinks struct {
	mu   sync.Mutex
	byID map[string]*deviceLink
}

// find returns nil for a device that is not connected.
func (all *deviceLinks) find(id string) *deviceLink {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byID[id]
}

// enter ends the device's earlier link, which may be one that died without a word.
func (all *deviceLinks) enter(link *deviceLink) (leave func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	id := link.device.ID
	if earlier := all.byID[id]; earlier != nil {
		earlier.end()
	} else if all.byID == nil {
		all.byID = map[string]*deviceLink{}
	}
	all.byID[id] = link
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.byID[id] == link {
			delete(all.byID, id)
		}
	}
}

// latest takes a nil link. A device counts as online from its first report.
func (l *deviceLink) latest() (report devicelink.Report, online bool) {
	if l == nil || l.ended.Err() != nil {
		return report, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.report, l.report.Serial > 0
}

// awaitOrders returns once the device has carried out its orders up to a position, or has gone.
func (l *deviceLink) awaitOrders(ctx context.Context, changed uint64) error {
	for l != nil {
		l.mu.Lock()
		done, reported := l.report.Changed >= changed, l.reported
		l.mu.Unlock()
		if done {
			break
		}
		select {
		case <-reported:
		case <-l.ended.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *Service) doFor(ctx context.Context, link *deviceLink, command rules.Command) error {
	_, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: link.device.Actor(), Command: command})
	return err
}

// SignInDevice returns the device that has a key.
func (s *Service) SignInDevice(ctx context.Context, key string) (row device.Device, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		row, err = device.SignIn(v, hashOf(key))
		return err
	})
	return row, err
}

// ServeDevice serves the connection of a device that has signed in, until that or its access ends.
func (s *Service) ServeDevice(ctx context.Context, row device.Device, conn io.ReadWriteCloser) {
	link := &deviceLink{Link: mux.New(conn, false), device: row, reported: make(chan struct{})}
	link.ended, link.end = context.WithCancel(ctx)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer link.end()
	_ = s.doFor(ctx, link, errand.Reconnected{Device: row.ID}) // or else their deadlines end them
	defer s.links.enter(link)()
	serving.Go(func() {
		defer link.Close()
		defer link.end()
		_ = s.Engine.AwaitAny(link.ended, []string{device.Subject(row.ID), access.Subject(row.Owner)}, func(v *state.View) (bool, error) {
			_, err := device.SignIn(v, row.Fingerprint)
			return false, err
		})
	})
	room, pace := make(chan struct{}, devicelink.MaxStreams), rate.NewLimiter(callsPerSecond, callsPerSecond)
	for talks := new(sync.Once); pace.Wait(link.ended) == nil; {
		stream, err := link.Accept(link.ended)
		if err != nil {
			return
		}
		select {
		case room <- struct{}{}:
			serving.Go(func() {
				defer func() { <-room }()
				defer stream.Close()
				s.serveCall(link, stream, talks)
			})
		default:
			_ = stream.Close()
		}
	}
}

// talk sends orders and takes reports. The link is of no use without it.
func (s *Service) talk(link *deviceLink, stream *mux.Stream) {
	var ordering sync.WaitGroup
	defer ordering.Wait()
	defer link.end()
	ordering.Go(func() {
		defer link.end()
		s.sendOrders(link, stream)
	})
	for pace := rate.NewLimiter(reportsPerSecond, reportsPerSecond); pace.Wait(link.ended) == nil; {
		var report devicelink.Report
		if stream.Receive(&report, mux.Large) != nil {
			return
		}
		s.takeReport(link, report)
	}
}

func (s *Service) sendOrders(link *deviceLink, stream *mux.Stream) {
	id := link.device.ID
	var orders devicelink.Orders
	for first := true; ; first = false {
		scopes := []string{device.Subject(id)}
		for _, order := range orders.Pairings {
			scopes = append(scopes, pairing.Subject(order.ID))
		}
		err := s.Engine.AwaitAny(link.ended, scopes, func(v *state.View) (bool, error) {
			if !first && pairing.Changed(v, id) == orders.Changed {
				return false, nil
			}
			orders = ordersOf(v, id)
			return true, nil
		})
		if err != nil || stream.Send(orders) != nil {
			return
		}
	}
}

func ordersOf(v *state.View, device string) devicelink.Orders {
	orders := devicelink.Orders{Changed: pairing.Changed(v, device)}
	for _, row := range pairing.OfDevice(v, device) {
		paired, _ := box.Boxes.Get(v, row.Box)
		orders.Pairings = append(orders.Pairings, devicelink.Order{
			ID: row.ID, Label: cmp.Or(paired.Spec.Name, row.Box), PairingSetup: row.PairingSetup, IgnoredPorts: row.IgnoredPorts, HeldBy: row.HeldBy(),
		})
	}
	return orders
}

func (s *Service) takeReport(link *deviceLink, report devicelink.Report) {
	link.observing.Lock()
	defer link.observing.Unlock()
	if known, _ := link.latest(); report.Serial <= known.Serial {
		return
	}
	observe := pairing.Observe{Device: link.device.ID, Sightings: map[string]pairing.Sighting{}}
	for id, seen := range report.Pairings {
		if seen.Halted != nil {
			seen.Halted = new(said(*seen.Halted))
		}
		for _, list := range []*[]string{&seen.ConflictPaths, &seen.Leftovers, &seen.Problems, &seen.Notes} {
			*list = slices.Clone((*list)[:min(len(*list), maxListed)])
		}
		report.Pairings[id], observe.Sightings[id] = seen, pairing.Sighting{Disk: seen.Disk, Halted: seen.Halted}
	}
	if len(observe.Sightings) > 0 {
		_ = s.doFor(link.ended, link, observe) // the next report says it all again
	}
	link.mu.Lock()
	defer link.mu.Unlock()
	close(link.reported)
	link.report, link.reported = report, make(chan struct{})
}

// said makes a device's words fit for the log.
func said(text string) string {
	return scrub.Shorten(scrub.Line(scrub.Shorten(text, maxSaid)), maxSaid)
}

// withReport adds to a pairing what its device says of it.
func (s *Service) withReport(caller Caller, described protocol.Pairing) protocol.Pairing {
	report, online := s.links.find(described.Device).latest()
	seen := report.Pairings[described.ID]
	switch {
	case described.Status == "ended":
		return described
	case !online && described.Status != "held" && described.Status != "halted":
		described.Status = "offline"
	case described.Status == "":
		described.Status = cmp.Or(said(seen.Phase), "connecting")
	}
	described.PairingProgress = seen.PairingProgress
	if caller.Actor != described.Owner {
		described.PairingProgress = protocol.PairingProgress{Conflicts: seen.Conflicts, Files: seen.Files, Bytes: seen.Bytes, SyncedAt: seen.SyncedAt}
	}
	return described
}
