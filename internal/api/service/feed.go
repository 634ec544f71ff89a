package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	maxPageEvents = 1000
	// maxPageUnsealed ends a page early, since one small event can unseal to a long command line.
	maxPageUnsealed = 4 << 20
	followWait      = 30 * time.Second
)

// Feed reads the events that one caller has asked for and may see, in order. It is for one goroutine, and holds nothing
// between calls, so a reader that stalls costs nobody else anything.
type Feed struct {
	// Sealed leaves command lines and paths sealed, for events that are to be stored again.
	Sealed bool

	service *Service
	actor   string
	filter  engine.Filter
}

// OpenFeed checks a request, and settles which box it means.
func (s *Service) OpenFeed(ctx context.Context, caller Caller, r protocol.EventsRequest) (*Feed, error) {
	if r.Limit < 0 || r.Limit > maxPageEvents {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "read the rest page by page, with after",
			"the limit must be from 1 to %d, not %d", maxPageEvents, r.Limit)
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
	return f.read(ctx, f.service.Engine.Tail)
}

func (f *Feed) read(ctx context.Context, from func(context.Context, engine.Filter) (engine.Page, error)) (answer protocol.EventPage, err error) {
	page, err := from(ctx, f.filter)
	if err != nil {
		return answer, err
	}
	err = f.service.Engine.ReadLocal(ctx, func(v *state.View) error {
		answer = f.choose(box.ReaderFor(v, f.actor), page)
		return nil
	})
	if err == nil {
		f.filter.After = answer.Through
	}
	return answer, err
}

func (f *Feed) choose(reader box.Reader, page engine.Page) protocol.EventPage {
	answer := protocol.EventPage{Events: []protocol.Event{}, Box: f.filter.Box, Through: page.Through, More: page.More}
	size := 0
	for i := range page.Events {
		event := &page.Events[i]
		if size > maxPageUnsealed {
			answer.Through, answer.More = event.Position-1, true
			break
		}
		if !reader.Sees(event) {
			continue
		}
		record := protocol.Event{Event: *event}
		if field, sealed := storyOf(event); sealed != nil && !f.Sealed && reader.Unseals(event.Box, event.Actor) {
			if content, err := f.service.Vault.Unseal(*sealed); err == nil { // unless it has been erased
				record.Unsealed, size = map[string]json.RawMessage{field: content}, size+len(content)
			}
		}
		answer.Events = append(answer.Events, record)
	}
	return answer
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
	page, err := feed.read(ctx, s.Engine.History)
	if !r.Wait {
		return page, err
	}
	waitCtx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	for err == nil && len(page.Events) == 0 && !page.More {
		next, err := feed.Next(waitCtx)
		if errors.Is(err, context.DeadlineExceeded) && waitCtx.Err() != nil {
			break
		} else if err != nil {
			return next, err
		}
		page = next
	}
	return page, err
}
