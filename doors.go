package berth

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/unixsock"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// drainTimeout is how long answers that are on their way get when the server stops.
	drainTimeout = 2 * time.Second
)

func (s *Server) listen(at address) (net.Listener, error) {
	listener, err := onKeptPort(at, s.node.Port, at.listen)
	if err != nil {
		return nil, err
	}
	s.onClose(func() error {
		_ = listener.Close() // once the doors have opened, they have closed it
		return nil
	})
	scheme, port := "http", listener.Addr().(*net.TCPAddr).Port
	if s.config.TLS != nil {
		secure := s.config.TLS.Clone()
		// Streams need a connection of their own, to be taken over or cut.
		secure.NextProtos = slices.DeleteFunc(slices.Clone(secure.NextProtos), func(name string) bool { return name == "h2" })
		scheme, listener = "https", tls.NewListener(listener, secure)
	}
	s.url = at.url(scheme, port)
	if at.port == 0 && port != s.node.Port {
		s.node.Port = port
		return listener, s.home.WriteJSON(home.Node, s.node)
	}
	return listener, nil
}

func (s *Server) openDoors(network net.Listener, natsAt address) error {
	s.onClose(func() error {
		s.hasSocket.Store(false)
		s.home.Retract()
		return nil
	})
	ports, err := s.openPorts(network.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return err
	}
	if err := s.openNATS(natsAt); err != nil {
		return err
	}
	handler := ports.Before(httpapi.New(s.service, httpapi.Network, s.config.Logger))
	s.serve(network, handler)
	if !unixsock.Fits(s.home.Path(home.Socket)) {
		return s.standInForSocket(network, handler)
	}
	if err := s.home.Announce(home.Server{PID: os.Getpid(), URL: s.url}); err != nil {
		return err
	}
	socket, err := unixsock.Listen(s.home.Path(home.Socket))
	if err != nil {
		return err
	}
	// The socket's folder is private already. This holds if someone opens that up.
	if err := os.Chmod(s.home.Path(home.Socket), 0o600); err != nil {
		return errors.Join(err, socket.Close())
	}
	s.serve(socket, httpapi.New(s.service, httpapi.PrivateSocket, s.config.Logger))
	s.hasSocket.Store(true)
	return nil
}

// standInForSocket serves a home whose path is too long for one. Its clients use loopback and the token, and know neither
// a certificate's name nor who signed it.
func (s *Server) standInForSocket(plain net.Listener, handler http.Handler) (err error) {
	if s.config.TLS != nil {
		if plain, err = (address{host: loopback}).listen(0); err != nil {
			return err
		}
		s.serve(plain, handler)
	}
	return s.home.Announce(home.Server{PID: os.Getpid(), URL: "http://" + plain.Addr().String()})
}

func (s *Server) serve(listener net.Listener, handler http.Handler) {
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
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	s.onClose(func() error {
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
