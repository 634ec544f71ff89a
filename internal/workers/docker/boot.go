package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

const (
	maxHostname     = 63
	maxProcesses    = 4096
	maxSharedMemory = 1 << 30
	// undoLimit bounds the clearing up after a call whose own context may have ended.
	undoLimit = time.Minute

	gVisor   = "runsc"
	userHome = "/home/user"
	// nextSuffix ends the name of a container with another image, until it has started.
	nextSuffix = "-next"
)

// capabilities are a command's, and then what the guest needs to open the way out and to withhold the rest.
var capabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "NET_BIND_SERVICE", "NET_ADMIN", "NET_RAW", "SETPCAP"}

// plan is a Spec that has been checked.
type plan struct {
	provider.Spec
	box     box
	daemon  daemon
	runtime string
	limits  resources
	mounts  []mount
	// places has the mount points too.
	places []hosted.Place
}

func (p *docker) Boot(ctx context.Context, spec provider.Spec) (instance provider.Instance, err error) {
	b := box(spec.Ref)
	err = p.locks.Hold(ctx, b.name(), func() error {
		d, err := p.use(ctx)
		if err == nil {
			err = p.noteMade(b.name())
		}
		if err != nil {
			return err
		}
		c, err := p.running(ctx, b)
		if isNew := errors.Is(err, provider.ErrNoBox); isNew || errors.Is(err, provider.ErrAsleep) {
			if c, err = p.start(ctx, d, spec, c); err != nil {
				p.undo(ctx, b, isNew)
			}
		} else if err == nil {
			if err = p.setPaused(ctx, b, c, false); err == nil {
				_, err = p.linkTo(ctx, b)
			}
		}
		if err == nil {
			instance = provider.Instance{Boot: c.boot(), Image: c.Config.Labels[labelImage]}
		}
		return err
	})
	return instance, err
}

// undo follows a failed start. A box that had files before keeps them.
func (p *docker) undo(ctx context.Context, b box, isNew bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoLimit)
	defer cancel()
	var err error
	if isNew {
		err = p.afterRemoval(b.name(), p.remove(ctx, b))
	} else {
		err = errors.Join(p.removeContainers(ctx, b.name()+nextSuffix), p.stop(ctx, b))
	}
	if err != nil {
		p.config.Log.Warn("a failed boot could not be undone, and is left for the box's removal", "box", b.Box, "error", err)
	}
}

// start gives a box that has no processes a new run. It may have no container either.
func (p *docker) start(ctx context.Context, d daemon, spec provider.Spec, old container) (container, error) {
	pl, err := p.plan(d, spec)
	if err != nil {
		return old, err
	}
	name := pl.box.name()
	p.endRun(pl.box)
	if err := p.removeContainers(ctx, name+"-("+nextSuffix[1:]+"|"+writerSuffix[1:]+"|"+shortcutSuffix[1:]+")"); err != nil {
		return old, err
	}
	swaps := old.ID != "" && old.Config.Labels[labelImage] != spec.Image
	if swaps {
		name += nextSuffix
	}
	if old.ID == "" || swaps {
		err = p.build(ctx, pl, name, old)
	} else if err = pl.checkSources(old); err == nil {
		err = p.limit(ctx, d, old, pl.limits)
	}
	if err != nil {
		return old, err
	}
	c, l, err := p.launch(ctx, name)
	if err != nil {
		return old, err
	}
	if old.ID == "" {
		err = cmp.Or(pl.checkPlaces(ctx, client.New(l.Dial)), p.checkSystemIsKept(ctx, c, client.New(l.Dial)))
	} else if swaps {
		if err = p.removeContainer(ctx, old.ID); err == nil {
			p.collectSystem(ctx, old.Image)
			err = p.do(context.WithoutCancel(ctx), "POST /containers/"+c.ID+"/rename?name="+pl.box.name(), nil, nil)
		}
	}
	if err != nil {
		_ = l.Close()
		return old, err
	}
	p.dropLink(pl.box)
	return c, p.keepLink(pl.box, l)
}

// checkSystemIsKept finds a gVisor that lays an overlay of its own over the container's files.
func (p *docker) checkSystemIsKept(ctx context.Context, c container, guest *client.Box) error {
	if c.HostConfig.Runtime != gVisor {
		return nil
	}
	probe := "/.berth-" + c.boot()
	if err := guest.WriteFile(ctx, probe, 0o600, strings.NewReader("")); err != nil {
		return err
	}
	err := p.do(ctx, "HEAD /containers/"+c.ID+"/archive?path="+probe, nil, nil)
	if isMissing(err) {
		return protocol.Errorf(protocol.CodeCannotEnforce, "give runsc the flag --overlay2=none in Docker's daemon.json", "gVisor would lose the box's changes to its system at each sleep")
	}
	return cmp.Or(err, guest.Delete(ctx, provider.Place{Path: probe}, false))
}

func (p *docker) launch(ctx context.Context, name string) (container, *link, error) {
	err := p.do(ctx, "POST /containers/"+name+"/start", nil, nil)
	if err != nil {
		return container{}, nil, err
	}
	c, err := p.inspect(ctx, name)
	if err != nil {
		return c, nil, err
	}
	l, err := p.openLink(ctx, c)
	return c, l, err
}

func (d daemon) hasGVisor() bool {
	_, has := d.Runtimes[gVisor]
	return has
}

func invalid(remedy, format string, args ...any) error {
	return protocol.Errorf(protocol.CodeInvalidRequest, remedy, format, args...)
}

func (p *docker) plan(d daemon, spec provider.Spec) (pl plan, err error) {
	pl = plan{Spec: spec, box: box(spec.Ref), daemon: d}
	pl.Hostname = cmp.Or(spec.Hostname, spec.Box)
	var config struct{ Runtime string }
	switch {
	case len(pl.Hostname) > maxHostname || !providerkit.IsPlain(pl.Hostname, "-_."):
		return pl, invalid(fmt.Sprintf("use up to %d letters, digits, dots and hyphens", maxHostname), "the box's host name is malformed")
	case spec.Seed.Archive != "" && spec.Seed.Saved != "":
		return pl, invalid("choose one", "a box cannot start from both a copy and a snapshot")
	case spec.User != "" && spec.User != protocol.OrdinaryUser:
		return pl, invalid("choose root or user", "a box cannot be booted for that user")
	case len(spec.Config) > 0 && json.Unmarshal(spec.Config, &config) != nil, config.Runtime != "" && config.Runtime != gVisor:
		return pl, invalid("leave config.runtime out, or set it to runsc", "docker has no such runtime for boxes")
	case config.Runtime == gVisor && !d.hasGVisor():
		return pl, protocol.Errorf(protocol.CodeCannotEnforce, "install gVisor, run `sudo runsc install` and restart Docker", "the Docker daemon does not have the runtime runsc")
	}
	pl.runtime = config.Runtime
	if pl.limits, err = d.limits(spec); err != nil {
		return pl, err
	}
	return pl, p.planMounts(&pl)
}

// build fills the box's volumes, unless it has had a container, and creates one.
func (p *docker) build(ctx context.Context, pl plan, name string, old container) error {
	guest, err := p.guest(ctx, pl.daemon)
	if err != nil {
		return err
	}
	var from container
	if old.ID == "" {
		if from, err = p.prepare(ctx, pl, guest); err != nil {
			return err
		}
	}
	image := from.Image
	if from.Config.Labels[labelSnapshot] == "" || pl.Image != "" && pl.Image != from.Config.Labels[labelImage] {
		if image, err = p.imageFor(ctx, pl); err != nil {
			return err
		}
	}
	r := newRecipe(image, guest, hosted.Config{Address: guestAddress, Container: &hosted.Container{
		Hostname: pl.Hostname, User: pl.User != "", Places: pl.places,
		WritesToHost: slices.ContainsFunc(pl.mounts, func(m mount) bool { return !m.ReadOnly }),
	}}.Args(), capabilities...)
	r.Hostname, r.Env, r.Labels = pl.Hostname, []string{hosted.KeyVariable + "=" + rand.Text()}, pl.box.labels()
	r.Labels[labelImage] = pl.Image
	host := &r.HostConfig
	host.resources, host.Runtime, host.ShmSize, host.PidsLimit = pl.limits, pl.runtime, maxSharedMemory, maxProcesses
	if pl.runtime == gVisor {
		host.CapAdd = slices.Concat(host.CapAdd, []string{"SYS_RESOURCE"}) // the only way there to find the trees of other users
	}
	own := []mount{pl.box.volume(chore.Workspace, "/workspace"), pl.box.volume(chore.Home, "/root")}
	if pl.User != "" || old.hasUserHome() || from.hasUserHome() {
		own = append(own, pl.box.volume(chore.UserHome, userHome))
	}
	for i, m := range own {
		if slices.ContainsFunc(pl.mounts, func(over mount) bool { return over.Target == m.Target }) {
			own[i].Target = "/.berth-covered" + m.Target // as a box is known by its volumes
		}
	}
	host.Mounts = slices.Concat(host.Mounts, own, pl.mounts)
	r.Labels[labelUserHome] = fmt.Sprint(len(own) > 2)
	return p.create(ctx, name, r)
}

func (c container) hasUserHome() bool { return c.Config.Labels[labelUserHome] == "true" }
