package natsapi

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/cloudevent"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// A token's requests that are under way share requestRoom. Each takes its own size and requestCost.
	requestCost = 64 << 10
	requestRoom = 2 * service.MaxInFlight * requestCost
	// absenceCheck is how often a request looks for its caller. It ends at the second miss, so a reconnect gets by.
	absenceCheck = 2 * time.Second
	busyWait     = 200 * time.Millisecond
)

func (a *account) onRequest(msg *nats.Msg) {
	name := strings.TrimPrefix(msg.Subject, protocol.SubjectAPI)
	op, known := a.door.ops[name]
	size := int64(requestCost + len(msg.Data))
	switch {
	case !known:
		a.fail(msg, protocol.Errorf(protocol.CodeUnknownRoute, discovery+"INFO.berth lists them. If this one is new, upgrade the server",
			"there is no command or query %.100q", name))
	case len(msg.Data) > protocol.MaxRequestSize:
		a.fail(msg, protocol.Errorf(protocol.CodeRequestTooLarge, "send large content as a file, over HTTP", "a request may have at most %d MiB", protocol.MaxRequestSize>>20))
	case !a.requestRoom.TryAcquire(size):
		a.fail(msg, a.overloaded())
	default:
		a.work.Go(func() {
			defer a.requestRoom.Release(size)
			a.invoke(op, msg)
		})
	}
}

func (a *account) invoke(op service.Op, msg *nats.Msg) {
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	defer time.AfterFunc(absenceCheck, func() { a.cancelWhenAbsent(ctx, cancel, msg.Reply) }).Stop()
	answer, err := op.Invoke(ctx, a.door.Service, a.callerOf(msg), msg.Data)
	var body []byte
	if err == nil {
		body, err = service.Encode(answer)
	}
	a.conclude(msg, body, err)
}

func (a *account) conclude(msg *nats.Msg, body []byte, err error) {
	switch {
	case err != nil:
		a.fail(msg, err)
	case len(body) > maxPayload:
		a.fail(msg, protocol.Errorf(protocol.CodeLimitReached, "ask for less at a time, as with limit, or ask over HTTP",
			"the answer has %d bytes, and a NATS message may have %d", len(body), maxPayload))
	default:
		a.answer(msg, nil, body)
	}
}

// cancelWhenAbsent does for a request what the end of its connection does over HTTP.
func (a *account) cancelWhenAbsent(ctx context.Context, cancel context.CancelFunc, reply string) {
	for missed := false; ; {
		absent := reply == "" || !a.space.SubscriptionInterest(reply)
		if absent && missed || !timespan.Pause(ctx, absenceCheck) {
			cancel()
			return
		}
		missed = absent
	}
}

func (a *account) callerOf(msg *nats.Msg) service.Caller {
	return service.Caller{Session: a.session, RequestKey: cloudevent.Header(msg.Header, protocol.HeaderRequestKey)}
}

func (a *account) overloaded() error {
	busy := protocol.Errorf(protocol.CodeOverloaded, "wait for some answers, then try again", "%s has too much under way", a.session.Actor)
	busy.RetryAfterMs = busyWait.Milliseconds()
	return busy
}

func (a *account) answer(msg *nats.Msg, header nats.Header, body []byte) {
	if mayAnswer(msg.Reply) {
		_ = a.conn.PublishMsg(&nats.Msg{Subject: msg.Reply, Header: header, Data: body}) // it fails once the account has closed
	}
}

// fail also sets the headers by which NATS clients know a service's failure. They want a number for a code.
func (a *account) fail(msg *nats.Msg, err error) {
	failure, class := service.Coded(err), "400"
	switch failure.Code {
	case protocol.CodeInternal:
		a.door.Logger.Error("a request failed", "subject", msg.Subject, "error", failure.Message)
		class = "500"
	case protocol.CodeLogDamaged, protocol.CodeFormatTooNew, protocol.CodeProviderFailed, protocol.CodeTransferFailed:
		class = "500"
	case protocol.CodeOverloaded, protocol.CodeUnavailable, protocol.CodeDiskFull:
		class = "503"
	}
	body, _ := service.Encode(protocol.ErrorBody{Error: failure}) // three strings always encode
	a.answer(msg, nats.Header{"Nats-Service-Error": {string(failure.Code)}, "Nats-Service-Error-Code": {class}}, body)
}
