package berth

import (
	"github.com/berthworks/berth/internal/api/natsapi"
	"github.com/berthworks/berth/internal/home"
)

func (t *term) openNATS() (err error) {
	t.nats, err = onKeptPort(t.natsAt, t.kept().NATSPort, func(port int) (*natsapi.Door, error) {
		return natsapi.Open(natsapi.Config{
			Service: t.service, Dir: t.home.Path(home.NATS), Host: t.natsAt.bound(), Port: port, TLS: t.config.TLS,
			LowDisk: t.reserve.Check, Logger: t.config.Logger,
		})
	})
	if err != nil {
		return err
	}
	t.onClose(t.nats.Close)
	t.announceNATS(t.nats.ListeningPort())
	return nil
}

func (s *Server) announceNATS(port int) {
	scheme := "nats"
	if s.config.TLS != nil {
		scheme = "tls"
	}
	s.natsURL.Store(new(s.natsAt.url(scheme, port)))
	if s.natsAt.port != 0 {
		return
	}
	if err := s.keep(func(node *nodeSettings) { node.NATSPort = port }); err != nil {
		s.config.Logger.Warn("the NATS port could not be kept for the next start", "error", err)
	}
}

// NATSURL returns the address of the NATS door, which takes the same tokens as the HTTP API.
func (s *Server) NATSURL() string {
	if url := s.natsURL.Load(); url != nil {
		return *url
	}
	return ""
}
