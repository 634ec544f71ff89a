package natsapi

import (
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/natslink"
	"github.com/berthworks/berth/internal/promise"
)

func TestPromisesOfNATS(t *testing.T) {
	facts := promise.Facts{}
	facts.Offer("%s is the stream", protocol.StreamEvents)
	facts.Offer("%sINFO.%s is answered", discovery, serviceName)
	for _, endpoint := range endpoints() {
		facts.Offer("%s is answered", endpoint.Subject)
	}
	for _, subject := range []string{natslink.Subjects, natslink.Up, natslink.Down} {
		facts.Offer("%s* is for plug-ins", subject)
	}
	for _, event := range []events.Event{
		{Subject: "box/ID", Type: "box.booted"}, {Subject: "exec/ID", Type: "action.claimed"}, {Subject: events.PublishedPrefix + "ID", Type: "a.b c"},
	} {
		facts.Offer("%s%s carries %q about %s", protocol.SubjectEvents, topicOf(&event), event.Type, event.Subject)
	}
	promise.Keep(t, "nats", facts)
}
