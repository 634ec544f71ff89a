// Package logstore keeps the log in NATS, and looks after its files: on one embedded server (Store), on a cluster of them
// (Replica), or on a cluster that somebody else runs (External). Copy moves a log from one to another.
//
// JetStream cuts a block file off at the first record that fails its checksum, and with it all the intact ones behind.
// So the files are checked before it may touch them, and a damaged Store is only ever read. A Replica is healed.
package logstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/reserve"
)

const (
	// account holds the log. No client ever enters it, and its name is part of the store's paths.
	account = "BERTH"
	// cleanCheckBlocks is how many of the newest block files are checked when JetStream trusts its index and scans nothing.
	cleanCheckBlocks = 16
	startTimeout     = time.Minute
)

// Config says where a Store is and whom it tells of trouble.
type Config struct {
	Dir string
	// Anchored is the latest commit known to have been acknowledged. Damage after it may be a write that was cut off.
	Anchored   uint64
	OnDiskFull func()
	Logger     *slog.Logger
	// Unsynced is for a store that counts for nothing until its owner has closed it and flushed its files.
	Unsynced bool
}

// Store is an engine.Log on an embedded server that syncs every write.
type Store struct {
	config Config

	// mu lets a restart wait for the calls that are under way.
	mu     sync.RWMutex
	server *server.Server
	conn   *nats.Conn
	heard  *natsLogger
	log    *soleStream // nil while the server is down
}

// Open checks the store's files and starts the server. It creates the store if there is none.
func Open(ctx context.Context, config Config) (*Store, error) {
	if isReplica(config.Dir) {
		return nil, protocol.Errorf(protocol.CodeHomeUnusable, "start this home as the server of a fleet that it is",
			"%s holds one replica of a fleet's log, which cannot be used alone", config.Dir)
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := prepareFiles(config); err != nil {
		return nil, err
	}
	s := &Store{config: config}
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// prepareFiles checks all the files that JetStream is going to scan, and makes them few if it can.
func prepareFiles(config Config) error {
	if current, isSaved := currentIndex(config.Dir); current != nil {
		err := check(config.Dir, cleanCheckBlocks, config.Anchored)
		if err != nil || isSaved || saveIndex(config.Dir, current) == nil {
			return err
		}
	}
	return check(config.Dir, math.MaxInt, config.Anchored)
}

// Check reads all the store's files, and names the first damage at or before commit through.
func (s *Store) Check(through uint64) error { return check(s.config.Dir, math.MaxInt, through) }

func (s *Store) start(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			s.stop()
		}
	}()
	s.heard = newNATSLogger(s.config.Logger)
	if s.server, s.conn, err = startServer(s.config, s.heard); err != nil {
		return err
	}
	// A new stream must never take the place of one that JetStream failed to load.
	s.log, err = openSoleStream(ctx, s.conn, !holdsRecords(s.config.Dir))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return engine.Damaged(1, "JetStream cannot load the stream from "+streamDir(s.config.Dir))
	}
	return err
}

// startServer starts a server with no listener, and connects to it in process.
func startServer(config Config, log *natsLogger) (*server.Server, *nats.Conn, error) {
	// The only key to the log's account lives and dies with this process.
	user, err := nkeys.CreateUser()
	if err != nil {
		return nil, nil, err
	}
	public, err := user.PublicKey()
	if err != nil {
		return nil, nil, err
	}
	logAccount := server.NewAccount(account)
	ns, err := server.NewServer(&server.Options{
		ServerName: "berth", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: config.Dir, SyncAlways: !config.Unsynced, DisableJetStreamBanner: true,
		// The default is a share of the space that is free at the start. The disk reserve deals with a full disk instead.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 1 << 20,
		Accounts: []*server.Account{logAccount},
		Nkeys:    []*server.NkeyUser{{Nkey: public, Account: logAccount}},
	})
	if err != nil {
		return nil, nil, err
	}
	ns.SetLogger(log, false, false)
	ns.Start()
	conn, err := connect(ns, nats.Nkey(public, user.Sign), log)
	if err != nil {
		ns.Shutdown()
		ns.WaitForShutdown()
		return nil, nil, err
	}
	return ns, conn, nil
}

func connect(ns *server.Server, credential nats.Option, log *natsLogger) (*nats.Conn, error) {
	if fatal := log.fatal.Load(); fatal != nil {
		return nil, fmt.Errorf("NATS did not start: %s", *fatal)
	}
	if !ns.ReadyForConnections(startTimeout) {
		return nil, fmt.Errorf("NATS did not start within %v", startTimeout)
	}
	logAccount, err := ns.LookupAccount(account)
	if err != nil {
		return nil, err
	}
	if err := logAccount.EnableJetStream(nil, nil); err != nil {
		return nil, err
	}
	return nats.Connect("", nats.InProcessServer(ns), credential, nats.Name("berth engine"))
}

func (s *Store) stop() {
	if s.conn != nil {
		s.conn.Close()
	}
	if s.server != nil {
		s.server.Shutdown()
		s.server.WaitForShutdown()
	}
	s.server, s.conn, s.log = nil, nil, nil
}

// Close stops the server.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	return nil
}

// Append implements engine.Log. If the disk is full it calls OnDiskFull and tries once more.
func (s *Store) Append(ctx context.Context, number uint64, commit []byte) error {
	err := s.append(ctx, number, commit)
	if reserve.IsNoSpace(err) {
		s.config.OnDiskFull()
		err = s.append(ctx, number, commit)
	}
	if reserve.IsNoSpace(err) {
		return fmt.Errorf("%w: %w", engine.ErrNoSpace, err)
	}
	return err
}

// append stops a server whose write has failed, so that the next call starts a new one.
func (s *Store) append(ctx context.Context, number uint64, commit []byte) error {
	broken, err := use(ctx, s, func(log *soleStream) (bool, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.heard.broken, cancel)()
		err := log.Append(ctx, number, commit)
		if cause := context.Cause(s.heard.broken); cause != nil {
			return true, cause
		}
		return false, err
	})
	if broken {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stop()
	}
	return err
}

// Last implements engine.Log.
func (s *Store) Last(ctx context.Context) (uint64, error) {
	return use(ctx, s, func(log *soleStream) (uint64, error) { return log.Last(ctx) })
}

// Read implements engine.Log.
func (s *Store) Read(ctx context.Context, from uint64, limit int) ([]engine.Record, error) {
	return use(ctx, s, func(log *soleStream) ([]engine.Record, error) { return log.Read(ctx, from, limit) })
}

// use calls the log, and first starts the server if it is down.
func use[T any](ctx context.Context, s *Store, call func(*soleStream) (T, error)) (result T, err error) {
	for {
		s.mu.RLock()
		if s.log != nil {
			defer s.mu.RUnlock()
			return call(s.log)
		}
		s.mu.RUnlock()
		s.mu.Lock()
		if s.log == nil {
			err = s.start(ctx)
		}
		s.mu.Unlock()
		if err != nil {
			return result, err
		}
	}
}
