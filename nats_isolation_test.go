package berth_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
)

func TestATokenHearsNothingOfAnother(t *testing.T) {
	n := startNode(t, berth.Config{})
	ana, bob := n.dialNATS(n.natsToken("ana", events.RoleMember)), n.dialNATS(n.natsToken("bob", events.RoleMember))
	everything, inboxes := bob.listen(">"), bob.listen("_INBOX.>")
	_, err := ana.ask("berth.api.box.list", "")
	want.NoError(t, err)
	hers := ana.publish("hers", "{}").Position
	want.Equal(t, positionsOf(ana.streamThrough(hers)), []uint64{hers})

	want.NoError(t, bob.Publish("berth.publish.his", nil))
	first := bob.next(everything)
	want.Equal(t, first.Subject, "berth.events.published.all.his")
	pending, _, _ := inboxes.Pending()
	want.Equal(t, pending, 0)
	his := bob.decode(first.Data).Position
	want.Equal(t, positionsOf(bob.streamThrough(his)), []uint64{his})
}

func TestNoClientReachesTheLogOrChangesTheStream(t *testing.T) {
	n := startNode(t, berth.Config{})
	admin := n.dialNATS(n.token())
	refuseAll := func() {
		for _, subject := range []string{
			"berth.log.0", "berth.events.box.a.removed", "$SYS.REQ.SERVER.PING.CONNZ", "$JS.API.STREAM.CREATE.MINE", "$JS.API.STREAM.PURGE.BERTH_LOG",
			"$JS.API.STREAM.PURGE.BERTH_EVENTS", "$JS.API.STREAM.UPDATE.BERTH_EVENTS", "$JS.API.STREAM.DELETE.BERTH_EVENTS",
			"$JS.API.STREAM.MSG.DELETE.BERTH_EVENTS", "$JS.API.STREAM.RESTORE.BERTH_EVENTS", "_R_.berth.events.box.a.removed",
			"_R_.berth.api.STREAM.DELETE.BERTH_EVENTS", "_R_.berth.held.STREAM.DELETE.BERTH_EVENTS",
		} {
			want.NoError(t, admin.Publish(subject, []byte("{}")))
			want.Contains(t, arrival(n, admin.complaints).Error(), "Permissions Violation for Publish")
		}
	}
	refuseAll() // while the stream is closed, and below once it is open
	_, err := admin.js.Stream(n.ctx, "BERTH_LOG")
	want.Equal(t, errors.Is(err, jetstream.ErrStreamNotFound), true)
	refuseAll()

	stream, err := admin.js.Stream(n.ctx, protocol.StreamEvents)
	want.NoError(t, err)
	ingest := strings.Replace(stream.CachedInfo().Config.Subjects[0], ">", "box.a.removed", 1)
	before := n.lastPosition()
	for _, target := range []string{ingest, "berth.log.0", "berth.events.box.a.removed", "$JS.API.STREAM.DELETE.BERTH_EVENTS", "_R_.berth.api.STREAM.DELETE.BERTH_EVENTS"} {
		for _, request := range []string{"berth.api.server.status", "berth.publish.x", "$SRV.PING", "$JS.API.INFO", "$JS.API.DIRECT.GET.BERTH_EVENTS"} {
			want.NoError(t, admin.PublishRequest(request, target, []byte(`{"seq":1}`)))
		}
		want.NoError(t, admin.PublishMsg(&nats.Msg{Subject: "$SRV.PING", Header: nats.Header{"Nats-Trace-Dest": {target}}}))
		_, err := stream.CreatePushConsumer(n.ctx, jetstream.ConsumerConfig{DeliverSubject: target})
		want.Contains(t, fmt.Sprint(err), "cannot deliver")
	}
	answer, err := admin.ask("$JS.API.CONSUMER.CREATE.BERTH_EVENTS", `{"stream_name":"BERTH_EVENTS","config":{"DIRECT":true,"deliver_subject":"x"}}`)
	want.NoError(t, err)
	want.Contains(t, string(answer), "are for servers")

	// Were these deliveries taken for publishes, each would bring about the next.
	echo, err := stream.CreateConsumer(n.ctx, jetstream.ConsumerConfig{Name: "echo"})
	want.NoError(t, err)
	want.NoError(t, admin.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.BERTH_EVENTS.echo", "berth.publish.echo", []byte(`{"batch":100,"no_wait":true}`)))
	for echo.CachedInfo().Delivered.Stream < before {
		_, err := echo.Info(n.ctx)
		want.NoError(t, err)
	}

	last := admin.publish("last", "").Position
	want.Equal(t, last, before+1)
	want.Equal(t, positionsOf(admin.streamThrough(last)), upTo(last))
}

func upTo(last uint64) (positions []uint64) {
	for position := range last {
		positions = append(positions, position+1)
	}
	return positions
}

func TestTheEndOfATokenCutsItsConnectionsAndDeletesItsStream(t *testing.T) {
	n := startNode(t, berth.Config{})
	stores := func() int {
		found, _ := filepath.Glob(filepath.Join(n.config.Home, home.NATS, "*/*/streams/*"))
		return len(found)
	}
	token := n.natsToken("ana", events.RoleAdmin)
	ana, second := n.dialNATS(token), n.dialNATS(token)
	ana.streamThrough(1)
	want.Equal(t, stores(), 1)
	// The Go client may drop an answer that the end of its connection follows at once.
	n.dialRaw(token)("SUB answer 1\r\nPUB berth.api.token.revoke answer 14\r\n{\"name\":\"ana\"}\r\n", `"revoked"`)
	arrival(n, ana.closed)
	arrival(n, second.closed)
	_, err := nats.Connect(n.server.NATSURL(), nats.Token(token))
	want.Contains(t, fmt.Sprint(err), "Authorization Violation")
	for stores() > 0 {
		want.NoError(t, n.ctx.Err())
		runtime.Gosched()
	}

	// The name's next token starts from what its own role may read.
	ana = n.dialNATS(n.natsToken("ana", events.RolePublisher))
	for _, event := range ana.streamThrough(ana.publish("again", "").Position) {
		want.Equal(t, event.Actor, "ana")
	}
	n.restart()
	_, err = n.RevokeToken(n.ctx, "ana")
	want.NoError(t, err)
	n.restart()
	want.Equal(t, stores(), 0)
}

func TestExpiryCutsANATSConnection(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	// On a slow machine a token can expire before it is used.
	for ttl := int64(1000); ; ttl *= 2 {
		token, err := n.CreateToken(n.ctx, protocol.TokenRequest{Name: fmt.Sprint("brief", ttl), Role: events.RoleMember, TTLMs: ttl})
		want.NoError(t, err)
		closed := make(chan struct{})
		conn, err := nats.Connect(n.server.NATSURL(), nats.Token(token.Token), nats.NoReconnect(), nats.ClosedHandler(func(*nats.Conn) { close(closed) }))
		if err == nil {
			defer conn.Close()
			arrival(n, closed)
			return
		}
	}
}

func TestAStalledSubscriberHoldsNobodyUp(t *testing.T) {
	n := startNode(t, berth.Config{})
	stalled := n.dialRaw(n.natsToken("slow", events.RoleAuditor))
	stalled("SUB berth.events.> 1\r\nPING\r\n", "PONG")

	ci, auditor := n.dialNATS(n.natsToken("ci", events.RolePublisher)), n.dialNATS(n.natsToken("eve", events.RoleAuditor))
	following := auditor.listen("berth.events.published.>")
	large := `"` + strings.Repeat("x", 30<<10) + `"`
	for range 500 { // more than the sockets hold
		position := ci.publish("large", large).Position
		want.Equal(t, auditor.decode(auditor.next(following).Data).Position, position)
	}
}

func TestAFloodIsRefusedLeavesOthersAloneAndEndsWithItsClient(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	box := n.boot(protocol.BootRequest{})
	flood, successor := n.dialNATS(n.token()), n.dialNATS(n.token())
	replies := flood.listen(nats.NewInbox())
	endless := &nats.Msg{
		Subject: "berth.api.exec.run", Reply: replies.Subject, Header: nats.Header{protocol.HeaderRequestKey: {"k"}},
		Data: []byte(`{"box":"` + box.ID + `","args":["sleep","1000"]}`),
	}
	for range 2100 {
		want.NoError(t, flood.PublishMsg(endless))
	}
	want.Contains(t, string(flood.next(replies).Data), `"code":"overloaded"`)
	_, err := n.dialNATS(n.natsToken("bob", events.RoleMember)).ask("berth.api.box.list", "")
	want.NoError(t, err)

	// No smaller than those of the flood, and so refused until they have ended.
	probe := func() error {
		_, err := successor.ask("berth.api.box.list", strings.Repeat(" ", len(endless.Data)))
		return err
	}
	busy := want.Code(t, probe(), protocol.CodeOverloaded)
	flood.Close()
	for retry := time.Tick(time.Duration(busy.RetryAfterMs) * time.Millisecond); probe() != nil; {
		arrival(n, retry)
	}
}

func TestAConnectionThatNeverLogsInIsCut(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.server.NATSURL(), "nats://"))
	want.NoError(t, err)
	defer conn.Close()
	defer context.AfterFunc(n.ctx, func() { _ = conn.Close() })()
	said, err := io.ReadAll(conn)
	want.NoError(t, err)
	want.Contains(t, string(said), "Authentication Timeout")
}
