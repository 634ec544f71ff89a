package berth

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/logstore"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/rules/all"
	noderules "github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/projections"
	"github.com/berthworks/berth/workers"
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
	// Logger hears of faults. The default discards.
	Logger *slog.Logger
	// Progress hears how many of the log's commits have been read, while the projections catch up or are rebuilt.
	Progress func(done, total uint64)

	now      func() time.Time
	patience time.Duration // with providers
}

// Server is a running node.
type Server struct {
	config  Config
	home    home.Dir
	node    nodeSettings
	url     string
	natsURL atomic.Pointer[string] // a client may ask while the door is opening
	started time.Time

	reserve *reserve.Reserve
	log     *logstore.Store
	service *service.Service
	steps   *service.Steps
	// replaying admits one replay at a time to the scratch folder.
	replaying chan struct{}

	hasSocket atomic.Bool
	embedded  embeddedDoor

	// closers undo the start, last first.
	closers   []func() error
	close     func() error
	stopAsked chan struct{}
	askStop   func()
}

// Start takes the home, recovers from its log, adopts its boxes and opens the doors. The context bounds only the start.
func Start(ctx context.Context, config Config) (*Server, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.now == nil {
		config.now = time.Now
	}
	config.patience = cmp.Or(config.patience, workers.DefaultPatience)
	dir, err := home.Find(config.Home)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, home: dir, started: config.now().UTC().Truncate(time.Millisecond), replaying: make(chan struct{}, 1), stopAsked: make(chan struct{})}
	s.askStop = sync.OnceFunc(func() { close(s.stopAsked) })
	s.close = sync.OnceValue(func() (err error) {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
		return err
	})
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

func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *Server) start(ctx context.Context) error {
	httpAt, natsAt, err := s.config.addresses()
	if err != nil {
		return err
	}
	unlock, err := s.home.Lock()
	if err != nil {
		return err
	}
	s.onClose(func() error {
		unlock()
		return nil
	})
	s.home.Retract() // what a crashed server left
	s.reserve = reserve.Open(s.home.Path(home.Reserve), s.config.Logger)
	if _, err := finishRepair(s.home); err != nil {
		return err
	}
	if s.node, err = loadNodeSettings(s.home); err != nil {
		return err
	}
	// Before anything is stored, so that a port which is taken costs no epoch.
	listener, err := s.listen(httpAt)
	if err != nil {
		return err
	}
	if err := checkNATSPort(natsAt); err != nil {
		return err
	}
	if err := s.startService(ctx); err != nil {
		return err
	}
	token, err := adminToken(s.home)
	if err != nil {
		return err
	}
	s.service.OpenSessions(token)
	s.onClose(s.service.CloseSessions)
	if err := s.startAudit(ctx); err != nil {
		return err
	}
	s.offerBackups()
	// Before any door opens, so that nothing is read or sealed with a key which the log has given up.
	if err := s.service.EraseExpired(ctx); err != nil {
		s.config.Logger.Warn("an erasure could not be finished", "error", err)
	}
	s.startHousekeeping(ctx)
	s.steps.Service = s.service
	close(s.steps.Ready)
	s.openEmbeddedDoor()
	return s.openDoors(listener, natsAt)
}

func (s *Server) startService(ctx context.Context) (err error) {
	logger := s.config.Logger
	s.log, err = logstore.Open(ctx, logstore.Config{
		Dir: s.home.Path(home.Log), Anchored: engine.LastAnchored(s.home.Path(home.Anchor)), OnDiskFull: s.reserve.ReleaseForLog, Logger: logger,
	})
	if err != nil {
		return err
	}
	s.onClose(s.log.Close)
	store, err := s.openProjections(home.Projections)
	if err != nil {
		return err
	}
	s.onClose(store.Close)
	sealer, err := vault.Open(s.home.Path(home.Keys), s.home.Path(home.Blobs), s.config.now)
	if err != nil {
		return err
	}
	aliases, aliasErr := s.config.Egress.aliases()
	_, sources, poolErr := s.config.Egress.pool()
	if err := cmp.Or(aliasErr, poolErr); err != nil {
		return err
	}
	local, err := workers.Local(s.home.Path(home.Local), string(s.home), logger)
	if err != nil {
		return err
	}
	host := workers.NewHost(workers.HostConfig{
		Providers: append([]provider.Provider{local}, s.config.Providers...), Capacity: s.config.Capacity, Aliases: aliases, Sources: sources, Logger: logger,
	})
	s.onClose(host.Close)
	boxes := workers.NewBoxes(workers.BoxesConfig{
		Node: s.node.Name, Host: host, Vault: sealer, Uploads: s.home.Path(home.Uploads),
		Patience: s.config.patience, Logger: logger,
	})
	s.onClose(boxes.Close)

	s.steps = &service.Steps{Performer: boxes, Ready: make(chan struct{})}
	pool := workers.NewPool(s.node.Name, s.steps, logger)
	e, err := engine.Open(ctx, engine.Config{
		Log: s.log, Store: store, Transport: pool, Node: s.node.Name,
		Rules:      all.Sets(),
		AnchorPath: s.home.Path(home.Anchor), LowDisk: s.reserve.Check, Progress: s.config.Progress, Now: s.config.now, Logger: logger,
	})
	if err != nil {
		return err
	}
	s.onClose(e.Close)
	s.service = &service.Service{Engine: e, Vault: sealer, Boxes: boxes, Node: s.node.Name, Server: introspection{s}}
	s.service.Merges = service.NewMergeParts(s.home.Path(home.Merging))
	if err := s.home.Remove(home.Merging); err != nil {
		return err
	}
	boxes.UseSecrets(s.service.SecretsOf, s.home.Path(home.AuthorityKey))
	s.service.Egress = service.EgressParts{Engine: e}
	s.onClose(boxes.UseNetwork(s.service.Egress))
	pool.Start(e)
	s.onClose(pool.Close)
	if err := e.Lead(ctx); err != nil {
		return err
	}
	describe := noderules.Describe{Node: s.node.Name, NodeDescribed: events.NodeDescribed{Providers: host.Offers(), Version: Version()}}
	_, err = engine.Do[any](ctx, e, engine.Request{Actor: events.SystemActor, Command: describe})
	return err
}

// Home returns the absolute path of the server's data folder.
func (s *Server) Home() string { return string(s.home) }

// URL returns the address of the HTTP API. Its token is in the file admin.token of the home.
func (s *Server) URL() string { return s.url }

// StopRequested is closed once a client has asked the server to stop, or its socket has been deleted, so that none can.
// Whoever started it should then call Close.
func (s *Server) StopRequested() <-chan struct{} { return s.stopAsked }

// Close stops the server and waits for all its goroutines. Boxes and their commands go on running.
func (s *Server) Close() error { return s.close() }

func (s *Server) openProjections(part string) (*projections.Store, error) {
	return projections.Open(s.home.Path(part), s.config.Logger, s.reserve.Release)
}
