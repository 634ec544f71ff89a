// Package natsapi offers the table of commands and queries, publishing, and the events themselves to ordinary NATS clients.
// It translates, and holds no rules.
//
// NATS checks no permission on a reply subject, and a message does not name its sender. So the door is a NATS server apart
// from the log's, and each token has an account of its own in it, which berth enters too: the account is the identity.
// All that the door stores is derived from the log.
package natsapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/memcap"
	"github.com/berthworks/berth/internal/natslink"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// maxPayload is above the size of a request, so that one which is too large gets a reply and keeps its connection.
	maxPayload = 2 * protocol.MaxRequestSize
	// maxPending is how much a connection may leave unread before it is cut.
	maxPending          = 32 << 20
	maxTokenConnections = 1024
	maxSubscriptions    = 1024 // of one connection
	loginTimeout        = 5 * time.Second
	sweepInterval       = time.Minute
	// maxConnections and maxAccounts hold with ample memory.
	maxConnections, maxAccounts = 8192, 2048
	// retryWait is the pause after the log or a store has failed.
	retryWait = time.Second
)

// Config sets up a Door.
type Config struct {
	Service *service.Service
	// Dir holds the streams. It is made when the first is read.
	Dir  string
	Host string
	Port int         // 0 for a free one
	TLS  *tls.Config // nil for none
	// LowDisk returns an error while the disk's last space is kept for the log.
	LowDisk func() error
	Logger  *slog.Logger
}

// Door is a NATS server that lets berth's tokens in.
type Door struct {
	Config
	server *server.Server
	ops    map[string]service.Op
	// password lets berth into an account. It lives and dies with the door.
	password string

	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup

	mu           sync.Mutex
	accounts     map[string]*account // by name
	installation string              // set by the first login

	plugins natslink.Desk

	startingJetStream sync.Mutex
}

// Open starts to listen. It fails only if it cannot.
func Open(config Config) (*Door, error) {
	d := &Door{Config: config, ops: map[string]service.Op{}, password: rand.Text(), accounts: map[string]*account{}}
	for _, op := range service.Table() {
		d.ops[op.Name] = op
	}
	var err error
	if d.server, err = server.NewServer(d.options()); err != nil {
		return nil, err
	}
	d.ctx, d.stop = context.WithCancel(context.Background())
	heard := &natsLogger{logger: config.Logger, full: rate.Sometimes{Interval: time.Minute}}
	d.server.SetLogger(heard, false, false)
	if d.server.Start(); d.server.Addr() == nil {
		return nil, errors.Join(heard.refusal(), d.Close())
	}
	d.sweep()
	d.work.Go(func() {
		for timespan.Pause(d.ctx, sweepInterval) {
			d.sweep()
		}
	})
	return d, nil
}

func (d *Door) options() *server.Options {
	return &server.Options{
		ServerName: "berth", Host: d.Host, Port: cmp.Or(d.Port, server.RANDOM_PORT), NoSigs: true, DisableJetStreamBanner: true,
		CustomClientAuthentication: login{d}, AuthTimeout: loginTimeout.Seconds(), TLSConfig: d.TLS, TLSTimeout: loginTimeout.Seconds(),
		MaxPayload: maxPayload, MaxPending: maxPending, MaxConn: memcap.Scale(maxConnections), MaxSubs: maxSubscriptions,
	}
}

// ListeningPort returns the port, also one that was picked.
func (d *Door) ListeningPort() int { return d.server.Addr().(*net.TCPAddr).Port }

// Close answers the requests that are under way, cuts every connection, and waits for all its goroutines.
func (d *Door) Close() error {
	d.mu.Lock()
	d.stop() // under the lock, so that no login adds to the work after this
	d.mu.Unlock()
	d.work.Wait()
	d.server.Shutdown()
	d.server.WaitForShutdown()
	return nil
}
