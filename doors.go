package berth

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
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

// parseListen accepts only loopback, since the token would cross any other network in the clear.
func parseListen(listen string) (netip.AddrPort, error) {
	const remedy = "give a loopback address such as 127.0.0.1:8080, and reach it from elsewhere through an SSH tunnel"
	host, portText, splitErr := net.SplitHostPort(cmp.Or(listen, "127.0.0.1:0"))
	if host == "localhost" {
		host = "127.0.0.1"
	}
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return netip.AddrPort{}, protocol.Errorf(protocol.CodeListenFailed, remedy, "%.100q is not an address with a port", listen)
	}
	address, err := netip.ParseAddr(host)
	if err != nil || !address.IsLoopback() {
		return netip.AddrPort{}, protocol.Errorf(protocol.CodeListenFailed, remedy, "%.100q is not on loopback, and this server has no TLS", listen)
	}
	return netip.AddrPortFrom(address, uint16(port)), nil
}

func (s *Server) listen(address netip.AddrPort) (*net.TCPListener, error) {
	picks := address.Port() == 0
	if picks {
		address = netip.AddrPortFrom(address.Addr(), uint16(s.node.Port))
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil && picks {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: address.Addr().AsSlice()})
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeListenFailed, "choose another port, or port 0 for a free one", "%v", err)
	}
	s.onClose(func() error {
		_ = listener.Close() // once the doors have opened, they have closed it
		return nil
	})
	s.url = "http://" + listener.Addr().String()
	if port := listener.Addr().(*net.TCPAddr).Port; picks && port != s.node.Port {
		s.node.Port = port
		return listener, s.home.WriteJSON(home.Node, s.node)
	}
	return listener, nil
}

func (s *Server) openDoors(loopback net.Listener) error {
	s.onClose(func() error {
		s.hasSocket.Store(false)
		s.home.Retract()
		return nil
	})
	s.serve(loopback, httpapi.Network)
	if err := s.home.Announce(home.Server{PID: os.Getpid(), URL: s.url}); err != nil {
		return err
	}
	socket, err := unixsock.Listen(s.home.Path(home.Socket))
	if errors.Is(err, unixsock.ErrTooLong) {
		return nil // clients see the same, and use loopback and the token
	} else if err != nil {
		return err
	}
	// The socket's folder is private already. This holds if someone opens that up.
	if err := os.Chmod(s.home.Path(home.Socket), 0o600); err != nil {
		return errors.Join(err, socket.Close())
	}
	s.serve(socket, httpapi.PrivateSocket)
	s.hasSocket.Store(true)
	return nil
}

func (s *Server) serve(listener net.Listener, kind httpapi.Listener) {
	ctx, interrupt := context.WithCancel(context.Background())
	handler := httpapi.New(s.service, kind, s.config.Logger)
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
