package e2bapi

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// The default timeouts of the two generations of routes, in seconds.
const (
	usualTimeout = 300
	oldTimeout   = 15
)

const maxForks = 32

type createRequest struct {
	TemplateID          string            `json:"templateID"`
	Timeout             *int32            `json:"timeout"`
	Metadata            map[string]string `json:"metadata"`
	EnvVars             map[string]string `json:"envVars"`
	AllowInternetAccess *bool             `json:"allow_internet_access"`
	Network             network           `json:"network"`
	AutoPause           bool              `json:"autoPause"`
	AutoPauseMemory     *bool             `json:"autoPauseMemory"`
	AutoResume          struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	// Secure is taken either way, since the daemon always needs its token.
	Secure bool `json:"secure"`

	VolumeMounts []any          `json:"volumeMounts"`
	IAM          map[string]any `json:"iam"`
	MCP          map[string]any `json:"mcp"`
}

func notOffered(field, remedy string) error {
	return protocol.Invalid(field, remedy, "asks for something that berth does not offer")
}

func isOff(flag *bool) bool { return flag != nil && !*flag }

func millis(seconds *int32, usual int32) int64 { return int64(*cmp.Or(seconds, &usual)) * 1000 }

func (r createRequest) boot(usual int32) (boot protocol.BootRequest, err error) {
	switch {
	case len(r.VolumeMounts) > 0:
		return boot, notOffered("volumeMounts", "keep files in a snapshot, and start from that")
	case len(r.IAM) > 0:
		return boot, notOffered("iam", "put credentials into network.rules, which keeps them out of the sandbox")
	case r.MCP != nil:
		return boot, notOffered("mcp", "start MCP servers in the sandbox yourself")
	case r.AutoResume.Enabled && (!r.AutoPause || isOff(r.AutoPauseMemory)):
		return boot, protocol.Invalid("autoResume", "set autoPause, and keep memory", "needs a sandbox that is paused with its memory")
	}
	template := cmp.Or(r.TemplateID, baseTemplate)
	boot = protocol.BootRequest{
		Labels: map[string]string{templateLabel: template}, Metadata: r.Metadata, User: defaultUser, Cwd: userHome,
		Deadline:   &events.Deadline{AfterMs: millis(r.Timeout, usual), Then: events.TeardownDestroy},
		StayPaused: !r.AutoResume.Enabled, AllPorts: events.AudiencePublic,
	}
	if template != baseTemplate {
		boot.From = template
	}
	if r.AutoPause && isOff(r.AutoPauseMemory) {
		boot.Deadline.Then = events.TeardownSleep
	} else if r.AutoPause {
		boot.Deadline.Then = events.TeardownPause
	}
	if isOff(r.Network.AllowPublicTraffic) {
		boot.AllPorts = events.AudiencePrivate
	}
	for _, name := range slices.Sorted(maps.Keys(r.EnvVars)) {
		if name == "" || strings.Contains(name, "=") {
			return boot, protocol.Invalid("envVars", "give each variable a name without =", "has a name that no variable can have")
		}
		boot.Env = append(boot.Env, name+"="+r.EnvVars[name])
	}
	if err := r.Network.checkInbound(); err != nil {
		return boot, err
	}
	boot.Allow, boot.Headers, err = r.Network.translate(r.AllowInternetAccess)
	return boot, err
}

func (d *door) create(usual int32) func(context.Context, call) error {
	return func(ctx context.Context, c call) error {
		var r createRequest
		if err := c.read(&r); err != nil {
			return err
		}
		boot, err := r.boot(usual)
		if err == nil && boot.From != "" {
			_, err = d.template(ctx, c, boot.From)
		}
		if err != nil {
			return err
		}
		box, err := d.service.Boot(ctx, c.caller, boot)
		if err != nil {
			return err
		}
		return d.answerHandle(ctx, c, http.StatusCreated, box)
	}
}

type forked struct {
	Sandbox *handle    `json:"sandbox,omitzero"`
	Error   *errorBody `json:"error,omitzero"`
}

func (d *door) fork(ctx context.Context, c call) error {
	var r struct {
		Count   *int32 `json:"count"`
		Timeout *int32 `json:"timeout"`
	}
	source, err := d.readFor(ctx, c, &r)
	if err != nil {
		return err
	}
	count, request := *cmp.Or(r.Count, new(int32(1))), protocol.ForkRequest{Box: source.ID, DeadlineMs: millis(r.Timeout, usualTimeout)}
	if count < 1 || count > maxForks {
		return protocol.Invalid("count", "ask again for more", "must be from 1 to %d", maxForks)
	} else if request.DeadlineMs <= 0 {
		return protocol.Invalid("timeout", "give it in seconds", "must be at least 1")
	}
	forks := make([]forked, count)
	for i := range forks {
		var reach access
		box, err := d.service.Fork(ctx, c.caller, request)
		if err == nil {
			reach, err = d.accessTo(ctx, c, box)
		}
		if err == nil {
			forks[i].Sandbox = &handle{identityOf(box), reach}
		} else {
			f := failureOf(c.r, err)
			forks[i].Error = &errorBody{f.status, f.message}
		}
	}
	return c.answer(http.StatusCreated, forks)
}
