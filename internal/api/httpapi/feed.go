package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	eventStream = "text/event-stream"
	// keepAliveInterval is the longest that a feed is silent, so that proxies leave it open.
	keepAliveInterval = 15 * time.Second
	// stallTimeout is how long a reader may leave a page unread. It can come back for the rest.
	stallTimeout = time.Minute
)

func feedFilters() []string {
	return []string{"after?", "box?", "subject?", "type?", "actor?", "since?"}
}

// feed sends events as Server-Sent Events, each with its position as its id.
func (h *handler) feed(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	request, err := h.feedRequest(r, caller)
	if err != nil {
		return err
	}
	feed, err := h.service.OpenFeed(r.Context(), caller, request)
	if err != nil {
		return err
	}
	done, err := caller.Follow()
	if err != nil {
		return err
	}
	defer done()
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	control, through := http.NewResponseController(w), request.After
	// An id with no data moves the place from which a client resumes, and is no event.
	mark := func() []byte { return fmt.Appendf(nil, "id: %d\n\n", through) }
	for text := mark(); ; {
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
		if r.Context().Err() != nil {
			return nil
		} else if _, err := w.Write(text); err != nil || control.Flush() != nil {
			return nil
		}
		if text, err = nextEvents(r.Context(), feed, &through); err != nil {
			return nil // a client that comes back is told why
		} else if len(text) == 0 {
			text = mark()
		}
	}
}

// nextEvents returns nothing if no event comes for a while.
func nextEvents(ctx context.Context, feed *service.Feed, through *uint64) (text []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, keepAliveInterval)
	defer cancel()
	for len(text) == 0 {
		page, err := feed.Next(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, event := range page.Events {
			data, err := service.Encode(event)
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "id: %d\ndata: %s\n\n", event.Position, data)
		}
		*through = page.Through
	}
	return text, nil
}

func (h *handler) feedRequest(r *http.Request, caller service.Caller) (request protocol.EventsRequest, err error) {
	query := r.URL.Query()
	for name := range query {
		if !slices.Contains(feedFilters(), name+"?") {
			return request, protocol.Errorf(protocol.CodeInvalidRequest, "filter by after, box, subject, type, actor or since", "the feed has no filter %.40q", name)
		}
	}
	request = protocol.EventsRequest{Box: query.Get("box"), Subject: query.Get("subject"), Type: query.Get("type"), Actor: query.Get("actor")}
	if since := query.Get("since"); since != "" {
		if request.Since, err = time.Parse(time.RFC3339, since); err != nil {
			return request, protocol.Errorf(protocol.CodeInvalidRequest, "give it as 2026-01-31T09:30:00Z", "since is %.40q, which is not a time in RFC 3339", since)
		}
	}
	after := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after"), "0")
	if after == "end" {
		status, err := h.service.Status(r.Context(), caller, protocol.Empty{})
		request.After = status.Position
		return request, err
	}
	if request.After, err = strconv.ParseUint(after, 10, 63); err != nil {
		return request, protocol.Errorf(protocol.CodeInvalidRequest, "give the id of the last event that you have, or end for only new ones", "%.40q is not a position", after)
	}
	return request, nil
}
