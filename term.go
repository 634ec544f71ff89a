package berth

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/api/console"
	"github.com/berthworks/berth/internal/api/e2bapi"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/mcpapi"
	"github.com/berthworks/berth/internal/api/natsapi"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/all"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/workers"
)

// term is one turn of a server as the leader: all that decides, acts and answers. A single node has one for as long as it
// runs. To everything in a term, a change of leader is the same as a restart.
type term struct {
	*Server
	closers
	log logStore
	// shared says that other servers could lead.
	shared bool
	clock  *fleet.Clock // only then
	now    func() time.Time

	service  *service.Service
	steps    *service.Steps
	pool     *workers.Pool
	files    *mirror.Leader
	embedded embeddedDoor
	inlets   inlets
	nats     *natsapi.Door
	// opened is closed once all of those are set.
	opened chan struct{}

	// leader is set, and inFleet closed, once the node is in a fleet.
	leader   atomic.Pointer[fleet.Leader]
	inFleet  chan struct{}
	founding sync.Mutex
	// growing says that files already need the majority which the fleet is about to have.
	growing atomic.Bool
}

func (s *Server) openTerm(ctx context.Context, log logStore, progress func(done, total uint64)) (*term, error) {
	t := &term{Server: s, log: log, shared: !s.hasOnlyLog(), now: s.config.now, opened: make(chan struct{}), inFleet: make(chan struct{})}
	if t.shared {
		t.clock = fleet.NewClock(s.config.now)
		t.now = t.clock.Now
	}
	err := t.startService(ctx, progress)
	if err == nil {
		err = t.takeOver(ctx)
	}
	if err == nil {
		err = t.openDoors(ctx)
	}
	if err != nil {
		_ = t.close() // the first error is the one to tell
		return nil, err
	}
	return t, nil
}

func (t *term) startService(ctx context.Context, progress func(done, total uint64)) error {
	logger := t.config.Logger
	t.service = &service.Service{Node: t.name, Server: introspection{t}, Merges: service.NewMergeParts(t.home.Path(home.Merging))}
	t.files = mirror.Lead(mirror.LeadConfig{Home: t.home, Logger: logger, Quorum: t.fileQuorum, GivenUp: t.service.GivenUp})
	t.service.Mirror = t.files
	t.onClose(t.files.Close)
	sealer, err := vault.Open(t.home.Path(home.Keys), t.home.Path(home.Blobs), t.now)
	if err != nil {
		return err
	}
	sealer.UseMirror(t.files)
	boxes := workers.NewBoxes(workers.BoxesConfig{
		Node: t.name, Host: t.host, Vault: sealer, Uploads: t.home.Path(home.Uploads), Patience: t.config.patience, Logger: logger,
		Registries: t.config.Egress.registries(),
	})
	boxes.UseMirror(t.files)
	t.onClose(boxes.Close)

	t.steps = &service.Steps{Performer: boxes, Service: t.service, Ready: t.opened}
	t.pool = workers.NewPool(t.name, t.steps, logger)
	config := t.engineConfig(backedLog{t.log, t})
	config.Transport, config.Progress, config.Now = t.pool, progress, t.now
	e, err := engine.Open(ctx, config)
	if err != nil {
		return err
	}
	t.onClose(e.Close)
	t.onClose(t.resign)
	t.service.Engine, t.service.Vault, t.service.Boxes, t.service.Egress = e, sealer, boxes, service.EgressParts{Engine: e}
	boxes.UseSecrets(t.service.SecretsOf, t.home.Path(home.AuthorityKey))
	boxes.UseProviderKeys(t.service.SecretNamed)
	t.onClose(boxes.UseNetwork(t.service.Egress))
	t.onClose(t.pool.Close)
	return t.home.Remove(home.Merging)
}

func (s *Server) engineConfig(log engine.Log) engine.Config {
	return engine.Config{
		Log: log, Store: s.store, Rules: all.Sets(), Node: s.name,
		AnchorPath: s.home.Path(home.Anchor), LowDisk: s.reserve.Check, Now: s.config.now, Logger: s.config.Logger,
	}
}

func (t *term) takeOver(ctx context.Context) error {
	if err := t.service.Engine.Lead(ctx); err != nil {
		return err
	}
	if t.fleet.member.Load() != nil {
		if err := t.gather(ctx); err != nil {
			return err
		}
	}
	t.pool.Start(t.service.Engine)
	// In a fleet this is said twice, and changes nothing. It still wakes the sequencer, which then finds the pool.
	return t.describeSelf(ctx)
}

func (t *term) command(ctx context.Context, command rules.Command) error {
	_, err := engine.Do[any](ctx, t.service.Engine, engine.Request{Actor: events.SystemActor, Command: command})
	return err
}

func (t *term) openDoors(ctx context.Context) error {
	var token string
	err := t.files.Settle(home.AdminToken, func() (err error) {
		token, err = adminToken(t.home)
		return err
	})
	if err != nil {
		return err
	}
	t.service.OpenSessions(token)
	t.onClose(t.service.CloseSessions)
	if err := t.startAudit(ctx); err != nil {
		return err
	}
	t.service.Backups.AuditKey = t.home.Path(home.AuditKey)
	// Before any door opens, so that nothing is read or sealed with a key which the log has given up.
	if err := t.service.EraseExpired(ctx); err != nil {
		t.config.Logger.Warn("an erasure could not be finished", "error", err)
	}
	t.startHousekeeping(ctx)
	t.openEmbeddedDoor()
	ports, err := t.openPorts()
	if err != nil {
		return err
	}
	if err := t.openNATS(); err != nil {
		return err
	}
	logger := t.config.Logger
	api := e2bapi.Before(httpapi.New(t.service, httpapi.Network, logger), t.service, logger)
	api = console.New(console.Config{Service: t.service, TLS: t.config.TLS != nil}).Before(api)
	tools := mcpapi.New(t.service, Version(), logger)
	t.inlets = t.serveInlets(logger, ports.Before(tools.Before(api, false)), tools.Before(httpapi.New(t.service, httpapi.PrivateSocket, logger), true))
	close(t.opened)
	t.term.Store(t)
	t.onClose(func() error {
		t.term.Store(nil)
		return nil
	})
	t.fleet.settle()
	return nil
}
