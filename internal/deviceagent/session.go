package deviceagent

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/mux"
)

const (
	// lookEvery is how often the settings, the drives and the ports that were taken are looked at again.
	lookEvery = 2 * time.Second
	// reportGap gathers the changes of a busy copy into one report.
	reportGap = 100 * time.Millisecond

	maxPairings = 64
	maxTasks    = 32
	maxBoxes    = 1000
)

// session is the agent during one connection. Without one, nothing is synced or mirrored.
type session struct {
	Config
	boxes   *boxHost
	link    *mux.Link
	ctx     context.Context
	work    sync.WaitGroup
	changes chan struct{} // something to report
	urgent  chan struct{} // and someone waits for it

	mu       sync.Mutex
	pairs    map[string]*pair
	settings Settings
	unusable error // why the settings allow nothing
	report   devicelink.Report
	ordered  chan struct{} // closed and replaced when orders have been carried out
}

func serve(ctx context.Context, config Config, boxes *boxHost, link *mux.Link) error {
	s := &session{
		Config: config, boxes: boxes, link: link, pairs: map[string]*pair{},
		changes: make(chan struct{}, 1), urgent: make(chan struct{}, 1), ordered: make(chan struct{}),
	}
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithCancel(ctx)
	defer s.dropPairs()
	defer s.work.Wait()
	defer link.Close()
	defer cancel()
	talk, err := devicelink.Call{Kind: devicelink.Talk}.Open(s.ctx, link)
	if err != nil {
		return err
	}
	s.listBoxes()
	for first := true; ; first = false {
		var orders devicelink.Orders
		if err := talk.Receive(&orders, mux.Large); err != nil {
			return fmt.Errorf("the connection has ended: %w", err)
		}
		s.obey(orders)
		if first {
			s.work.Go(s.acceptTasks)
			s.work.Go(s.lookAround)
			offered := make(chan struct{}, 1)
			s.work.Go(func() { s.keepHosting(func() { poke(offered) }) })
			s.work.Go(func() {
				rest(s.ctx, mux.Patience, offered) // so that a device which is online also takes boxes
				s.sendReports(talk)
			})
		}
	}
}

func (s *session) dropPairs() {
	for _, p := range s.pairs {
		p.close()
	}
}

// isID keeps what a server calls a pairing from being a path.
func isID(id string) bool {
	return len(id) == ident.Length && !slices.ContainsFunc([]byte(id), func(c byte) bool { return (c < 'a' || c > 'z') && (c < '0' || c > '9') })
}

// obey returns once all that is to stop has stopped.
func (s *session) obey(orders devicelink.Orders) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings, s.unusable = s.Home.Settings()
	wanted := map[string]bool{}
	for _, order := range orders.Pairings {
		if !isID(order.ID) || len(wanted) == maxPairings {
			continue
		}
		if wanted[order.ID] = true; s.pairs[order.ID] == nil {
			s.pairs[order.ID] = newPair(s, order.ID)
		}
		s.pairs[order.ID].converge(order)
	}
	for id, p := range s.pairs {
		if !wanted[id] {
			p.close()
			delete(s.pairs, id)
		}
	}
	kept, _ := os.ReadDir(s.Home.path(pairingsDir))
	for _, entry := range kept {
		if !wanted[entry.Name()] {
			_ = os.RemoveAll(s.Home.path(pairingsDir, entry.Name())) // the next orders try again
		}
	}
	close(s.ordered)
	s.report.Changed, s.ordered = orders.Changed, make(chan struct{})
	poke(s.changes)
	poke(s.urgent)
}

func (s *session) awaitOrders(ctx context.Context, changed uint64) error {
	for {
		s.mu.Lock()
		done, ordered := s.report.Changed >= changed, s.ordered
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-ordered:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *session) lookAround() {
	for rest(s.ctx, lookEvery, nil) {
		s.listBoxes()
		s.look()
		poke(s.changes)
	}
}

// look converges on the orders again, since the settings and the machine may have changed.
func (s *session) look() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings, s.unusable = s.Home.Settings()
	for _, p := range s.pairs {
		p.converge(p.order)
	}
}

func (s *session) listBoxes() {
	boxes, problem := s.localBoxes()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Boxes, s.report.BoxesProblem = boxes, problem
}

func (s *session) localBoxes() (listed []protocol.DeviceBox, problem string) {
	if settings, err := s.Home.Settings(); err != nil {
		return nil, wordsOf(err)
	} else if !settings.ListBoxes {
		return nil, "its owner has not allowed that; `berth device set --list-boxes` does"
	}
	ctx, cancel := context.WithTimeout(s.ctx, lookEvery)
	defer cancel()
	c, err := client.New(client.Options{Home: string(s.Home.Dir)})
	var boxes []protocol.Box
	if err == nil {
		defer c.Close()
		boxes, err = c.Boxes(ctx, protocol.BoxListRequest{})
	}
	if err != nil {
		return nil, wordsOf(err)
	}
	for _, box := range boxes[:min(len(boxes), maxBoxes)] {
		listed = append(listed, protocol.DeviceBox{ID: box.ID, Name: box.Name, State: box.State})
	}
	if len(boxes) > maxBoxes {
		problem = fmt.Sprintf("these are the first %d of %d", maxBoxes, len(boxes))
	}
	return listed, problem
}

func (s *session) nextReport() devicelink.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Serial++
	report := s.report
	report.Switches, report.Pairings = s.settings.DeviceSwitches, map[string]devicelink.State{}
	for id, p := range s.pairs {
		report.Pairings[id] = p.state()
	}
	return report
}

func (s *session) sendReports(talk *mux.Stream) {
	defer talk.Close()
	for more := true; more; more = rest(s.ctx, reportGap, s.urgent) {
		select {
		case <-s.changes:
		case <-s.ctx.Done():
			return
		}
		if talk.Send(s.nextReport()) != nil {
			return
		}
	}
}
