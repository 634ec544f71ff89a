package e2bapi

import (
	"context"
	"net/http"

	"github.com/berthworks/berth/events/protocol"
)

const (
	templateLabel = "e2b.template"
	baseTemplate  = "base"
	// envdVersion is the oldest of E2B's daemon with all that the SDK may ask of this one.
	envdVersion = "0.6.4"
)

func isSandbox(box protocol.Box) bool { return box.Labels[templateLabel] != "" }

type handle struct {
	SandboxID       string `json:"sandboxID"`
	TemplateID      string `json:"templateID"`
	EnvdVersion     string `json:"envdVersion"`
	EnvdAccessToken string `json:"envdAccessToken"`
}

func (d *door) answerHandle(ctx context.Context, c call, status int, box protocol.Box) error {
	token, _, err := d.service.Tickets(ctx, c.caller, box.ID)
	if err != nil {
		return err
	}
	return c.answer(status, handle{box.ID, box.Labels[templateLabel], envdVersion, token})
}

func (d *door) create(ctx context.Context, c call) error {
	var r struct {
		TemplateID string            `json:"templateID"`
		Timeout    int64             `json:"timeout"`
		EnvVars    map[string]string `json:"envVars"`
	}
	if err := c.read(&r); err != nil {
		return err
	}
	boot := protocol.BootRequest{Labels: map[string]string{templateLabel: baseTemplate}, User: defaultUser, Cwd: userHome, TTLMs: r.Timeout * 1000}
	for name, value := range r.EnvVars {
		boot.Env = append(boot.Env, name+"="+value)
	}
	box, err := d.service.Boot(ctx, c.caller, boot)
	if err != nil {
		return err
	}
	return d.answerHandle(ctx, c, http.StatusCreated, box)
}

func (d *door) connect(ctx context.Context, c call) error {
	box, err := d.service.Box(ctx, c.caller, protocol.ShowRequest{Box: c.r.PathValue("id")})
	if err != nil {
		return err
	}
	return d.answerHandle(ctx, c, http.StatusOK, box)
}

func (d *door) kill(ctx context.Context, c call) error {
	_, err := d.service.Remove(ctx, c.caller, protocol.RemoveRequest{Box: c.r.PathValue("id"), Force: true, Purge: true})
	return c.done(err)
}
