// Package docker is the provider whose boxes are containers, with berth's guest as their PID 1.
//
//	p := docker.New(docker.Config{Dir: filepath.Join(home, "docker"), Host: os.Getenv("DOCKER_HOST"), Hide: []string{home}})
//
// It needs nothing of the daemon's machine but the Engine API, so that may be a virtual one. The guest comes in a volume,
// is reached through a relay that runs as a Docker exec, and works on volumes in short-lived containers of its own.
// Where the daemon is on this machine, a box that is much used also gets a shortcut past the relay.
//
// A box exists while it has a volume. Each of those carries the whole Ref in its labels, which unlike a container's no image
// can forge, and they are removed last. The box has all that it starts with once it has its container.
package docker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

// ID is the name that users choose this provider by.
const ID = "docker"

const daemonRemedy = "start Docker and let the server's user reach it, or set DOCKER_HOST for the server"

// Config wires the provider.
type Config struct {
	// Dir is made when a daemon is first used. Until then nothing asks for one but a box.
	Dir string
	// Host is a value of DOCKER_HOST.
	Host string
	// Hide lists folders that no box may mount.
	Hide []string
	// IsDefault has Check ask for the daemon even before it has been used.
	IsDefault bool
	Log       *slog.Logger
}

type docker struct {
	*engine
	config Config
	locks  providerkit.Locks[string]

	linksMu sync.Mutex
	links   map[box]*link // nil once closed

	shortcutTries []int64
	attempts      sync.WaitGroup
}

// New does no I/O.
func New(config Config) provider.Provider {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	return &docker{engine: newEngine(config.Host), config: config, links: map[box]*link{}, shortcutTries: shortcutTries}
}

func (p *docker) ID() string { return ID }

// Abilities are those of a usual daemon. Boot refuses what this one lacks.
func (p *docker) Abilities() provider.Abilities {
	return provider.Abilities{
		Pause: true, MemoryLimit: true, CPULimit: true, Users: true, Ports: true, Sync: true, Snapshots: true,
		Mounts: !strings.HasPrefix(p.config.Host, "tcp:"), // whose files are another machine's
	}
}

func (p *docker) Close() error {
	p.linksMu.Lock()
	for _, l := range p.links {
		_ = l.Close()
	}
	p.links = nil
	p.linksMu.Unlock()
	p.attempts.Wait()
	p.client.CloseIdleConnections()
	return nil
}

func (p *docker) hasBeenUsed() bool {
	_, err := os.Stat(p.config.Dir)
	return !errors.Is(err, os.ErrNotExist)
}

// madeNote is there from before the daemon has anything under a name until it has nothing.
func (p *docker) madeNote(name string) string { return filepath.Join(p.config.Dir, name+".made") }

func (p *docker) isMade(name string) bool {
	_, err := os.Stat(p.madeNote(name))
	return !errors.Is(err, os.ErrNotExist)
}

func (p *docker) noteMade(name string) error {
	if p.isMade(name) {
		return nil
	}
	return errors.Join(os.MkdirAll(p.config.Dir, 0o700), hostfs.WriteFile(p.madeNote(name), nil, 0o600))
}

// afterRemoval spares what never got as far as the daemon the wait for its return.
func (p *docker) afterRemoval(name string, err error) error {
	if err == nil {
		_ = os.Remove(p.madeNote(name)) // a repeat finds none
	} else if errors.Is(err, errNoDaemon) && !p.isMade(name) {
		return nil
	}
	return err
}

// unlessUnused is for removals: a daemon that has never been reached has no image of ours.
func (p *docker) unlessUnused(err error) error {
	if errors.Is(err, errNoDaemon) && !p.hasBeenUsed() {
		return nil
	}
	return err
}

// daemon is what Docker says of itself.
type daemon struct {
	ServerVersion, OSType, Architecture string
	NCPU                                int
	MemTotal                            int64
	MemoryLimit                         bool
	CPULimit                            bool `json:"CpuCfsQuota"`
	Runtimes                            map[string]struct{}
}

func (p *docker) info(ctx context.Context) (d daemon, err error) {
	err = p.do(ctx, "GET /info", nil, &d)
	return d, err
}

// use comes before anything is made.
func (p *docker) use(ctx context.Context) (d daemon, err error) {
	switch d, err = p.info(ctx); {
	case errors.Is(err, errNoDaemon):
		return d, protocol.Errorf(protocol.CodeIsolationUnavailable, daemonRemedy, "%v", err)
	case err != nil:
		return d, err
	case d.OSType != "linux":
		return d, protocol.Errorf(protocol.CodeIsolationUnavailable, "switch Docker to Linux containers", "the Docker daemon does not run Linux containers")
	}
	return d, os.MkdirAll(p.config.Dir, 0o700)
}

// note is the path of a small file about a box.
func (p *docker) note(b box, kind string) string {
	return filepath.Join(p.config.Dir, b.name()+"."+kind)
}

func (p *docker) List(ctx context.Context) (refs []provider.Ref, err error) {
	if !p.hasBeenUsed() {
		return nil, nil
	}
	volumes, err := p.volumes(ctx, filter("label", labelBox))
	if errors.Is(err, errNoDaemon) {
		return nil, nil // what it has can wait for the next collection
	}
	for _, v := range volumes {
		if b := boxOf(v.Labels); strings.HasPrefix(v.Name, b.name()) && !slices.Contains(refs, provider.Ref(b)) {
			refs = append(refs, provider.Ref(b))
		}
	}
	return refs, err
}

func (p *docker) Probe(ctx context.Context, ref provider.Ref) (provider.Status, error) {
	c, err := p.running(ctx, box(ref))
	if c.ID != "" {
		_ = p.noteMade(box(ref).name()) // as for one that is adopted; the next probe tries again
	}
	switch {
	case errors.Is(err, provider.ErrAsleep):
		return provider.Status{State: provider.Asleep}, nil
	case err != nil:
		return provider.Status{}, err
	case c.State.Paused && !p.owesThaw(box(ref)):
		return provider.Status{State: provider.Paused, Boot: c.boot()}, nil
	}
	return provider.Status{State: provider.Running, Boot: c.boot()}, nil
}

// whileRunning calls act with the box locked, if it has processes.
func (p *docker) whileRunning(ctx context.Context, ref provider.Ref, act func(container) error) error {
	return p.locks.Hold(ctx, box(ref).name(), func() error {
		c, err := p.running(ctx, box(ref))
		if err != nil {
			return err
		}
		return act(c)
	})
}

func (p *docker) Sleep(ctx context.Context, ref provider.Ref) error {
	return p.locks.Hold(ctx, box(ref).name(), func() error { return p.stop(ctx, box(ref)) })
}

func (p *docker) stop(ctx context.Context, b box) error {
	c, err := p.running(ctx, b)
	if errors.Is(err, provider.ErrAsleep) {
		return nil
	} else if err != nil {
		return err
	}
	defer p.endRun(b)
	if err := p.do(ctx, "POST /containers/"+c.ID+"/kill", nil, nil); err != nil && !hasStatus(err, conflict) {
		return err
	}
	return p.do(ctx, "POST /containers/"+c.ID+"/wait", nil, nil)
}

// endRun forgets what was known of a box's processes.
func (p *docker) endRun(b box) {
	p.dropLink(b)
	for _, kind := range []string{namesNote, thawNote, pausedNote, shortcutNote, workNote} {
		_ = os.RemoveAll(p.note(b, kind))
	}
}

func (p *docker) Remove(ctx context.Context, ref provider.Ref) error {
	return p.locks.Hold(ctx, box(ref).name(), func() error { return p.afterRemoval(box(ref).name(), p.remove(ctx, box(ref))) })
}

func (p *docker) remove(ctx context.Context, b box) error {
	p.dropLink(b)
	defer p.endRun(b)
	if err := p.removeContainers(ctx, b.name()); err != nil {
		return err
	}
	volumes, err := p.volumes(ctx, filter("name", b.name()))
	// The workspace goes last, so that what is left after a crash is never a box with an empty one.
	slices.SortFunc(volumes, func(a, b volume) int { return strings.Compare(a.Name, b.Name) })
	for _, v := range volumes {
		if err == nil {
			err = unlessMissing(p.do(ctx, "DELETE /volumes/"+v.Name, nil, nil))
		}
	}
	return err
}
