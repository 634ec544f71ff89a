package berth

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
)

// Config sets up a Server. The zero value is that of `berth serve`.
type Config struct {
	// Home is the folder for all data. The default is BERTH_HOME, or else "berth" in the user's data folder.
	Home string
	// Listen is the address of the HTTP API, by default on loopback. With port 0, a free port is picked once and kept.
	Listen string
	// NATSListen is the address of the NATS door. The default is the host of Listen, with port 0.
	NATSListen string
	// TLS secures both doors. Without it they listen only on loopback. LoadTLS makes one from files.
	TLS *tls.Config
	// Providers are offered beside "local", or in its place if one has that id. The server closes them.
	Providers []provider.Provider
	// Capacity bounds what each provider's boxes may have in all. Where it is zero, the provider's own bound holds.
	Capacity protocol.Capacity
	// Egress says how boxes reach the network.
	Egress EgressConfig
	// Ports says how visitors reach the ports of boxes.
	Ports PortConfig
	// E2B says where the provider e2b finds its cloud.
	E2B E2BConfig
	// Fleet says how this node belongs to a fleet, if it does.
	Fleet FleetConfig
	// NATS keeps the log on a cluster of the operator's, in place of the home.
	NATS NATSConfig
	// Logger hears of faults. The default discards.
	Logger *slog.Logger
	// Progress hears how many of the log's commits have been read, while the projections catch up or are rebuilt.
	Progress func(done, total uint64)

	now      func() time.Time
	patience time.Duration // with providers
}

// E2BConfig is for another service than E2B's own that has its API.
type E2BConfig struct {
	// APIURL is the control plane's. The default is BERTH_E2B_API_URL, or else E2B's.
	APIURL string
	// SandboxURL is that of all sandboxes' daemons. The default is BERTH_E2B_SANDBOX_URL, or else what the API says.
	SandboxURL string
}

// Server is a running node.
type Server struct {
	closers
	config  Config
	home    home.Dir
	url     string
	port    int
	natsAt  address
	natsURL atomic.Pointer[string] // a client may ask while the door is opening
	started time.Time

	// name is fixed once the node has joined. The rest of its settings change under the lock.
	name     string
	settings sync.Mutex
	node     nodeSettings

	reserve   *reserve.Reserve
	providers []provider.Provider
	host      *workers.Host
	// Only a server has these. The log is its own until a fleet shares one.
	log   logStore
	store *projections.Store

	// ctx ends the work that outlasts terms.
	ctx  context.Context
	work sync.WaitGroup
	// term is set while this node serves as the leader.
	term  atomic.Pointer[term]
	fleet fleetParts
	// idle takes the connections that no leader can.
	idle inlets
	// replaying admits one replay at a time to the scratch folder.
	replaying chan struct{}

	stopAsked chan struct{}
	askStop   func()
}

// closers undo a start, last first.
type closers struct {
	list []func() error
	once sync.Once
	err  error
}

func (c *closers) onClose(closer func() error) { c.list = append(c.list, closer) }

func (c *closers) close() error {
	c.once.Do(func() {
		for _, closer := range slices.Backward(c.list) {
			c.err = errors.Join(c.err, closer())
		}
	})
	return c.err
}

// Start takes the home, recovers from its log, adopts its boxes and opens the doors. The context bounds only the start.
func Start(ctx context.Context, config Config) (*Server, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.now == nil {
		config.now = crashpoint.Now
	}
	config.patience = cmp.Or(config.patience, workers.DefaultPatience)
	dir, err := home.Find(config.Home)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, home: dir, started: config.now().UTC().Truncate(time.Millisecond), replaying: make(chan struct{}, 1), stopAsked: make(chan struct{})}
	s.askStop = sync.OnceFunc(func() { close(s.stopAsked) })
	if err := s.start(ctx); err != nil {
		_ = s.Close() // the first error is the one to tell
		return nil, s.explainStart(ctx, err)
	}
	return s, nil
}

func (s *Server) explainStart(ctx context.Context, err error) error {
	switch {
	case protocol.CodeOf(err) != "" || ctx.Err() != nil:
		return err
	case reserve.IsNoSpace(err):
		return protocol.Errorf(protocol.CodeDiskFull, "free a few MiB on that disk, then start again", "the disk that holds %s is full: %v", s.home, err)
	}
	return s.home.Unusable(err)
}

func (s *Server) start(ctx context.Context) error {
	httpAt, natsAt, err := s.config.addresses()
	if err != nil {
		return err
	}
	s.natsAt = natsAt
	if err := s.takeHome(); err != nil {
		return err
	}
	invitation, err := s.openMembership()
	if err != nil {
		return err
	}
	// Before anything is stored, so that a port which is taken costs no epoch and no invitation.
	var listener net.Listener
	if !s.fleet.isWorker {
		if listener, err = s.listen(httpAt); err != nil {
			return err
		}
		if err := checkPort(natsAt); err != nil {
			return err
		}
		if err := s.openStores(ctx, invitation); err != nil {
			return err
		}
	}
	if err := s.openHost(); err != nil {
		return err
	}
	var stop context.CancelFunc
	s.ctx, stop = context.WithCancel(context.WithoutCancel(ctx))
	s.onClose(s.fleet.close)
	s.onClose(func() error {
		stop()
		s.work.Wait()
		return s.fleet.termErr
	})
	if err := s.enterFleet(ctx, invitation); err != nil {
		return err
	}
	var first *term
	if s.hasOnlyLog() {
		if first, err = s.openTerm(ctx, s.log, s.config.Progress); err != nil {
			return err
		}
	}
	s.work.Go(func() { s.leadOrFollow(first) })
	if err := s.openDoors(listener); err != nil {
		return err
	}
	return s.awaitLeader(ctx)
}

func (s *Server) takeHome() error {
	unlock, err := s.home.Lock()
	if err != nil {
		return err
	}
	s.onClose(func() error {
		s.home.Retract()
		unlock()
		return nil
	})
	s.home.Retract() // what a crashed server left
	s.reserve = reserve.Open(s.home.Path(home.Reserve), s.config.Logger)
	if _, err := finishRepair(s.home); err != nil {
		return err
	}
	s.node, err = loadNodeSettings(s.home)
	s.name = s.node.Name
	return err
}

func (s *Server) openHost() error {
	aliases, aliasErr := s.config.Egress.aliases()
	_, sources, poolErr := s.config.Egress.pool()
	if err := cmp.Or(aliasErr, poolErr, s.config.Egress.checkRegistries()); err != nil {
		return err
	}
	local, err := workers.Local(s.home.Path(home.Local), string(s.home), s.config.Logger)
	if err != nil {
		return err
	}
	nodePermission, err := workers.NodePermission(s.home.Path(home.NodePermission), string(s.home), s.config.Logger)
	if err != nil {
		return err
	}
	docker := workers.Docker(s.home.Path(home.Docker), string(s.home), s.config.Logger)
	s.providers = append([]provider.Provider{local, nodePermission, docker}, s.config.Providers...)
	s.providers = append(workers.WindowsSandbox(s.home.Path(home.Windows), string(s.home)), s.providers...)
	s.host = workers.NewHost(workers.HostConfig{
		Providers: s.providers, Capacity: s.config.Capacity, Aliases: aliases, Sources: sources, Scratch: s.home.Path(home.Seeds), Logger: s.config.Logger,
	})
	s.onClose(s.host.Close)
	e2b := s.config.E2B
	return s.host.AddE2B(s.home.Path(home.Clouds), cmp.Or(e2b.APIURL, os.Getenv("BERTH_E2B_API_URL")), cmp.Or(e2b.SandboxURL, os.Getenv("BERTH_E2B_SANDBOX_URL")))
}

// Home returns the absolute path of the server's data folder.
func (s *Server) Home() string { return string(s.home) }

// URL returns the address of the HTTP API, which a worker lacks. Its token is in the file admin.token of the home.
func (s *Server) URL() string { return s.url }

// StopRequested is closed once a client has asked the server to stop, or its socket has been deleted, so that none can, or
// its fleet has removed it. Whoever started it should then call Close.
func (s *Server) StopRequested() <-chan struct{} { return s.stopAsked }

// Close stops the server and waits for all its goroutines. Boxes and their commands go on running.
func (s *Server) Close() error { return s.close() }

func (s *Server) openProjections(part string) (*projections.Store, error) {
	return projections.Open(s.home.Path(part), s.config.Logger, s.reserve.Release)
}
