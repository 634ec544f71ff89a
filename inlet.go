package berth

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/memcap"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// drainTimeout is how long answers that are on their way get when the server stops.
	drainTimeout = 2 * time.Second
)

// inlet is a listener that is handed its connections. The ports stay the node's while terms come and go.
type inlet struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

// inlets has one for each httpapi.Listener.
type inlets [2]*inlet

func (c *closers) serveInlets(logger *slog.Logger, network, socket http.Handler) (served inlets) {
	// The owner's socket has no such limit, so no crowd on the network can close its connections.
	watchers := [len(served)]func(net.Conn, http.ConnState){httpapi.Network: newWaitingRoom(memcap.Scale(maxWaiting)).track}
	for kind, handler := range [...]http.Handler{httpapi.Network: network, httpapi.PrivateSocket: socket} {
		in := &inlet{conns: make(chan net.Conn), closed: make(chan struct{})}
		in.close, served[kind] = sync.OnceFunc(func() { close(in.closed) }), in
		c.serve(in, handler, watchers[kind], logger)
	}
	return served
}

// offer reports whether the connection was taken.
func (in *inlet) offer(conn net.Conn) bool {
	select {
	case in.conns <- conn:
		return true
	case <-in.closed:
		return false
	}
}

func (in *inlet) Accept() (net.Conn, error) {
	select {
	case conn := <-in.conns:
		return conn, nil
	case <-in.closed:
		return nil, net.ErrClosed
	}
}

func (in *inlet) Close() error {
	in.close()
	return nil
}

func (*inlet) Addr() net.Addr { return &net.TCPAddr{} }

func (c *closers) serve(listener net.Listener, handler http.Handler, watch func(net.Conn, http.ConnState), logger *slog.Logger) {
	ctx, interrupt := context.WithCancel(context.Background())
	// Shutdown does not wait for WebSockets, so every handler holds this, and closing takes it.
	var handling sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handling.RLock()
			defer handling.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnContext:    withEntry,
		ConnState:      watch,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	c.onClose(func() error {
		interrupt()
		drainCtx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if server.Shutdown(drainCtx) != nil {
			_ = server.Close()
		}
		handling.Lock()
		defer handling.Unlock()
		if err := <-served; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
