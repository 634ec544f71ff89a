package berth_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// peer is an ordinary NATS client of a node.
type peer struct {
	*nats.Conn
	n  *node
	t  *testing.T
	js jetstream.JetStream
	// complaints gets what the server refuses outside of any reply.
	complaints chan error
	closed     chan struct{}
}

// received is what the tests look at in a CloudEvent.
type received struct {
	Type, Actor, Box, OriginID, OriginSource string
	Position                                 uint64 `json:",string"`
	Data                                     json.RawMessage
}

func (n *node) natsToken(name string, role events.Role) string {
	n.t.Helper()
	token, err := n.CreateToken(n.ctx, protocol.TokenRequest{Name: name, Role: role})
	want.NoError(n.t, err)
	return token.Token
}

func (n *node) dialNATS(token string, options ...nats.Option) *peer {
	n.t.Helper()
	p := &peer{n: n, t: n.t, complaints: make(chan error, 1024), closed: make(chan struct{})}
	var err error
	p.Conn, err = nats.Connect(n.server.NATSURL(), append([]nats.Option{
		nats.Token(token), nats.NoReconnect(), nats.ClosedHandler(func(*nats.Conn) { close(p.closed) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { p.complaints <- err }),
	}, options...)...)
	want.NoError(n.t, err)
	n.t.Cleanup(p.Close)
	p.js, err = jetstream.New(p.Conn)
	want.NoError(n.t, err)
	return p
}

// dialRaw speaks the protocol itself. The function that it returns sends text, and reads no further than an awaited part.
func (n *node) dialRaw(token string) func(text, awaited string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.server.NATSURL(), "nats://"))
	want.NoError(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	deadline, _ := n.ctx.Deadline()
	want.NoError(n.t, conn.SetDeadline(deadline))
	lines := bufio.NewScanner(conn)
	exchange := func(text, awaited string) {
		n.t.Helper()
		_, err := io.WriteString(conn, text)
		want.NoError(n.t, err)
		for lines.Scan() {
			if strings.Contains(lines.Text(), awaited) {
				return
			}
		}
		n.t.Fatalf("%q never came: %v", awaited, lines.Err())
	}
	exchange(`CONNECT {"verbose":false,"headers":true,"auth_token":"`+token+"\"}\r\nPING\r\n", "PONG")
	return exchange
}

func arrival[T any](n *node, from <-chan T) (value T) {
	n.t.Helper()
	select {
	case value = <-from:
	case <-n.ctx.Done():
		n.t.Fatal("nothing came")
	}
	return value
}

// ask takes a header as names and values in turn, and returns a coded reply as an error.
func (p *peer) ask(subject, body string, header ...string) ([]byte, error) {
	p.t.Helper()
	msg := nats.NewMsg(subject)
	for msg.Data = []byte(body); len(header) > 0; header = header[2:] {
		msg.Header.Set(header[0], header[1])
	}
	reply, err := p.RequestMsgWithContext(p.n.ctx, msg)
	want.NoError(p.t, err)
	if code := reply.Header.Get("Nats-Service-Error"); code != "" {
		var failure protocol.ErrorBody
		want.NoError(p.t, json.Unmarshal(reply.Data, &failure))
		want.Equal(p.t, string(failure.Error.Code), code)
		_, err := strconv.Atoi(reply.Header.Get("Nats-Service-Error-Code"))
		want.NoError(p.t, err)
		return nil, failure.Error
	}
	return reply.Data, nil
}

func (p *peer) publish(eventType, body string, header ...string) (published protocol.Published) {
	p.t.Helper()
	answer, err := p.ask(protocol.SubjectPublish+eventType, body, header...)
	want.NoError(p.t, err)
	want.NoError(p.t, json.Unmarshal(answer, &published))
	return published
}

func (p *peer) listen(subject string) *nats.Subscription {
	p.t.Helper()
	subscription, err := p.SubscribeSync(subject)
	want.NoError(p.t, err)
	want.NoError(p.t, p.Flush())
	return subscription
}

func (p *peer) next(subscription *nats.Subscription) *nats.Msg {
	p.t.Helper()
	msg, err := subscription.NextMsgWithContext(p.n.ctx)
	want.NoError(p.t, err)
	return msg
}

func (p *peer) decode(body []byte) (event received) {
	p.t.Helper()
	want.NoError(p.t, json.Unmarshal(body, &event))
	return event
}

// streamThrough reads the stream from its start to the event at a position.
func (p *peer) streamThrough(position uint64) (all []received) {
	p.t.Helper()
	consumer, err := p.js.OrderedConsumer(p.n.ctx, protocol.StreamEvents, jetstream.OrderedConsumerConfig{})
	want.NoError(p.t, err)
	messages, err := consumer.Messages()
	want.NoError(p.t, err)
	defer messages.Stop()
	for len(all) == 0 || all[len(all)-1].Position < position {
		msg, err := messages.Next(jetstream.NextContext(p.n.ctx))
		want.NoError(p.t, err)
		all = append(all, p.decode(msg.Data()))
	}
	return all
}

func positionsOf(all []received) (positions []uint64) {
	for _, event := range all {
		positions = append(positions, event.Position)
	}
	return positions
}

func (n *node) lastPosition() uint64 {
	n.t.Helper()
	status, err := n.Status(n.ctx)
	want.NoError(n.t, err)
	return status.Position
}
