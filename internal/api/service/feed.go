package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	maxPageEvents = 1000
	// maxPageUnsealed ends a page early, since one small event can unseal to a long command line.
	maxPageUnsealed = 4 << 20
	followWait      = 30 * time.Second
	emptyPageRest   = 10 * time.Millisecond
	// MaxFollowers is how many feeds and long polls one token may have open, since each looks at every event.
	MaxFollowers = 64
)

// Feed reads the events that one caller has asked for and may see, in order. It is for one goroutine, and holds nothing
// between calls, so a reader that stalls costs nobody else anything.
type Feed struct {
	// Sealed leaves command lines and paths sealed, for events that are to be stored again.
	Sealed bool

	service *Service
	actor   string
	filter  engine.Filter
	reader  *box.Reader
	// restUntil keeps a feed that finds nothing from waking for each commit of a busy log.
	restUntil time.Time
}

// OpenFeed checks a request, and settles which box it means.
func (s *Service) OpenFeed(ctx context.Context, caller Caller, r protocol.EventsRequest) (*Feed, error) {
	if r.Limit < 0 || r.Limit > maxPageEvents {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "read the rest page by page, with after",
			"the limit must be from 1 to %d, not %d", maxPageEvents, r.Limit)
	}
	if r.Newest && r.Wait || !r.Newest && r.Before != 0 {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "read forward with after and wait, or backward with newest and before", "the request mixes both directions")
	}
	feed := &Feed{service: s, actor: caller.Actor, filter: engine.Filter{
		After: r.After, Subject: r.Subject, Type: r.Type, Actor: r.Actor, Since: r.Since, Until: r.Until, Limit: cmp.Or(r.Limit, maxPageEvents),
	}}
	if r.Box == "" {
		return feed, nil
	}
	row, err := s.reach(ctx, caller, r.Box, box.MayShow)
	feed.filter.Box = row.ID
	return feed, err
}

// Next waits until the log goes on, and returns the next page. That may hold no event, and only move Through.
func (f *Feed) Next(ctx context.Context) (protocol.EventPage, error) {
	if rest := time.Until(f.restUntil); rest > 0 {
		time.Sleep(rest)
	}
	page, err := f.read(ctx, f.service.Engine.Tail)
	if len(page.Events) == 0 && !page.More {
		f.restUntil = time.Now().Add(emptyPageRest)
	}
	return page, err
}

// Follow takes one of the caller's places for following the log, until done is called.
func (c Caller) Follow() (done func(), err error) {
	done = func() { c.token().following.Add(-1) }
	if c.token().following.Add(1) > MaxFollowers && c.Actor != access.Admin {
		done()
		return nil, protocol.Errorf(protocol.CodeLimitReached, "follow the log once with a wider filter", "%s already follows the log %d times, the most allowed", c.Actor, MaxFollowers)
	}
	return done, nil
}

func (f *Feed) read(ctx context.Context, from func(context.Context, engine.Filter) (engine.Page, error)) (answer protocol.EventPage, err error) {
	page, err := from(ctx, f.filter)
	if err != nil {
		return answer, err
	}
	err = f.service.Engine.ReadLocal(ctx, func(v *state.View) error {
		if f.reader == nil {
			f.reader = box.ReaderFor(v, f.actor)
		} else {
			f.reader.MoveTo(v)
		}
		answer = f.choose(f.reader, page)
		return nil
	})
	if err == nil {
		f.filter.After = answer.Through
	}
	return answer, err
}

func (f *Feed) choose(reader *box.Reader, page engine.Page) protocol.EventPage {
	answer := protocol.EventPage{Events: []protocol.Event{}, Box: f.filter.Box, Through: page.Through, More: page.More}
	size := 0
	for i := range page.Events {
		event := &page.Events[i]
		if size > maxPageUnsealed {
			answer.Through, answer.More = event.Position-1, true
			break
		}
		if reader.Sees(event) {
			record, unsealed := f.unseal(reader, event)
			answer.Events, size = append(answer.Events, record), size+unsealed
		}
	}
	return answer
}

func (f *Feed) unseal(reader *box.Reader, event *events.Event) (record protocol.Event, size int) {
	record.Event = *event
	if field, sealed := storyOf(event); sealed != nil && !f.Sealed && reader.Unseals(event.Box, event.Actor) {
		if content, err := f.service.Vault.Unseal(*sealed); err == nil { // unless it has been erased
			record.Unsealed, size = map[string]json.RawMessage{field: content}, len(content)
		}
	}
	return record, size
}

// recent returns the latest events before a position, newest first.
func (f *Feed) recent(ctx context.Context, before uint64) (answer protocol.EventPage, err error) {
	filter := f.filter
	err = f.service.Engine.ReadLocal(ctx, func(v *state.View) error {
		if filter.Box == "" && !access.Of(v, f.actor).ReadsAll() {
			filter.Limit = 0 // or the events of others would use it up; the engine has bounds of its own
		}
		return nil
	})
	if err != nil {
		return answer, err
	}
	page, err := f.service.Engine.Recent(ctx, filter, before)
	if err != nil {
		return answer, err
	}
	answer = protocol.EventPage{Events: []protocol.Event{}, Box: filter.Box, Through: page.Through, More: page.More}
	err = f.service.Engine.ReadLocal(ctx, func(v *state.View) error {
		reader, size := box.ReaderFor(v, f.actor), 0
		for i := range page.Events {
			if event := &page.Events[i]; !reader.Sees(event) {
				continue
			} else if len(answer.Events) == f.filter.Limit || size > maxPageUnsealed {
				answer.Through, answer.More = event.Position+1, true
				break
			}
			record, unsealed := f.unseal(reader, &page.Events[i])
			answer.Events, size = append(answer.Events, record), size+unsealed
		}
		return nil
	})
	return answer, err
}

// storyOf returns the sealed field of an event's data that tells its story. Environments, input and output tell none.
func storyOf(event *events.Event) (field string, sealed *events.Sealed) {
	if event.Type != new(events.ExecRequested).EventType() && event.Type != new(events.TransferStarted).EventType() {
		return "", nil
	}
	payload, _ := event.Payload() // the fold has decoded it before
	switch p := payload.(type) {
	case *events.ExecRequested:
		return "command", &p.Command
	case *events.TransferStarted:
		return "path", &p.Path
	}
	return "", nil
}

// Events implements protocol.OpEventList.
func (s *Service) Events(ctx context.Context, caller Caller, r protocol.EventsRequest) (protocol.EventPage, error) {
	feed, err := s.OpenFeed(ctx, caller, r)
	if err != nil {
		return protocol.EventPage{}, err
	}
	if r.Newest {
		return feed.recent(ctx, r.Before)
	}
	page, err := feed.read(ctx, s.Engine.History)
	if !r.Wait || err != nil {
		return page, err
	}
	done, err := caller.Follow()
	if err != nil {
		return page, err
	}
	defer done()
	waitCtx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	for len(page.Events) == 0 && !page.More {
		next, err := feed.Next(waitCtx)
		if errors.Is(err, context.DeadlineExceeded) && waitCtx.Err() != nil {
			break
		} else if err != nil {
			return next, err
		}
		page = next
	}
	return page, nil
}
