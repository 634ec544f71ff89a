package berth

import (
	"bytes"
	"context"
	"os"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/logstore"
)

// NATSConfig names a NATS cluster with JetStream that is to hold the log. The doors stay on berth's own servers.
type NATSConfig struct {
	// URL lists its servers, with commas between them.
	URL string
	// Credentials and CAFile are the paths of a .creds file, and of the certificates to trust for a tls:// URL.
	Credentials, CAFile string
	// Monitors are the URLs of its servers' monitoring, by which berth checks that they sync every write. The default is
	// port 8222 of each.
	Monitors []string
	// AssumeFsync leaves that check out.
	AssumeFsync bool
}

type logStore interface {
	engine.Log
	Check(through uint64) error
	Close() error
}

type sharedStore interface {
	logStore
	Create(ctx context.Context) error
	Arrange(ctx context.Context, servers []string) error
	Replicas(ctx context.Context) (wanted, current int, err error)
}

func (s *Server) has(part string) bool {
	_, err := os.Lstat(s.home.Path(part))
	return err == nil
}

// openStores opens the projections, and the log unless that is a replica, which waits for the roster.
func (s *Server) openStores(ctx context.Context, invitation *fleet.Invitation) (err error) {
	switch external, member := s.config.NATS.URL != "", s.fleet.member.Load(); {
	case external && (s.has(home.Log) || s.has(home.Replica)):
		return protocol.Errorf(protocol.CodeHomeUnusable, "leave --nats out, or set BERTH_HOME to an empty folder", "%s has a log of its own, which is not moved to another cluster", s.home)
	case external:
		err = s.connectLog(ctx, invitation)
	case s.kept().ExternalLog:
		return protocol.Errorf(protocol.CodeHomeUnusable, "start it with `berth serve --nats URL`", "the log of %s is on a NATS cluster", s.home)
	case member == nil && s.has(home.Replica):
		return protocol.Errorf(protocol.CodeHomeUnusable, "put its folder fleet back, or remove the node from its fleet and join with an empty home",
			"%s holds a replica of a fleet's log, and no longer says of which", s.home)
	case invitation == nil && s.hasOnlyLog():
		err = s.openOwnLog(ctx)
	}
	if err != nil {
		return err
	}
	if s.store, err = s.openProjections(home.Projections); err == nil {
		s.onClose(s.store.Close)
	}
	return err
}

func (s *Server) openOwnLog(ctx context.Context) error {
	log, err := logstore.Open(ctx, logstore.Config{
		Dir: s.home.Path(home.Log), Anchored: engine.LastAnchored(s.home.Path(home.Anchor)), OnDiskFull: s.reserve.ReleaseForLog, Logger: s.config.Logger,
	})
	if err != nil {
		return err
	}
	s.log = log
	s.onClose(s.closeOwnLog)
	return nil
}

func (s *Server) closeOwnLog() error {
	own, isOpen := s.log.(*logstore.Store)
	if s.log = nil; !isOpen {
		return nil
	}
	return own.Close()
}

func (s *Server) connectLog(ctx context.Context, invitation *fleet.Invitation) error {
	c := s.config.NATS
	log, err := logstore.Connect(ctx, logstore.ExternalConfig{
		URL: c.URL, Credentials: c.Credentials, CAFile: c.CAFile, MonitorURLs: c.Monitors, AssumeFsync: c.AssumeFsync, Logger: s.config.Logger,
	})
	if err != nil {
		return err
	}
	s.onClose(log.Close)
	s.log = log
	s.fleet.share(log)
	if s.kept().ExternalLog && invitation == nil {
		return nil // the anchor tells whether it is still the same log
	}
	if invitation == nil {
		if err := log.Create(ctx); err != nil {
			return err
		}
	}
	switch first, err := log.Read(ctx, 1, 1); {
	case invitation != nil && (len(first) == 0 || !bytes.Contains(first[0].Stored, []byte(`"`+invitation.Installation+`"`))):
		return protocol.Errorf(protocol.CodeJoinRefused, "give all of a fleet's servers the same --nats, or none", "that NATS cluster does not have the log of the fleet")
	case err != nil:
		return err
	case invitation == nil && len(first) > 0 && s.fleet.member.Load() == nil:
		return protocol.Errorf(protocol.CodeHomeUnusable, "add --join with an invitation of that installation's, or use another NATS account",
			"that NATS cluster already has the log of an installation, whose keys %s lacks", s.home)
	}
	return s.keep(func(node *nodeSettings) { node.ExternalLog = true })
}
