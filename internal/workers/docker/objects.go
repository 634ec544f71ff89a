package docker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

// Later versions of berth read these labels, and the names that go with them.
const (
	labelBox          = "berth.box"
	labelInstallation = "berth.installation"
	labelIncarnation  = "berth.incarnation"
	labelLife         = "berth.life"
	labelImage        = "berth.image"    // the Spec's
	labelGuest        = "berth.guest"    // on the volume that holds one
	labelSnapshot     = "berth.snapshot" // on its image, and on the container that holds it
	labelUserHome     = "berth.user-home"
)

// The notes about a box.
const (
	namesNote  = "names"  // the host names that have an address
	pausedNote = "paused" // whether the latest pause or resume left it so
	thawNote   = "thaw"   // there while a box that should be running is frozen for a snapshot
	// shortcutNote is a socket, and workNote the folder in which that is made.
	shortcutNote, workNote = "sock", "work"
)

// originVolume says how the box's workspace began. Only errands see it.
const originVolume = "origin"

const (
	conflict = http.StatusConflict
	// changePoll is how often Docker is asked again about a change that is under way.
	changePoll = 20 * time.Millisecond
)

type box provider.Ref

// name is that of the box's container, and begins those of all else that is the box's.
func (b box) name() string {
	plain := strings.Map(func(r rune) rune {
		if !providerkit.IsPlain(string(r), "") {
			return -1
		}
		return r
	}, b.Box)
	return fmt.Sprintf("berth-%.32s-%s", plain, digestOf(fmt.Sprintf("%q %q %q %d", b.Box, b.Installation, b.Incarnation, b.Life)))
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func (b box) labels() map[string]string {
	return map[string]string{labelBox: b.Box, labelInstallation: b.Installation, labelIncarnation: b.Incarnation, labelLife: strconv.Itoa(b.Life)}
}

func boxOf(labels map[string]string) box {
	life, _ := strconv.Atoi(labels[labelLife])
	return box{Box: labels[labelBox], Installation: labels[labelInstallation], Incarnation: labels[labelIncarnation], Life: life}
}

// volume is made by the first container that mounts it. Only root's home starts with what the image has there.
func (b box) volume(kind, at string) mount {
	return mount{Type: "volume", Source: b.name() + "-" + kind, Target: at, VolumeOptions: &volumeOptions{NoCopy: kind != chore.Home, Labels: b.labels()}}
}

type mount struct {
	Type, Source, Target string
	ReadOnly             bool           `json:",omitzero"`
	VolumeOptions        *volumeOptions `json:",omitzero"`
	BindOptions          *bindOptions   `json:",omitzero"`
}

type volumeOptions struct {
	NoCopy bool
	Labels map[string]string
}

type bindOptions struct{ NonRecursive bool }

// recipe is what a container is created from.
type recipe struct {
	Image, Hostname, User, WorkingDir string
	Entrypoint, Env                   []string
	Labels                            map[string]string
	NetworkDisabled                   bool
	OpenStdin, StdinOnce              bool
	Healthcheck                       struct{ Test []string }
	HostConfig                        hostConfig
}

type hostConfig struct {
	resources
	Mounts                       []mount
	NetworkMode, Runtime         string
	IpcMode                      string
	CapDrop, CapAdd, SecurityOpt []string
	Init, ReadonlyRootfs         bool
	ShmSize                      int64
	PidsLimit                    int64
	LogConfig                    struct{ Type string }
}

type resources struct {
	Memory, MemorySwap int64
	CPUPeriod          int64 `json:"CpuPeriod"`
	CPUQuota           int64 `json:"CpuQuota"`
}

// newRecipe runs the guest with no network, no log, only those capabilities, and nothing of the image's but its variables.
func newRecipe(image string, guest mount, args []string, capabilities ...string) *recipe {
	r := &recipe{Image: image, User: "0:0", WorkingDir: "/", Entrypoint: append([]string{guestPath}, args...), NetworkDisabled: true}
	r.Healthcheck.Test = []string{"NONE"}
	r.HostConfig = hostConfig{
		Mounts: []mount{guest}, NetworkMode: "none", IpcMode: "private",
		CapDrop: []string{"ALL"}, CapAdd: capabilities, SecurityOpt: []string{"no-new-privileges"},
	}
	r.HostConfig.LogConfig.Type = "none"
	return r
}

func (p *docker) create(ctx context.Context, name string, r *recipe) error {
	return p.do(ctx, "POST /containers/create?name="+name, r, nil)
}

// container is what Docker says of one.
type container struct {
	ID, Image string
	State     struct {
		Running, Paused bool
		StartedAt       string
	}
	Config struct {
		Env    []string
		Labels map[string]string
	}
	HostConfig hostConfig
}

// boot is known without the guest, which cannot answer while it is paused.
func (c container) boot() string { return digestOf(c.ID + c.State.StartedAt) }

// key opens each connection to the guest.
func (c container) key() string {
	for _, entry := range c.Config.Env {
		if key, found := strings.CutPrefix(entry, hosted.KeyVariable+"="); found {
			return key
		}
	}
	return ""
}

func (p *docker) inspect(ctx context.Context, name string) (c container, err error) {
	err = p.do(ctx, "GET /containers/"+name+"/json", nil, &c)
	return c, err
}

// running also returns the container with provider.ErrAsleep, if the box has one.
func (p *docker) running(ctx context.Context, b box) (container, error) {
	c, err := p.inspectSettled(ctx, b)
	if isMissing(err) {
		var volumes []volume
		if volumes, err = p.volumes(ctx, filter("name", b.name())); err == nil && len(volumes) == 0 {
			return c, provider.ErrNoBox
		}
	}
	if err == nil && !c.State.Running {
		err = provider.ErrAsleep
	}
	return c, err
}

type volume struct {
	Name   string
	Labels map[string]string
}

func (p *docker) volumes(ctx context.Context, query string) ([]volume, error) {
	var list struct{ Volumes []volume }
	err := p.do(ctx, "GET /volumes?"+query, nil, &list)
	return list.Volumes, err
}

type listed struct{ ID, ImageID string }

func (p *docker) containers(ctx context.Context, query string) (list []listed, err error) {
	err = p.do(ctx, "GET /containers/json?all=1&"+query, nil, &list)
	return list, err
}

// removeContainer asks again while another call is at it. Docker's own wait for a removal never ends if that has just
// finished.
func (p *docker) removeContainer(ctx context.Context, name string) error {
	for began := time.Now(); ; {
		err := p.do(ctx, "DELETE /containers/"+name+"?force=1&v=1", nil, nil)
		if !hasStatus(err, conflict) || time.Since(began) > undoLimit {
			return unlessMissing(err)
		} else if !timespan.Pause(ctx, changePoll) {
			return ctx.Err()
		}
	}
}

// discard removes a container even if the context has ended.
func (p *docker) discard(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoLimit)
	defer cancel()
	return p.removeContainer(ctx, name)
}

// removeContainers removes those whose names begin so.
func (p *docker) removeContainers(ctx context.Context, prefix string) error {
	return p.removeListed(ctx, filter("name", "^/?"+prefix))
}

// removeListed also deletes the system of a deleted snapshot that only those containers still used.
func (p *docker) removeListed(ctx context.Context, query string) error {
	list, err := p.containers(ctx, query)
	for _, c := range list {
		if err := p.removeContainer(ctx, c.ID); err != nil {
			return err
		}
		p.collectSystem(ctx, c.ImageID)
	}
	return err
}
