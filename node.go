package berth

import (
	"errors"
	"io/fs"

	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
)

// firstNode names the node that starts an installation. The name is fixed, and not the host's, because boxes belong to it
// for as long as they live, whatever the machine comes to be called.
const firstNode = "main"

// nodeSettings is what a node keeps about itself outside the log.
type nodeSettings struct {
	Name string `json:"name"`
	// The ports that were picked for port 0.
	Port      int `json:"port,omitempty"`
	NATSPort  int `json:"natsPort,omitempty"`
	FleetPort int `json:"fleetPort,omitempty"`
	RoutePort int `json:"routePort,omitempty"`
	// FleetHost is where a server last listened for its fleet, which depends on finding it there again.
	FleetHost string `json:"fleetHost,omitempty"`
	// ExternalLog says that the log is on a cluster of the operator's.
	ExternalLog bool `json:"externalLog,omitempty"`
}

func (s *Server) kept() nodeSettings {
	s.settings.Lock()
	defer s.settings.Unlock()
	return s.node
}

func (s *Server) keep(change func(*nodeSettings)) error {
	s.settings.Lock()
	defer s.settings.Unlock()
	before := s.node
	if change(&s.node); s.node == before {
		return nil
	}
	return s.home.WriteJSON(home.Node, s.node)
}

func loadNodeSettings(dir home.Dir) (nodeSettings, error) {
	settings := nodeSettings{Name: firstNode}
	if err := dir.ReadJSON(home.Node, &settings); !errors.Is(err, fs.ErrNotExist) {
		return settings, err
	}
	return settings, nil
}

// adminToken returns the home's token, and makes one if there is none.
func adminToken(dir home.Dir) (string, error) {
	token, err := dir.Token()
	if token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token = service.NewToken()
	return token, hostfs.WriteFile(dir.Path(home.AdminToken), []byte(token+"\n"), 0o600)
}
