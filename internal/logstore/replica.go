package logstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// replicaMark names the cluster and the server whose folder it is in.
	replicaMark   = "replica"
	systemAccount = "SYS"
	// A server with DontListen never starts its routes. One whose client listener fails does, so it is given a port that
	// cannot exist.
	noClientPort    = 1 << 16
	noClientAddress = "127.0.0.1:65536"
	// A route is given up after routePings pings without an answer, and dialled again each second.
	routePingInterval = time.Second
	routePings        = 3
)

// ReplicaConfig says where a Replica is and how it finds the others.
type ReplicaConfig struct {
	Dir string
	// Cluster is the same on all servers. Node differs, and stays with Dir for good.
	Cluster, Node string
	// Listen is the host:port for routes, and Advertise is where the others reach it, if that differs.
	Listen, Advertise string
	// Routes are the other servers, as host:port.
	Routes []string
	// TLS is used to dial and to accept, and must check the peer.
	TLS        *tls.Config
	OnDiskFull func()
	Logger     *slog.Logger
}

// Replica is an engine.Log on a cluster of embedded servers that sync every write, of which it runs one.
type Replica struct {
	cluster
	config ReplicaConfig
	gate   *gate
	// The keys to the two accounts live and die with this process.
	logUser, systemUser nkeys.KeyPair
	system              *nats.Conn

	// files lets one check or repair run at a time, and guards crashed: whether the server's last stop was one.
	files     sync.Mutex
	crashed   bool
	damaged   atomic.Bool
	condemned atomic.Pointer[error]
	// left is where this server stood in the Raft group when it last left it, condemned. Only tend uses it.
	left       server.RaftzGroup
	scrubDue   *time.Timer
	suspicion  chan struct{}
	complaints rate.Sometimes

	// mu orders starts, stops and reloads of the server. The connections outlive them.
	mu      sync.Mutex
	routes  []string
	running atomic.Pointer[runningServer]

	stopTending func()
	closing     sync.Once
}

type runningServer struct {
	*server.Server
	heard *natsLogger
	// holdsLog is false for a server that only passes requests on. It neither votes nor touches its files.
	holdsLog bool
	// A server that has read bad bytes keeps them in memory after they are mended, for as long as anybody asks for them.
	misread, mended atomic.Bool
}

// OpenReplica starts this server's part of the cluster. It does not wait for the others.
func OpenReplica(ctx context.Context, config ReplicaConfig) (_ *Replica, err error) {
	config.Advertise = cmp.Or(config.Advertise, config.Listen)
	r := &Replica{config: config, suspicion: make(chan struct{}, 1), complaints: rate.Sometimes{Interval: time.Minute}}
	r.readElsewhere, r.onGap = r.readInTurn, r.suspect
	if r.gate, err = newGate(config.TLS); err != nil {
		return nil, err
	}
	if r.routes, err = r.routeList(config.Routes); err != nil {
		return nil, err
	}
	if r.logUser, err = nkeys.CreateUser(); err != nil {
		return nil, err
	}
	if r.systemUser, err = nkeys.CreateUser(); err != nil {
		return nil, err
	}
	if err := claim(config); err != nil {
		return nil, err
	}
	if err := r.start(ctx, r.checkAtStart()); err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var tending sync.WaitGroup
	r.stopTending = func() { end(); tending.Wait() }
	if err := r.connect(life); err != nil {
		r.halt()
		return nil, err
	}
	r.scrubDue = time.NewTimer(firstScrub)
	tending.Go(func() { r.tend(life) })
	tending.Go(func() { r.scrub(life) })
	return r, nil
}

func isReplica(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, replicaMark))
	return err == nil
}

// claim marks the folder as this server's. A clustered server deletes the streams that its cluster does not know.
func claim(config ReplicaConfig) error {
	for _, name := range []string{config.Cluster, config.Node} {
		if name == "" || strings.ContainsAny(name, " \t\r\n*>") {
			return fmt.Errorf("%q cannot name a cluster or a server", name)
		}
	}
	path, owner := filepath.Join(config.Dir, replicaMark), config.Node+" of "+config.Cluster
	marked, err := os.ReadFile(path)
	switch {
	case err == nil && string(marked) == owner:
		return nil
	case err == nil:
		return protocol.Errorf(protocol.CodeHomeUnusable, "move that folder away, and this server will fetch the log from the others",
			"%s holds the replica of %q, and this is %q", config.Dir, marked, owner)
	case !errors.Is(err, os.ErrNotExist):
		return err
	}
	if _, err := os.Stat(filepath.Join(config.Dir, "jetstream")); !errors.Is(err, os.ErrNotExist) {
		return protocol.Errorf(protocol.CodeHomeUnusable, "give the replica a folder of its own",
			"%s holds the log of a single node, which a cluster would delete", config.Dir)
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return err
	}
	return hostfs.WriteFile(path, []byte(owner), 0o600)
}

func (r *Replica) options(holdsLog bool) (*server.Options, error) {
	host, port, err := splitAddress(r.config.Listen)
	if err != nil {
		return nil, err
	}
	logKey, logErr := r.logUser.PublicKey()
	systemKey, systemErr := r.systemUser.PublicKey()
	// Only the parser can make an account that has JetStream from the start, which recovery needs, and after a reload.
	o := &server.Options{}
	if err := errors.Join(logErr, systemErr, o.ProcessConfigString(fmt.Sprintf(
		"accounts { %s { jetstream: enabled, users: [{nkey: %s}] }, %s { users: [{nkey: %s}] } }\nsystem_account: %[3]s",
		account, logKey, systemAccount, systemKey))); err != nil {
		return nil, err
	}
	o.ServerName, o.Host, o.Port, o.NoSigs = r.config.Node, "127.0.0.1", noClientPort, true
	o.JetStream, o.StoreDir, o.SyncAlways, o.DisableJetStreamBanner = holdsLog, r.config.Dir, true, true
	o.JetStreamMaxStore, o.JetStreamMaxMemory = math.MaxInt64/2, 1<<20
	o.Routes = routeURLs(r.routes)
	o.Cluster = server.ClusterOpts{
		Name: r.config.Cluster, Host: host, Port: port, Advertise: r.config.Advertise,
		TLSConfig: r.gate.config, TLSTimeout: heardWithin.Seconds(),
		PingInterval: routePingInterval, MaxPingsOut: routePings,
		// NATS would give each read to a replica at random. This keeps it on the server where it is made.
		Permissions: &server.RoutePermissions{
			Import: &server.SubjectPermission{Deny: []string{directGet}}, Export: &server.SubjectPermission{Deny: []string{directGet}},
		},
		// One connection for Raft, and one for the log's account, so that a long read delays no heartbeat.
		PoolSize: 1, Compression: server.CompressionOpts{Mode: server.CompressionOff},
	}
	return o, nil
}

// start stops the server, if one runs, and starts another.
func (r *Replica) start(ctx context.Context, holdsLog bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running.Load().stop()
	options, err := r.options(holdsLog)
	if err != nil {
		return err
	}
	next := &runningServer{heard: newNATSLogger(r.config.Logger), holdsLog: holdsLog}
	if next.Server, err = server.NewServer(options); err != nil {
		return err
	}
	next.SetLogger(next.heard, false, false)
	next.Start()
	for next.ClusterAddr() == nil {
		if fatal := next.heard.fatal.Load(); fatal != nil {
			next.stop()
			if strings.Contains(*fatal, "listening on router port") {
				return protocol.Errorf(protocol.CodeListenFailed, "free that port, or choose another address",
					"the log cannot listen on %s: %s", r.config.Listen, *fatal)
			}
			return fmt.Errorf("NATS did not start: %s", *fatal)
		}
		if !timespan.Pause(ctx, time.Millisecond) {
			next.stop()
			return ctx.Err()
		}
	}
	r.running.Store(next)
	return nil
}

func (s *runningServer) stop() {
	if s != nil {
		s.Shutdown()
		s.WaitForShutdown()
	}
}

// group returns this server's view of the stream's Raft group, which is zero if it is no member.
func (s *runningServer) group() server.RaftzGroup {
	if status := s.Raftz(&server.RaftzOptions{AccountFilter: account}); status != nil {
		for _, group := range (*status)[account] {
			return group
		}
	}
	return server.RaftzGroup{}
}

// currentServer leads the connections to whichever server runs.
type currentServer struct{ *Replica }

func (c currentServer) InProcessConn() (net.Conn, error) { return c.running.Load().InProcessConn() }

func (r *Replica) connect(ctx context.Context) (err error) {
	dial := func(user nkeys.KeyPair) (*nats.Conn, error) {
		public, err := user.PublicKey()
		if err != nil {
			return nil, err
		}
		return nats.Connect("", nats.InProcessServer(currentServer{r}), nats.Nkey(public, user.Sign), nats.Name("berth engine"),
			nats.MaxReconnects(-1), nats.ReconnectWait(refusedPause), nats.ReconnectJitter(0, 0), nats.ReconnectBufSize(-1),
			nats.IgnoreAuthErrorAbort(), logErrors(r.config.Logger))
	}
	if r.conn, err = dial(r.logUser); err != nil {
		return err
	}
	if r.system, err = dial(r.systemUser); err != nil {
		return err
	}
	return r.servePeers(ctx)
}

// logErrors keeps the client from writing to standard error.
func logErrors(logger *slog.Logger) nats.Option {
	return nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { logger.Warn(err.Error(), "from", "nats") })
}

// halt stops everything and tells nobody.
func (r *Replica) halt() {
	r.stopTending()
	r.conn.Close()
	r.system.Close()
	// A check that a peer asked for may still be under way.
	r.files.Lock()
	defer r.files.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running.Load().stop()
}

// Close hands over what this server leads, and stops it.
func (r *Replica) Close() error {
	r.closing.Do(func() {
		r.stopTending()
		r.handOver()
		r.halt()
		if last := r.running.Load(); last.holdsLog && last.heard.failedWrite.Load() == nil && !r.damaged.Load() {
			// Without the mark the next start checks more, and that is all.
			_ = os.WriteFile(filepath.Join(r.config.Dir, cleanMark), nil, 0o600)
		}
	})
	return nil
}
