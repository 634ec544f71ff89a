package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
)

const (
	maxPageEvents = 1000
	// maxPageUnsealed ends a page early, since one small event can unseal to a long command line.
	maxPageUnsealed   = 4 << 20
	maxPublishedSize  = 32 << 10
	maxPublishedDepth = 64
	followWait        = 30 * time.Second
)

// Events implements protocol.OpEventList.
func (s *Service) Events(ctx context.Context, _ Caller, r protocol.EventsRequest) (protocol.EventPage, error) {
	if r.Limit < 0 || r.Limit > maxPageEvents {
		return protocol.EventPage{}, protocol.Errorf(protocol.CodeInvalidRequest, "read the rest page by page, with after",
			"the limit must be from 1 to %d, not %d", maxPageEvents, r.Limit)
	}
	filter := engine.Filter{
		After: r.After, Subject: r.Subject, Type: r.Type, Actor: r.Actor, Since: r.Since, Until: r.Until, Limit: cmp.Or(r.Limit, maxPageEvents),
	}
	if r.Box != "" {
		row, err := s.resolve(ctx, r.Box)
		if err != nil {
			return protocol.EventPage{}, err
		}
		filter.Box = row.ID
	}
	page, err := s.Engine.History(ctx, filter)
	if r.Wait {
		waitCtx, cancel := context.WithTimeout(ctx, followWait)
		defer cancel()
		for err == nil && len(page.Events) == 0 && !page.More {
			filter.After = page.Through
			if err = s.Engine.AwaitPosition(waitCtx, filter.After+1); err == nil {
				page, err = s.Engine.History(ctx, filter)
			}
		}
		if errors.Is(err, context.DeadlineExceeded) && waitCtx.Err() != nil {
			err = nil
		}
	}
	if err != nil {
		return protocol.EventPage{}, err
	}
	return s.unsealPage(page, filter.Box), nil
}

func (s *Service) unsealPage(page engine.Page, box string) protocol.EventPage {
	answer := protocol.EventPage{Events: make([]protocol.Event, 0, len(page.Events)), Box: box, Through: page.Through, More: page.More}
	size := 0
	for _, event := range page.Events {
		if size > maxPageUnsealed {
			answer.Through, answer.More = event.Position-1, true
			break
		}
		record := protocol.Event{Event: event}
		if field, content := s.unseal(&event); content != nil {
			record.Unsealed = map[string]json.RawMessage{field: content}
			size += len(content)
		}
		answer.Events = append(answer.Events, record)
	}
	return answer
}

// unseal returns what tells an event's story, unless it has been erased. Environments, input and output stay sealed.
func (s *Service) unseal(event *events.Event) (field string, content []byte) {
	payload, _ := event.Payload() // the fold has decoded it before
	switch p := payload.(type) {
	case *events.ExecRequested:
		content, _ = s.Vault.Unseal(p.Command)
		return "command", content
	case *events.TransferStarted:
		content, _ = s.Vault.Unseal(p.Path)
		return "path", content
	}
	return "", nil
}

// Publish implements protocol.OpEventPublish.
func (s *Service) Publish(ctx context.Context, caller Caller, r protocol.PublishRequest) (protocol.Published, error) {
	if len(r.Data) > maxPublishedSize || nestsDeeper(r.Data, maxPublishedDepth) {
		return protocol.Published{}, protocol.Errorf(protocol.CodeRequestTooLarge, "keep large content in a file, and publish its name",
			"an event's data may have %d KiB, and nest %d deep", maxPublishedSize>>10, maxPublishedDepth)
	}
	return submit[protocol.Published](ctx, s, caller, change{op: protocol.OpEventPublish, request: r, command: box.Publish(r)})
}

// nestsDeeper keeps out data that would pass here and, a few levels down in its commit, be too deep to read back.
func nestsDeeper(data []byte, limit int) bool {
	for tokens := jsontext.NewDecoder(bytes.NewReader(data)); tokens.StackDepth() <= limit; {
		if _, err := tokens.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// Replay implements protocol.OpLogReplay.
func (s *Service) Replay(ctx context.Context, _ Caller, _ protocol.Empty) (protocol.Replay, error) {
	began := time.Now()
	replayed, err := s.Server.Replay(ctx)
	return protocol.Replay{
		Events: replayed.Events, Commits: replayed.Commits, Equal: replayed.Difference == "", Difference: replayed.Difference,
		Lost: append([]events.LostRange{}, replayed.Lost...), ElapsedMs: time.Since(began).Milliseconds(),
	}, err
}
