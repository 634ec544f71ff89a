package natsapi

import (
	"maps"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/cloudevent"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/timespan"
)

const watchPage = 1000

// live is the stretch of the log that an account's plain subscribers have yet to get.
type live struct {
	wake chan struct{}

	mu             sync.Mutex
	after, through uint64
}

func (l *live) extend(after, through uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.after >= l.through {
		l.after = max(l.after, after)
	}
	l.through = through
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// advance notes what has been sent, and returns where to go on.
func (l *live) advance(sent uint64) (after uint64, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.after = max(l.after, sent)
	return l.after, l.after < l.through
}

// watchLog follows the log once for all accounts, and wakes those in which somebody subscribes to one of its subjects.
// It waits for none of them.
func (d *Door) watchLog(after uint64) {
	for {
		page, err := d.Service.Engine.Tail(d.ctx, engine.Filter{After: after, Limit: watchPage})
		if d.ctx.Err() != nil {
			return
		} else if err != nil {
			timespan.Pause(d.ctx, retryWait)
			continue
		}
		d.mu.Lock()
		accounts := slices.Collect(maps.Values(d.accounts))
		d.mu.Unlock()
		subjects := sync.OnceValue(func() []string { return subjectsOf(page.Events) })
		for _, a := range accounts {
			if a.clients() > 0 && slices.ContainsFunc(subjects(), a.space.SubscriptionInterest) {
				a.live.extend(after, page.Through)
			}
		}
		after = page.Through
	}
}

func subjectsOf(page []events.Event) (subjects []string) {
	for i := range page {
		if i == 0 || page[i].Subject != page[i-1].Subject || page[i].Type != page[i-1].Type {
			subjects = append(subjects, protocol.SubjectEvents+topicOf(&page[i]))
		}
	}
	return subjects
}

// broadcast sends plain subscribers what their token may read.
func (a *account) broadcast() {
	for {
		select {
		case <-a.live.wake:
		case <-a.ctx.Done():
			return
		}
		for after, more := a.live.advance(0); more && a.ctx.Err() == nil; after, more = a.live.advance(after) {
			if sent, err := a.broadcastPage(after); err == nil {
				after = sent
			} else {
				timespan.Pause(a.ctx, retryWait)
			}
		}
	}
}

func (a *account) broadcastPage(after uint64) (through uint64, err error) {
	feed, err := a.openFeed(protocol.EventsRequest{After: after})
	if err != nil {
		return 0, err
	}
	page, err := feed.Next(a.ctx)
	msg := nats.Msg{Header: nats.Header{"Content-Type": {cloudevent.MediaType}}}
	for i := range page.Events {
		event := &page.Events[i].Event
		if msg.Subject = protocol.SubjectEvents + topicOf(event); a.ctx.Err() == nil && a.space.SubscriptionInterest(msg.Subject) {
			msg.Data = cloudevent.Append(msg.Data[:0], a.door.installation, event)
			_ = a.conn.PublishMsg(&msg) // plain subscribers get an event at most once
		}
	}
	return page.Through, err
}

// openFeed leaves command lines sealed, since no erasure would reach them in a stream.
func (a *account) openFeed(request protocol.EventsRequest) (*service.Feed, error) {
	feed, err := a.door.Service.OpenFeed(a.ctx, service.Caller{Session: a.session}, request)
	if err == nil {
		feed.Sealed = true
	}
	return feed, err
}
