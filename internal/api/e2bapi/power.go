package e2bapi

import (
	"context"
	"net/http"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

func (d *door) connect(ctx context.Context, c call) error {
	var r struct {
		Timeout *int32 `json:"timeout"`
		Memory  *bool  `json:"memory"`
	}
	box, err := d.readFor(ctx, c, &r)
	if err != nil {
		return err
	}
	status, later := http.StatusOK, protocol.DeadlineRequest{Box: box.ID, AfterMs: millis(r.Timeout, usualTimeout), AtLeast: true}
	if later.AfterMs < 0 {
		return protocol.Invalid("timeout", "give it in seconds", "cannot be negative")
	}
	if isPaused(box) {
		status = http.StatusCreated
	}
	if box.State == protocol.BoxPaused && isOff(r.Memory) {
		_, err = d.service.SetPower(ctx, c.caller, box.ID, events.PowerAsleep)
	}
	if err == nil {
		_, err = d.service.SetDeadline(ctx, c.caller, later)
	}
	if err == nil { // also if it ran, as its deadline may have come since
		box, err = d.service.SetPower(ctx, c.caller, box.ID, events.PowerRunning)
	}
	if err != nil {
		return err
	}
	return d.answerHandle(ctx, c, status, box)
}

func (d *door) setTimeout(ctx context.Context, c call) error {
	var r struct {
		Timeout *int32 `json:"timeout"`
	}
	switch box, err := d.readFor(ctx, c, &r); {
	case err != nil:
		return err
	case r.Timeout == nil || *r.Timeout < 0:
		return protocol.Invalid("timeout", "give it in seconds from now", "is missing or negative")
	case isPaused(box):
		return statusError(http.StatusNotFound, "sandbox %s is paused; connect to it, with the timeout", box.ID)
	default:
		_, err = d.service.SetDeadline(ctx, c.caller, protocol.DeadlineRequest{Box: box.ID, AfterMs: millis(r.Timeout, 0)})
		return c.done(err)
	}
}

func (d *door) pause(ctx context.Context, c call) error {
	var r struct {
		Memory *bool `json:"memory"`
	}
	box, err := d.readFor(ctx, c, &r)
	if err != nil {
		return err
	} else if isPaused(box) {
		return statusError(http.StatusConflict, "sandbox %s is already paused", box.ID)
	}
	to := events.PowerPaused
	if isOff(r.Memory) {
		to = events.PowerAsleep
	}
	_, err = d.service.SetPower(ctx, c.caller, box.ID, to)
	return c.done(err)
}
