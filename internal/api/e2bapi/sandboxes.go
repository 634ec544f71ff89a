package e2bapi

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const (
	templateLabel = "e2b.template"
	// envdVersion is the oldest of E2B's daemon with all that the SDK may ask of this one.
	envdVersion = "0.6.4"
	clientID    = "berth"
)

func isSandbox(box protocol.Box) bool { return box.Labels[templateLabel] != "" }

func isPaused(box protocol.Box) bool {
	return box.State == protocol.BoxPaused || box.State == protocol.BoxAsleep
}

func isLive(box protocol.Box) bool { return box.State != protocol.BoxRemoving && !box.State.Ended() }

// identity is what every description of a sandbox has.
type identity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
}

func identityOf(box protocol.Box) identity {
	return identity{box.ID, box.Labels[templateLabel], clientID, envdVersion}
}

// access is how one caller reaches a sandbox.
type access struct {
	Domain             string `json:"domain"`
	EnvdAccessToken    string `json:"envdAccessToken"`
	TrafficAccessToken string `json:"trafficAccessToken,omitzero"`
}

func (d *door) accessTo(ctx context.Context, c call, box protocol.Box) (a access, err error) {
	_, a.Domain, _ = strings.Cut(d.service.Ports.URL(ctx, box.ID, 1), box.ID+".")
	a.EnvdAccessToken, a.TrafficAccessToken, err = d.service.Tickets(ctx, c.caller, box.ID)
	if box.AllPorts == events.AudiencePublic {
		a.TrafficAccessToken = ""
	}
	return a, err
}

type handle struct {
	identity
	access
}

func (d *door) answerHandle(ctx context.Context, c call, status int, box protocol.Box) error {
	a, err := d.accessTo(ctx, c, box)
	if err != nil {
		return err
	}
	return c.answer(status, handle{identityOf(box), a})
}

// listed is a sandbox in a list. Its disk has no size of its own.
type listed struct {
	identity
	Metadata   map[string]string `json:"metadata"`
	StartedAt  time.Time         `json:"startedAt"`
	EndAt      time.Time         `json:"endAt"`
	State      string            `json:"state"`
	CPUCount   int               `json:"cpuCount"`
	MemoryMB   int64             `json:"memoryMB"`
	DiskSizeMB int64             `json:"diskSizeMB"`
}

func (d *door) listedOf(box protocol.Box) listed {
	cpus, memoryMB := d.service.Boxes.SizeOf(box)
	l := listed{
		identity: identityOf(box), Metadata: box.Metadata, StartedAt: box.CreatedAt, State: "running",
		EndAt: time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC), CPUCount: int(math.Ceil(cpus)), MemoryMB: memoryMB,
	}
	if isPaused(box) {
		l.State = "paused"
	}
	if box.Deadline != nil {
		l.EndAt = cmp.Or(box.DeadlineAt, box.CreatedAt.Add(time.Duration(box.Deadline.AfterMs)*time.Millisecond))
	}
	if box.ExpiresAt != nil && box.ExpiresAt.Before(l.EndAt) {
		l.EndAt = *box.ExpiresAt
	}
	return l
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

type info struct {
	listed
	access
	Network             network   `json:"network"`
	AllowInternetAccess bool      `json:"allowInternetAccess"`
	Lifecycle           lifecycle `json:"lifecycle"`
}

func (d *door) get(ctx context.Context, c call) error {
	box, err := d.sandbox(ctx, c)
	if err != nil {
		return err
	}
	answer := info{listed: d.listedOf(box), Lifecycle: lifecycle{"kill", !box.StayPaused}}
	if box.Deadline != nil && box.Deadline.Then != events.TeardownDestroy {
		answer.Lifecycle.OnTimeout = "pause"
	}
	if answer.access, err = d.accessTo(ctx, c, box); err != nil {
		return err
	}
	rules, err := d.service.ListEgress(ctx, c.caller, protocol.BoxRequest{Box: box.ID})
	if err != nil {
		return err
	}
	answer.Network, answer.AllowInternetAccess = networkOf(box, rules.Rules)
	return c.answer(http.StatusOK, answer)
}

// anySandbox returns the one with that whole id, also if it has ended.
func (d *door) anySandbox(ctx context.Context, c call, id string) (protocol.Box, error) {
	box, err := d.service.Box(ctx, c.caller, protocol.BoxQuery{Box: id})
	switch code := protocol.CodeOf(err); {
	case err == nil && box.ID == id && isSandbox(box):
		return box, nil
	case err == nil || code == protocol.CodeBoxNotFound || code == protocol.CodeBoxAmbiguous || code == protocol.CodeInvalidRequest:
		return protocol.Box{}, statusError(http.StatusNotFound, "no sandbox that you can see has the id %.64q", id)
	}
	return protocol.Box{}, err
}

func (d *door) sandbox(ctx context.Context, c call) (protocol.Box, error) {
	box, err := d.anySandbox(ctx, c, c.r.PathValue("id"))
	if err == nil && !isLive(box) {
		err = statusError(http.StatusNotFound, "sandbox %s has ended; `berth why %[1]s` says why", box.ID)
	}
	return box, err
}

func (d *door) kill(ctx context.Context, c call) error {
	box, err := d.sandbox(ctx, c)
	if err == nil {
		_, err = d.service.Remove(ctx, c.caller, protocol.RemoveRequest{Box: box.ID, Force: true, Purge: true})
	}
	return c.done(err)
}
