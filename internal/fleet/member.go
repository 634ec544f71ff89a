// Package fleet lets nodes know each other, agree on a leader and stay linked to it. It knows nothing of boxes or the log.
//
//	member, err := fleet.Open(config) // or Join, or Found
//	go member.Listen(ctx, listener)   // on a server
//	for {
//		if link, err := member.Seek(ctx, candidate); link != nil {
//			link.Serve(ctx, routes) // until that leader is lost
//		} else if err == nil {
//			member.Lead(ctx, term) // until the majority is
//		}
//	}
//
// The election only picks a likely leader. That two never both store a commit is the log's doing.
package fleet

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/hostfs"
)

const rosterFile = "roster.json"

// Config sets up a Member.
type Config struct {
	// Dir holds the node's key and its roster.
	Dir    string
	Now    func() time.Time
	Logger *slog.Logger
}

type membership struct {
	Name   string          `json:"name"`
	Role   events.NodeRole `json:"role"`
	Roster Roster          `json:"roster"`
}

// Member is this node's place in a fleet.
type Member struct {
	config Config
	id     identity

	mu sync.Mutex
	membership
	changed chan struct{} // closed and replaced with the roster
	epoch   uint64        // the latest heard of

	leader    *Leader
	following *Following
	pledge    pledge
	stand     stand
	trouble   trouble
	// trusted is the clock of the latest leader, as it would have gone on.
	trusted reading
}

func newMember(config Config, id identity, m membership) *Member {
	return &Member{config: config, id: id, membership: m, changed: make(chan struct{})}
}

// Open returns nil for a node that is in no fleet.
func Open(config Config) (*Member, error) {
	path := filepath.Join(config.Dir, rosterFile)
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var saved membership
	if json.Unmarshal(stored, &saved) != nil || saved.Name == "" {
		return nil, damaged(path)
	}
	id, err := loadIdentity(config.Dir, false)
	m := newMember(config, id, saved)
	m.pledge = pledge{until: time.Now().Add(serverPatience)} // which the process before this one may have given
	return m, err
}

func (m *Member) save() error {
	encoded, err := json.Marshal(m.membership)
	if err != nil {
		return err
	}
	return hostfs.WriteFile(filepath.Join(m.config.Dir, rosterFile), append(encoded, '\n'), 0o600)
}

// Self returns this node's name, role and key.
func (m *Member) Self() Entry { return Entry{Name: m.Name, Role: m.Role, Key: m.id.key} }

// Current returns the roster, and a channel that is closed when it changes.
func (m *Member) Current() (Roster, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.Roster, m.changed
}

func (m *Member) roster() Roster {
	roster, _ := m.Current()
	return roster
}

// LeadsAlone reports whether this is the founder of a fleet whose log is not replicated yet.
func (m *Member) LeadsAlone() bool {
	roster := m.roster()
	return roster.Stage < Replicated && roster.Founder == m.Name
}

// Advance moves the fleet to a later stage. Only the founder does, and the others learn it from that one.
func (m *Member) Advance(to Stage) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.Roster
	m.Roster.Stage = max(to, before.Stage)
	if err := m.save(); err != nil {
		m.Roster = before
		return err
	}
	m.announce()
	return nil
}

func (m *Member) learn(other Roster) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.Roster
	if m.Roster = before.merged(other); m.Roster.sameAs(before) {
		return
	}
	if err := m.save(); err != nil {
		m.config.Logger.Warn("the list of the fleet's nodes could not be saved", "error", err)
	}
	m.announce()
}

func (m *Member) announce() {
	close(m.changed)
	m.changed = make(chan struct{})
}

// AmongServers returns the TLS config of connections that only the fleet's servers may have.
func (m *Member) AmongServers() *tls.Config {
	return m.id.secure(func(key string) bool {
		peer, _ := m.roster().withKey(key)
		return peer.Role == events.NodeServer
	})
}
