package natsapi

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/internal/want"
)

func TestABacklogIsLimitedOnBothSides(t *testing.T) {
	const patience = time.Minute
	embedded, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, WriteDeadline: patience})
	want.NoError(t, err)
	embedded.Start()
	t.Cleanup(embedded.Shutdown)
	for limit, each := range map[int][]byte{65_536: nil, 32: make([]byte, 1<<20)} {
		conn, err := nats.Connect("", nats.InProcessServer(embedded), nats.Timeout(patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		want.NoError(t, err)
		t.Cleanup(conn.Close)
		a, prefix, stalled := &account{conn: conn, ctx: t.Context()}, nats.NewInbox()+".", make(chan *nats.Subscription, 1)
		want.NoError(t, a.subscribe(prefix, func(msg *nats.Msg) {
			select {
			case stalled <- msg.Sub:
			default:
			}
			<-a.ctx.Done()
		}))
		send := func(count int, body []byte) {
			for range count {
				want.NoError(t, conn.Publish(prefix+"a", body))
			}
			want.NoError(t, conn.FlushTimeout(patience))
		}
		send(limit, each)
		waiting := <-stalled
		wantState := func(swamped bool, dropped int) {
			t.Helper()
			got, err := waiting.Dropped()
			want.NoError(t, err)
			want.Equal(t, []any{isSwamped(waiting), got}, []any{swamped, dropped})
		}
		wantState(false, 0)
		send(1, each)
		wantState(true, 0)
		send(limit-1, each)
		wantState(true, 0)
		send(1, each)
		wantState(true, 1)
	}
}
