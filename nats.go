package berth

import (
	"github.com/berthworks/berth/internal/api/natsapi"
	"github.com/berthworks/berth/internal/home"
)

// checkNATSPort finds a port that is taken early. NATS listens by itself, and only once the service runs.
func checkNATSPort(at address) error {
	if at.port == 0 {
		return nil
	}
	listener, err := onKeptPort(at, 0, at.listen)
	if err != nil {
		return err
	}
	return listener.Close()
}

func (s *Server) openNATS(at address) error {
	door, err := onKeptPort(at, s.node.NATSPort, func(port int) (*natsapi.Door, error) {
		return natsapi.Open(natsapi.Config{
			Service: s.service, Dir: s.home.Path(home.NATS), Host: at.bound(), Port: port, TLS: s.config.TLS,
			LowDisk: s.reserve.Check, Logger: s.config.Logger,
		})
	})
	if err != nil {
		return err
	}
	s.onClose(door.Close)
	scheme, port := "nats", door.ListeningPort()
	if s.config.TLS != nil {
		scheme = "tls"
	}
	s.natsURL.Store(new(at.url(scheme, port)))
	if at.port == 0 && port != s.node.NATSPort {
		s.node.NATSPort = port
		if err := s.home.WriteJSON(home.Node, s.node); err != nil {
			s.config.Logger.Warn("the NATS port could not be kept for the next start", "error", err)
		}
	}
	return nil
}

// NATSURL returns the address of the NATS door, which takes the same tokens as the HTTP API.
func (s *Server) NATSURL() string {
	if url := s.natsURL.Load(); url != nil {
		return *url
	}
	return ""
}
