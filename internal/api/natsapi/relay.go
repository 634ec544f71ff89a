package natsapi

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// catchUpWait is how long a request to JetStream waits for the stream to reach the log's end. Clients give up at five.
	catchUpWait = 2 * time.Second
	// faultsBeforeDiscard is how often in a row a store may fail before it is thrown away, with its consumers.
	faultsBeforeDiscard = 3
)

// relay copies a token's events to its stream, from a client's first request to JetStream until the last client has left.
// At other times the stream is closed, and such a request is held until it has caught up: a consumer of new events must
// not take the backfill for them.
type relay struct {
	account *account

	mu      sync.Mutex
	running bool
	faults  int
}

func (r *relay) hold() error { return r.account.space.AddMapping(jetStreamAPI+">", heldAPI+">") }

func (r *relay) release() { r.account.space.RemoveMapping(jetStreamAPI + ">") }

// shut closes the stream and its consumers, and keeps their files.
func (r *relay) shut() {
	if r.account.space.JetStreamEnabled() {
		_ = r.account.space.DisableJetStream() // NATS may have done so first
	}
}

func (r *relay) onHeld(msg *nats.Msg) {
	request := strings.TrimPrefix(msg.Subject, heldAPI)
	if why := objection(request, msg.Data); why != "" {
		r.refuse(msg, server.JSBadRequestErr, why)
	} else if err := r.start(); err != nil {
		r.refuse(msg, server.JSInsufficientResourcesErr, "berth cannot open "+protocol.StreamEvents+" ("+string(service.Coded(err).Code)+"); try again later")
	} else {
		// Without its headers, with which a client could have berth's connection send traces anywhere.
		_ = r.account.conn.PublishRequest(ownAPI+request, cmp.Or(msg.Reply, ownInbox+".unasked"), msg.Data)
	}
}

// refuse answers as JetStream would.
func (r *relay) refuse(msg *nats.Msg, kind server.ErrorIdentifier, why string) {
	failure := *server.ApiErrors[kind]
	failure.Description = why
	body, _ := service.Encode(server.ApiResponse{Error: &failure}) // strings always encode
	r.account.answer(msg, nil, body)
}

// revive starts the relay, however often that fails, unless all clients leave.
func (r *relay) revive() {
	for wait := retryWait; r.account.clients() > 0 && r.start() != nil && timespan.Pause(r.account.ctx, wait); {
		wait = min(2*wait, time.Minute)
	}
}

func (r *relay) start() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.account
	if r.running {
		return nil
	}
	if err := a.door.LowDisk(); err != nil && !a.door.hasStream(a.space.Name) {
		return err
	}
	log, err := a.door.Service.Engine.Status(a.ctx)
	if err != nil {
		return err
	}
	s, err := r.open(log.Position)
	if err != nil {
		return r.failed(err)
	}
	feed, err := a.openFeed(protocol.EventsRequest{After: s.through, Since: time.Now().Add(-keptAge)})
	for began := time.Now(); err == nil && s.through < log.Position && time.Since(began) < catchUpWait && a.door.LowDisk() == nil; {
		var page protocol.EventPage
		if page, err = feed.Next(a.ctx); err == nil {
			if err := s.add(page); err != nil {
				return r.failed(err)
			}
		}
	}
	if err != nil {
		r.shut()
		return err
	}
	r.running, r.faults = true, 0
	r.release()
	a.work.Go(func() { r.follow(s, feed) })
	return nil
}

// open begins afresh if the store is beyond use, since all in it is derived.
func (r *relay) open(end uint64) (*stream, error) {
	a := r.account
	s, err := a.openStream(end)
	if a.ctx.Err() != nil || !errors.Is(err, errUnsound) && r.faults < faultsBeforeDiscard {
		return s, err
	}
	a.door.Logger.Warn("a token's event stream is made anew, without its consumers", "actor", a.session.Actor, "error", err)
	r.shut()
	if err := a.door.discard(a.space.Name); err != nil {
		return nil, err
	}
	return a.openStream(end)
}

// failed closes a stream that could not be opened or written. A full disk is no fault of its store.
func (r *relay) failed(err error) error {
	a := r.account
	if r.shut(); a.ctx.Err() == nil && a.door.LowDisk() == nil {
		if r.faults++; r.faults <= faultsBeforeDiscard {
			a.door.Logger.Warn("a token's event stream has failed", "actor", a.session.Actor, "error", err)
		}
	}
	return err
}

func (r *relay) follow(s *stream, feed *service.Feed) {
	a := r.account
	for {
		page, err := feed.Next(a.ctx)
		for len(page.Events) > 0 && a.door.LowDisk() != nil && timespan.Pause(a.ctx, retryWait) {
			continue // what space is left is the log's
		}
		if a.ctx.Err() != nil || a.clients() == 0 && r.rest() {
			return
		}
		if err != nil {
			timespan.Pause(a.ctx, retryWait)
		} else if err := s.add(page); err != nil {
			r.mu.Lock()
			r.running = false
			_ = r.failed(errors.Join(err, r.hold()))
			r.mu.Unlock()
			r.revive()
			return
		}
	}
}

// rest stops the relay, unless a client has come meanwhile. One who comes later finds that its requests are held.
func (r *relay) rest() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hold() != nil || r.account.clients() > 0 {
		r.release()
		return false
	}
	r.running = false
	r.shut()
	return true
}
