package natsapi

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/natslink"
)

const (
	// NATS has no way to hold a sender back, so this much of a token's messages can wait on each subject. More is dropped.
	maxWaiting      = 1 << 17
	maxWaitingBytes = 64 << 20
	// drainTimeout is how long answers that are on their way get before the connections are cut.
	drainTimeout = time.Second
)

// account is berth's side of one token's account.
type account struct {
	door    *Door
	session *service.Session
	space   *server.Account
	conn    *nats.Conn

	// ctx ends with the token or the door.
	ctx  context.Context
	end  context.CancelFunc
	work sync.WaitGroup
	// admitting makes sure that a connection is either refused or found when they are cut.
	admitting sync.Mutex
	// gone is closed once the token can have another account.
	gone chan struct{}

	subscriptions []*nats.Subscription
	requestRoom   *semaphore.Weighted
	publishers    crew
	live          live
	relay         relay
}

func (d *Door) openAccount(name string, session *service.Session) (_ *account, err error) {
	a := &account{door: d, session: session, gone: make(chan struct{}), requestRoom: semaphore.NewWeighted(requestRoom)}
	a.space, _ = d.server.LookupOrRegisterAccount(name)
	a.conn, err = nats.Connect("", nats.InProcessServer(d.server), nats.UserInfo(name, d.password), nats.CustomInboxPrefix(ownInbox),
		nats.NoEcho(), nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond), nats.ErrorHandler(a.complain))
	if err != nil {
		return nil, err
	}
	a.ctx, a.end = session.Bind(d.ctx)
	a.conn.SetClosedHandler(func(*nats.Conn) { a.end() }) // so that the next login gets an account that is served
	a.live.wake, a.relay.account = make(chan struct{}, 1), a
	if session.Role == events.RoleProvider {
		if err := errors.Join(a.subscribe(natslink.Subjects, a.onPluginOpening), a.conn.FlushTimeout(loginTimeout)); err != nil {
			a.close()
			return nil, err
		}
		return a, nil
	}
	a.publishers = newCrew(a.ctx, &a.work, maxPublishing, a.publish)
	err = errors.Join(
		a.subscribe(protocol.SubjectAPI, a.onRequest), a.subscribe(protocol.SubjectPublish, a.onPublish),
		a.subscribe(discovery, a.onDiscovery), a.subscribe(heldAPI, a.relay.onHeld),
		a.space.AddMapping(ownAPI+">", jetStreamAPI+">"), a.holdConsumerRequests(), a.relay.hold(), a.conn.FlushTimeout(loginTimeout),
	)
	if err != nil {
		a.close()
		return nil, err
	}
	a.work.Go(a.broadcast)
	return a, nil
}

// subscribe hands on, one at a time, what clients send below a prefix.
func (a *account) subscribe(prefix string, handle func(*nats.Msg)) error {
	subscription, err := a.conn.Subscribe(prefix+">", func(msg *nats.Msg) {
		switch {
		case !strings.HasPrefix(msg.Subject, prefix), len(msg.Data) == 0 && msg.Header["Status"] != nil:
			// A pull has named this as its reply subject, and these are its events and its heartbeats.
		case msg.Reply != "" && !mayAnswer(msg.Reply):
		case msg.Header == nil && msg.Size() > len(msg.Subject)+len(msg.Reply)+len(msg.Data):
			// Going on without them could store twice what their id or key says to store once.
			a.fail(msg, protocol.Errorf(protocol.CodeInvalidRequest, "set headers through a NATS client library", "the message's headers cannot be read"))
		default:
			handle(msg)
		}
	})
	if err != nil {
		return err
	}
	a.subscriptions = append(a.subscriptions, subscription)
	a.work.Add(1)
	subscription.SetClosedHandler(func(string) { a.work.Done() })
	context.AfterFunc(a.ctx, func() { _ = subscription.Unsubscribe() })
	return subscription.SetPendingLimits(maxWaiting, maxWaitingBytes)
}

func (a *account) complain(_ *nats.Conn, _ *nats.Subscription, err error) {
	if errors.Is(err, nats.ErrSlowConsumer) {
		a.door.Logger.Warn("a token sends more than the NATS door can hold, and messages are dropped", "actor", a.session.Actor)
	}
}

func (a *account) admit(client server.ClientAuthentication) bool {
	a.admitting.Lock()
	defer a.admitting.Unlock()
	if a.ctx.Err() != nil || a.clients() >= maxTokenConnections {
		return false
	}
	client.RegisterUser(&server.User{Account: a.space, Permissions: permissionsOf(a.session.Role)})
	// One who comes back to a push consumer only subscribes, and asks JetStream nothing.
	if a.clients() == 1 && a.door.hasConsumers(a.space.Name) {
		a.work.Go(a.relay.revive)
	}
	return true
}

// clients counts the connections beside berth's own.
func (a *account) clients() int { return a.space.NumLocalConnections() - 1 }

// endIfUnused spares an account that has a client, or anything to do for one that has left.
func (a *account) endIfUnused() bool {
	a.admitting.Lock()
	defer a.admitting.Unlock()
	if a.ctx.Err() != nil || a.clients() > 0 || a.conn.FlushTimeout(drainTimeout) != nil {
		return false
	}
	for _, subscription := range a.subscriptions {
		if waiting, _, _ := subscription.Pending(); waiting > 0 {
			return false
		}
	}
	if len(a.publishers.places) > 0 || !a.requestRoom.TryAcquire(requestRoom) {
		return false
	}
	a.end()
	return true
}

func (a *account) close() {
	a.admitting.Lock()
	a.end()
	a.admitting.Unlock()
	// Whoever revoked their own token, or stopped the server, is owed the answer.
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		a.work.Wait()
		_ = a.conn.FlushTimeout(drainTimeout)
	}()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
	a.conn.Close()
	if open, err := a.door.server.Connz(&server.ConnzOptions{Account: a.space.Name, Limit: math.MaxInt32}); err == nil {
		for _, connection := range open.Conns {
			_ = a.door.server.DisconnectClientByID(connection.Cid) // unless it has just left
		}
	}
	<-drained
	a.relay.shut()
}
