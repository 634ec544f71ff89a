// Package gateway is all that a box can reach of the network: it answers the box's look-ups, judges its connections by
// the rules, and carries those that are allowed.
//
//	g, err := gateway.Open(gateway.Config{Box: id, Network: network, Ledger: ledger, Dialer: dialer, Shared: shared})
//	defer g.Close()
//
// A look-up of an allowed name gets a made-up address, and nothing is resolved until the box connects to that. So the
// name is what is judged, and a box never chooses an address. All that a box sends is bounded here.
package gateway

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// perSecond is how many look-ups, and how many connections, one box is served in a second. More wait.
	perSecond = 2000
	// pause is the wait after a failed read, which may be for want of descriptors.
	pause = 50 * time.Millisecond
	// callLimit bounds a call to the box or the ledger.
	callLimit = 10 * time.Second
)

// Ledger has the rules, and keeps the decisions.
type Ledger interface {
	// Policy returns a box's rules as they stand.
	Policy(ctx context.Context, box string) (egress.Policy, error)
	// Follow calls changed now and whenever they may have changed, until ctx ends.
	Follow(ctx context.Context, box string, changed func(egress.Policy)) error
	// Record stores up to egress.MaxRecord decisions.
	Record(ctx context.Context, box string, decisions []events.EgressDecision) error
}

// Carrier takes a connection that has passed the checks, and returns when that has ended. What dial gives has passed them
// too. Each request that it has under way takes room, which is refused past the box's limit of connections.
type Carrier = func(ctx context.Context, fromBox net.Conn, dial func(context.Context) (net.Conn, error), room func() (free func(), ok bool))

// Config wires a Gateway. All of it is required.
type Config struct {
	Box     string
	Network provider.Network
	Ledger  Ledger
	Dialer  Dialer
	Shared  *Shared
	// Intercept returns nil for a connection that is only to be relayed.
	Intercept func(ctx context.Context, host string, port uint16) Carrier
	Logger    *slog.Logger
}

// Gateway serves one run of one box.
type Gateway struct {
	config Config
	ctx    context.Context
	stop   context.CancelFunc
	work   sync.WaitGroup

	names nameTable
	tally *tally
	open  connections

	listening sync.Mutex
	listens   bool
	warned    sync.Once // that it cannot listen
	// collecting makes Record wait for strays that have been read and not yet counted.
	collecting sync.Mutex
}

// Open starts to serve a box, and owns its Network from then on, even if it fails.
func Open(config Config) (*Gateway, error) {
	known, err := config.Network.Names()
	if err != nil {
		_ = config.Network.Close()
		return nil, err
	}
	g := &Gateway{config: config, tally: newTally(config.Box, config.Ledger), open: connections{shared: config.Shared}}
	g.ctx, g.stop = context.WithCancel(context.Background())
	for _, name := range known {
		_, _ = g.names.addressOf(name, func(string) error { return nil }) // it had room for them before
	}
	if len(known) > 0 {
		g.listenOrWarn() // for connections to the addresses that the box has cached
	}
	g.work.Go(g.answerQueries)
	g.work.Go(g.watchStrays)
	g.work.Go(func() { g.tally.recordNowAndThen(g.ctx, config.Logger) })
	return g, nil
}

// Listen has the box's connections accepted. That happens by itself when it first looks up an allowed name, so this is
// for finding out early that the machine cannot do it.
func (g *Gateway) Listen(ctx context.Context) error {
	g.listening.Lock()
	defer g.listening.Unlock()
	if g.listens || g.ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	listener, err := g.config.Network.Listen(ctx)
	if err != nil {
		return err
	}
	g.listens = true
	g.work.Go(func() { g.accept(listener) })
	g.work.Go(func() {
		// It fails only when the ledger does, and connections that nobody watches must not stay open.
		for g.ctx.Err() == nil {
			_ = g.config.Ledger.Follow(g.ctx, g.config.Box, g.cutDenied)
			g.open.cut(func(string, uint16) bool { return true })
			g.rest()
		}
		_ = listener.Close()
	})
	return nil
}

func (g *Gateway) listenOrWarn() bool {
	err := g.Listen(g.ctx)
	if err != nil && g.ctx.Err() == nil {
		g.warned.Do(func() {
			g.config.Logger.Warn("a box's connections cannot be accepted", "box", g.config.Box, "error", err)
		})
	}
	return err == nil
}

func (g *Gateway) cutDenied(policy egress.Policy) {
	g.open.cut(func(host string, port uint16) bool {
		verdict := policy.Judge(host, port)
		if !verdict.Allowed {
			g.tally.note(verdict)
		}
		return !verdict.Allowed
	})
}

func (g *Gateway) watchStrays() {
	for pace := rate.NewLimiter(rate.Every(pause), 16); pace.Wait(g.ctx) == nil && g.config.Network.AwaitStrays() == nil; {
		g.collectStrays()
	}
}

func (g *Gateway) collectStrays() {
	g.collecting.Lock()
	defer g.collecting.Unlock()
	for _, dialed := range g.config.Network.Strays() {
		g.tally.note(events.EgressVerdict{Host: dialed.Addr().String(), Port: dialed.Port(), Reason: events.EgressAddressDialed})
	}
}

func (g *Gateway) rest() { timespan.Pause(g.ctx, pause) }

// Record stores the decisions that have been made so far.
func (g *Gateway) Record() error {
	g.collectStrays()
	_, err := g.tally.record()
	return err
}

// Close cuts the box's connections, waits for them, and stores the last decisions.
func (g *Gateway) Close() error {
	g.stop()
	g.collectStrays()
	g.listening.Lock() // so that Listen starts nothing more
	_ = g.config.Network.Close()
	g.listening.Unlock()
	g.work.Wait()
	_, err := g.tally.record()
	return err
}
