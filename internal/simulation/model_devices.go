package simulation

import (
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/errand"
)

type deviceModel struct {
	passive
	world     *world
	invited   map[string]time.Time // until when, while the invitation is unused
	enrolled  []string
	revoked   map[string]bool
	underWay  map[string]time.Time // the deadline of each command
	consented map[string]bool      // the commands to which a device has said yes
}

func newDeviceModel(w *world) *deviceModel {
	return &deviceModel{world: w, invited: map[string]time.Time{}, revoked: map[string]bool{}, underWay: map[string]time.Time{}, consented: map[string]bool{}}
}

func (m *deviceModel) event(id string, fact rules.Fact) {
	want := func(holds bool, why string) {
		if !holds {
			m.world.fail(ErrDevice, "%s of %s at %d: %s", fact.Type, id, fact.Position, why)
		}
	}
	switch p := fact.Payload.(type) {
	case *events.DeviceInvited:
		m.invited[id] = p.ExpiresAt
	case *events.DeviceEnrolled:
		want(fact.Time.Before(m.invited[id]), "its invitation has been used, or has ended")
		delete(m.invited, id)
		m.enrolled = append(m.enrolled, id)
	case *events.DeviceRevoked:
		delete(m.invited, id)
		m.revoked[id] = true
	case *events.DeviceCommandRequested:
		want(fact.Revision == 1 && !m.revoked[p.Device], "it was given before, or the device is revoked")
		m.underWay[id] = p.Deadline
	case *events.DeviceCommandFinished:
		deadline, open := m.underWay[id]
		want(open, "it had ended")
		want(!p.OK && !p.Refused || fact.Time.Before(deadline), "the reply came too late to count")
		delete(m.underWay, id)
		m.consented[id] = p.OK
	case *events.PairingStarted:
		want(m.consented[id], "the device has not agreed")
	}
}

func (m *deviceModel) accepted(command rules.Command, _ []byte, _ time.Time) {
	if give, ok := command.(errand.Give); ok && give.Answering == "" {
		m.world.fail(ErrDevice, "%s was stored for a device that is out of reach", give.ID)
	}
}

func (m *deviceModel) open() string {
	return first("device command ", m.underWay) + first("invitation ", m.invited)
}
