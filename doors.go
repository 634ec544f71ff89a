package berth

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/unixsock"
)

const acceptPause = 50 * time.Millisecond

func (s *Server) listen(at address) (net.Listener, error) {
	listener, err := onKeptPort(at, s.kept().Port, at.listen)
	if err != nil {
		return nil, err
	}
	bare := listener
	s.onClose(func() error {
		_ = bare.Close() // once the doors have opened, they have closed it
		return nil
	})
	scheme, port := "http", listener.Addr().(*net.TCPAddr).Port
	if s.config.TLS != nil {
		secure := s.config.TLS.Clone()
		// Streams need a connection of their own, to be taken over or cut.
		secure.NextProtos = slices.DeleteFunc(slices.Clone(secure.NextProtos), func(name string) bool { return name == "h2" })
		scheme, listener = "https", tls.NewListener(listener, secure)
	}
	if s.url, s.port = at.url(scheme, port), port; at.port == 0 {
		return listener, s.keep(func(node *nodeSettings) { node.Port = port })
	}
	return listener, nil
}

// openDoors starts to take connections, for as long as the node runs. A worker has only its socket.
func (s *Server) openDoors(network net.Listener) error {
	alone := httpapi.Alone{Status: s.status, Check: s.checkAlone, Stop: s.askStop, Trouble: s.trouble}
	s.idle = s.serveInlets(s.config.Logger, alone.Handler(httpapi.Network), alone.Handler(httpapi.PrivateSocket))
	if network != nil {
		s.accept(network, httpapi.Network)
	}
	if !unixsock.Fits(s.home.Path(home.Socket)) && network != nil {
		return s.standInForSocket(network)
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
	s.accept(socket, httpapi.PrivateSocket)
	s.work.Go(s.watchSocket)
	return nil
}

// standInForSocket serves a home whose path is too long for one. Its clients use loopback and the token, and know neither
// a certificate's name nor who signed it.
func (s *Server) standInForSocket(plain net.Listener) (err error) {
	if s.config.TLS != nil {
		if plain, err = (address{host: loopback}).listen(0); err != nil {
			return err
		}
		s.accept(plain, httpapi.Network)
	}
	return s.home.Announce(home.Server{PID: os.Getpid(), URL: "http://" + plain.Addr().String()})
}

// watchSocket makes way for a new server when this one's socket has been deleted, by itself or with the whole home.
func (s *Server) watchSocket() {
	for timespan.Pause(s.ctx, time.Second) {
		if _, err := os.Lstat(s.home.Path(home.Socket)); errors.Is(err, fs.ErrNotExist) {
			s.config.Logger.Warn("the server can no longer be reached, and asks to be stopped", "error", err)
			s.askStop()
			return
		}
	}
}

// accept gives each connection to this node's term, or else to the leader's.
func (s *Server) accept(listener net.Listener, kind httpapi.Listener) {
	s.onClose(acceptAll(listener, func(conn net.Conn) {
		if t := s.term.Load(); t != nil && t.inlets[kind].offer(conn) || s.forwardHTTP(conn, kind) || s.idle[kind].offer(conn) {
			return
		}
		_ = conn.Close()
	}))
}

// acceptAll calls take, which must not wait for the peer, until the function that it returns has closed the listener.
func acceptAll(listener net.Listener, take func(net.Conn)) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				take(conn)
			} else {
				timespan.Pause(ctx, acceptPause) // as when the process is out of descriptors
			}
		}
	})
	return func() error {
		cancel()
		defer accepting.Wait()
		return listener.Close()
	}
}
