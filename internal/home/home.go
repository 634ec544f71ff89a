// Package home knows where things are in the folder that holds a server's data, and who holds it.
package home

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
)

// Dir is the absolute path of a home. Berth leaves the folder's own permissions alone, and makes all in it private.
type Dir string

// The parts of a home.
const (
	Log            = "log"
	Anchor         = "log.head"
	Projections    = "projections"
	Keys           = "keys"
	Blobs          = "blobs"
	Local          = "local"
	Docker         = "docker"
	NodePermission = "node-permission"
	Clouds         = "clouds"
	Uploads        = "uploads"
	Reserve        = "reserve"
	Damaged        = "damaged"
	Scratch        = "scratch"
	Merging        = "merging"
	Audit          = "audit"
	AuditKey       = "audit.key"
	AuthorityKey   = "ca.key"
	Mirror         = "mirror.json"
	NATS           = "nats"
	Node           = "node.json"
	AdminToken     = "admin.token"
	ServerLog      = "server.log"
	Device         = "device"
	Fleet          = "fleet"
	Roster         = Fleet + "/roster.json"
	Replica        = "replica"
	Seeds          = "seeds"
	Windows        = "windows"

	run        = "run"
	serverLock = run + "/server.lock"
	serverInfo = run + "/server.json"
	Socket     = run + "/api.sock"
	startLock  = run + "/start.lock"
	background = run + "/background"
)

// Find returns the home at path, or if that is empty at BERTH_HOME, or else the one in the user's data folder.
func Find(path string) (Dir, error) {
	if path == "" {
		path = os.Getenv("BERTH_HOME")
	}
	if path == "" {
		data, err := dataDir()
		if err != nil {
			return "", protocol.Errorf(protocol.CodeHomeUnusable, "set BERTH_HOME to a folder for berth's data", "there is no data folder for this user: %v", err)
		}
		path = filepath.Join(data, "berth")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", Dir(path).Unusable(err)
	}
	return Dir(absolute), nil
}

func dataDir() (string, error) {
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // the local, not roaming, application data
	case "darwin":
		return os.UserConfigDir()
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return data, nil
	}
	user, err := os.UserHomeDir()
	return filepath.Join(user, ".local", "share"), err
}

// Path returns the path of a part.
func (d Dir) Path(part string) string { return filepath.Join(string(d), filepath.FromSlash(part)) }

// Unusable explains a failure to read or write the home.
func (d Dir) Unusable(err error) error {
	return protocol.Errorf(protocol.CodeHomeUnusable, "set BERTH_HOME to a folder that you own, on a disk with free space", "berth cannot use %s: %v", d, err)
}

// Server says where the home's server listens.
type Server struct {
	PID int    `json:"pid"`
	URL string `json:"url"`
}

// Announce records the running server.
func (d Dir) Announce(server Server) error { return d.WriteJSON(serverInfo, server) }

// Retract undoes Announce, and removes the socket.
func (d Dir) Retract() {
	_ = os.Remove(d.Path(serverInfo))
	_ = os.Remove(d.Path(Socket))
}

// Server returns what the latest server announced. After a crash that is out of date.
func (d Dir) Server() (server Server, err error) {
	err = d.ReadJSON(serverInfo, &server)
	return server, err
}

// InFleet is false only for a node that is known to stand alone, with its own log. An invitation alone changes nothing.
func (d Dir) InFleet() bool {
	var self struct {
		Name   string
		Roster struct {
			External bool
			Nodes    []struct{ Name string }
		}
	}
	if err := d.ReadJSON(Roster, &self); err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	nodes := self.Roster.Nodes
	return self.Roster.External || len(nodes) != 1 || nodes[0].Name != self.Name
}

// Token returns the admin token, also from a file that an editor has given a byte order mark or a line ending.
func (d Dir) Token() (string, error) {
	stored, err := os.ReadFile(d.Path(AdminToken))
	return strings.TrimSpace(strings.TrimPrefix(string(stored), "\ufeff")), err
}

// ReadJSON decodes a part.
func (d Dir) ReadJSON(part string, value any) error {
	stored, err := os.ReadFile(d.Path(part))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(stored, value); err != nil {
		return protocol.Errorf(protocol.CodeHomeUnusable, "delete it, and berth makes a new one", "%s is damaged: %v", d.Path(part), err)
	}
	return nil
}

// WriteJSON replaces a part in one step.
func (d Dir) WriteJSON(part string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return hostfs.WriteFile(d.Path(part), append(encoded, '\n'), 0o600)
}

// Remove deletes a part.
func (d Dir) Remove(part string) error { return hostfs.RemoveAll(string(d), d.Path(part)) }
