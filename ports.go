package berth

import (
	"context"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/portproxy"
)

// PortConfig says how exposed ports are reached.
type PortConfig struct {
	// Domain has each port below it, as PORT-ID.Domain. The default is localhost. For a server behind a proxy, it can be
	// NAME:PORT or https://NAME[:PORT], as visitors are to see it.
	Domain string
	// Timeout cuts a request or a WebSocket on which nothing has been sent either way for that long. The default is 10 minutes.
	Timeout time.Duration
}

func (c Config) checkPorts(api address) error {
	domain, err := portproxy.ParseDomain(c.Ports.Domain, c.TLS != nil)
	switch {
	case err != nil:
	case domain.Claims(api.host):
		err = protocol.Errorf(protocol.CodeListenFailed, "give the API or the ports another name", "%s has the form of an exposed port's name", api.host)
	case c.Ports.Timeout < 0:
		err = protocol.Errorf(protocol.CodeListenFailed, "leave it zero for the default", "Config.Ports.Timeout is negative")
	}
	return err
}

// openPorts returns their door. It comes before any other, which may ask for a URL.
func (t *term) openPorts() (*portproxy.Door, error) {
	domain, err := portproxy.ParseDomain(t.config.Ports.Domain, t.config.TLS != nil)
	if err != nil {
		return nil, err
	}
	t.service.Ports.URL = func(ctx context.Context, box string, port int) string {
		return domain.URL(box, port, t.entryPort(ctx))
	}
	door := portproxy.New(portproxy.Config{Service: t.service, Domain: domain, Timeout: t.config.Ports.Timeout, Logger: t.config.Logger})
	t.onClose(door.Close)
	return door, nil
}
