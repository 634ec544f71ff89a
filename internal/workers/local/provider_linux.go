//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/unixsock"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

// The folders in Config.Dir.
const (
	boxesFolder  = "boxes"
	guestsFolder = "guests"
	basesFolder  = "bases"
	savedFolder  = "saved"
	tagsFolder   = "tags"
)

const (
	// defaultMaxProcesses bounds the processes and threads of a box's commands.
	defaultMaxProcesses = 4096
	maxBoxes            = 1024
	// cpusPerCore is more than one because a box's limit is a ceiling, and reserves nothing.
	cpusPerCore = 8
)

var _ interface {
	provider.Sleeper
	provider.Shaper
	provider.Meter
	provider.Keeper
	provider.Networker
	provider.Imager
	provider.ImageLister
	Carrier
	Receiver
} = (*local)(nil)

type local struct {
	id           string
	variant      Variant
	dir          string
	hide         []string
	admitMount   func(path string) error
	log          *slog.Logger
	maxProcesses int

	ids     func() (idMap, error)
	cgroups func() cgroup.Host
	locks   providerkit.Locks[box]
	shared  sharedFiles
}

// New opens the provider. It does not ask whether boxes can be isolated here: Boot and Check do.
func New(cfg Config) (provider.Provider, error) {
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil || cfg.Dir == "" {
		return nil, errors.New("the local provider needs a folder")
	}
	for _, folder := range []string{boxesFolder, guestsFolder, basesFolder, savedFolder, tagsFolder} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o700); err != nil {
			return nil, protocol.Errorf(protocol.CodeHomeUnusable, "make berth's home writable, or choose another", "cannot keep boxes: %v", err)
		}
	}
	p := &local{
		id: cfg.id(), variant: cfg.Variant, dir: dir, hide: append([]string{dir}, cfg.Hide...), log: cfg.Log, maxProcesses: defaultMaxProcesses,
		admitMount: cfg.AdmitMount, ids: sync.OnceValues(chooseIDs), cgroups: sync.OnceValue(cgroup.Discover),
	}
	if p.log == nil {
		p.log = slog.New(slog.DiscardHandler)
	}
	p.removeAbandonedTrial()
	p.thawAbandoned()
	p.removeAbandonedImages()
	return p, nil
}

func (p *local) ID() string   { return p.id }
func (p *local) Close() error { return nil }

func (p *local) Abilities() provider.Abilities {
	host := p.cgroups()
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine)
	cpus, memoryMB := runtime.NumCPU(), int64(machine.Totalram*uint64(machine.Unit)>>20)
	return provider.Abilities{
		Pause: true, Mounts: true, Users: true, Ports: true, Sync: true, Snapshots: true, MemoryLimit: host.Has(cgroup.Memory), CPULimit: host.Has(cgroup.CPU), CPUTime: host.Unified != "",
		CPUs: cpus, MemoryMB: memoryMB, Capacity: protocol.Capacity{Boxes: maxBoxes, MemoryMB: memoryMB, CPUs: float64(cpusPerCore * cpus)},
	}
}

func (p *local) List(context.Context) ([]provider.Ref, error) {
	entries, err := os.ReadDir(filepath.Join(p.dir, boxesFolder))
	if err != nil {
		return nil, err
	}
	var refs []provider.Ref
	for _, entry := range entries {
		if ref, ok := refOfFolder(entry.Name()); ok && entry.IsDir() {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

func (p *local) Connect(_ context.Context, ref provider.Ref) (provider.Box, error) {
	b, ok := p.box(ref)
	if !ok {
		return nil, provider.ErrNoBox
	}
	if _, err := b.running(); err != nil {
		return nil, err
	}
	if p.variant != nil {
		return variantBox{b.guest(), b, p.variant}, nil
	}
	return b.guest(), nil
}

func (b box) guest() *client.Box {
	return client.New(func(ctx context.Context) (io.ReadWriteCloser, error) {
		conn, err := unixsock.Dial(ctx, b.path(socketFile))
		if err == nil {
			return conn, nil
		}
		if _, why := b.running(); why != nil {
			return nil, why
		}
		return nil, pathless("reach the box", err)
	})
}

func (p *local) Probe(ctx context.Context, ref provider.Ref) (status provider.Status, err error) {
	err = p.whileRunning(ctx, ref, func(b box, r run) error {
		paused, err := b.isPaused(ctx, r)
		status = provider.Status{State: provider.Running, Boot: r.Boot}
		if paused {
			status.State = provider.Paused
		}
		return err
	})
	if errors.Is(err, provider.ErrAsleep) {
		return provider.Status{State: provider.Asleep}, nil
	}
	if err != nil {
		return provider.Status{}, err
	}
	return status, nil
}

func (p *local) Pause(ctx context.Context, ref provider.Ref) error {
	return p.whileRunning(ctx, ref, func(b box, r run) error { return b.setPaused(ctx, r, true) })
}

func (p *local) Resume(ctx context.Context, ref provider.Ref) error {
	return p.whileRunning(ctx, ref, func(b box, r run) error { return b.setPaused(ctx, r, false) })
}

func (p *local) Sleep(ctx context.Context, ref provider.Ref) error {
	return p.withBox(ctx, ref, func(b box) error {
		if _, err := b.lastRun(); err != nil {
			return err
		}
		return pathless("end the box's processes", b.stop(ctx))
	})
}

// whileRunning calls act with the box locked, if it has processes.
func (p *local) whileRunning(ctx context.Context, ref provider.Ref, act func(box, run) error) error {
	return p.withBox(ctx, ref, func(b box) error {
		r, err := b.running()
		if err != nil {
			return err
		}
		return act(b, r)
	})
}

// withBox calls act with the box locked, whether or not it exists.
func (p *local) withBox(ctx context.Context, ref provider.Ref, act func(box) error) error {
	b, ok := p.box(ref)
	if !ok {
		return provider.ErrNoBox
	}
	unlock, err := p.locks.Lock(ctx, b)
	if err != nil {
		return err
	}
	defer unlock()
	if err := b.thaw(); err != nil {
		// A box that does not answer must still be removable.
		p.log.Warn("a box is still frozen for a snapshot", "box", ref.Box, "error", err)
	}
	return act(b)
}

func (b box) isPaused(ctx context.Context, r run) (bool, error) {
	if r.Cgroups.CanFreeze() {
		return r.Cgroups.Frozen()
	}
	hello, err := b.guest().Hello(ctx)
	return hello.Paused, err
}

func (b box) setPaused(ctx context.Context, r run, paused bool) error {
	if r.Cgroups.CanFreeze() {
		return r.Cgroups.SetFrozen(ctx, paused)
	}
	return b.guest().SetPaused(ctx, paused)
}
