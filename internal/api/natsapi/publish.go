package natsapi

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/cloudevent"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// maxPublishing leaves the other half of a token's share to its commands and queries.
	maxPublishing = service.MaxInFlight / 2
	// maxPublishSize is ample for the largest data in base64, and bounds what the publishers of a token hold.
	maxPublishSize = 128 << 10
)

func (a *account) onPublish(msg *nats.Msg) {
	switch {
	case msg.Reply == "":
		a.publishUnasked(msg)
	case len(msg.Data) > maxPublishSize:
		a.publish(msg) // which refuses it at once
	case isSwamped(msg.Sub):
		a.fail(msg, a.overloaded())
	default:
		a.publishers.give(msg)
	}
}

// isSwamped is true well before messages are dropped, so that their senders hear of it.
func isSwamped(subscription *nats.Subscription) bool {
	count, size, _ := subscription.Pending()
	return count > maxWaiting/2 || size > maxWaitingBytes/2
}

// publishUnasked stores an event before the next is looked at. Its sender waits for no answer, and so can neither keep
// events in order nor try again.
func (a *account) publishUnasked(msg *nats.Msg) {
	for {
		if _, err := a.store(msg); protocol.CodeOf(err) != protocol.CodeOverloaded || !timespan.Pause(a.ctx, busyWait) {
			return
		}
	}
}

func (a *account) publish(msg *nats.Msg) {
	published, err := a.store(msg)
	if err != nil {
		a.fail(msg, err)
		return
	}
	// With a stream and a seq, the answer also passes for JetStream's.
	body := strconv.AppendUint(append(make([]byte, 0, 96), `{"position":`...), published.Position, 10)
	body = strconv.AppendBool(append(body, `,"duplicate":`...), published.Duplicate)
	body = strconv.AppendUint(append(body, `,"stream":"berth","seq":`...), published.Position, 10)
	a.answer(msg, nil, append(body, '}'))
}

func (a *account) store(msg *nats.Msg) (published protocol.Published, err error) {
	caller := a.callerOf(msg)
	err = a.door.Service.Serve(a.ctx, caller, protocol.OpEventPublish, service.Publishers, func(ctx context.Context) error {
		event, err := eventIn(msg)
		if err == nil {
			published, err = a.door.Service.Publish(ctx, caller, event)
		}
		return err
	})
	return published, err
}

func eventIn(msg *nats.Msg) (event protocol.PublishRequest, err error) {
	if len(msg.Data) > maxPublishSize {
		return event, protocol.Errorf(protocol.CodeRequestTooLarge, "keep large content in a file, and publish its name",
			"the message has %d bytes, which is more than any event may have", len(msg.Data))
	}
	for name := range msg.Header {
		if strings.HasPrefix(name, "Nats-Expected-") {
			return event, protocol.Errorf(protocol.CodeInvalidRequest, "leave it out; an id makes a publish safe to repeat", "berth cannot honour %.60q", name)
		}
	}
	eventType := strings.TrimPrefix(msg.Subject, protocol.SubjectPublish)
	event, found, err := cloudevent.Read(msg.Header, msg.Data)
	switch {
	case err != nil:
		return event, err
	case !found:
		event = protocol.PublishRequest{Type: eventType, Data: msg.Data, ID: strings.ToValidUTF8(cloudevent.Header(msg.Header, nats.MsgIdHdr), "\x00")}
	case event.Type != eventType:
		return event, protocol.Errorf(protocol.CodeInvalidRequest, "send it to "+protocol.SubjectPublish+" and its type",
			"the CloudEvent has the type %.140q, and its subject names %.140q", event.Type, eventType)
	}
	event.Box = cmp.Or(event.Box, cloudevent.Header(msg.Header, "Box"))
	return event, nil
}
