package natsapi

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func TestAStreamBeginsWithinSevenDaysAnd100000Events(t *testing.T) {
	const week, margin = 7 * 24 * time.Hour, 10 * time.Minute
	rig := testrig.On(t, testrig.NewLog(t))
	rig.Clock.Advance(time.Now().Truncate(time.Second).Add(-week - margin).Sub(rig.Clock.Now()))
	rig.Start()
	rig.Enrol("old", events.RoleMember)
	rig.Clock.Advance(2 * margin)
	rig.Enrol("young", events.RoleMember)
	young := rig.Events(engine.Filter{Since: rig.Clock.Now()})[0].Position

	s := &service.Service{Engine: rig.Engine}
	s.OpenSessions("token")
	defer func() { want.NoError(t, s.CloseSessions()) }()
	d, err := Open(Config{Service: s, Dir: t.TempDir(), Host: "127.0.0.1", LowDisk: func() error { return nil }, Logger: testrig.Quiet})
	want.NoError(t, err)
	defer d.Close()

	// Only where it begins depends on the log's length, so no log of that length is needed.
	for end, after := range map[uint64]uint64{99_999: 0, 100_000: 0, 100_001: 1} {
		a, err := d.accountOf(t.Context(), s.Owner())
		want.NoError(t, err)
		opened, err := a.openStream(end)
		want.NoError(t, err)
		want.Equal(t, opened.through, after)
		a.relay.shut()
		want.NoError(t, d.discard(a.space.Name))
	}

	conn, err := nats.Connect("", nats.InProcessServer(d.server), nats.Token("token"), nats.Timeout(time.Minute))
	want.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	want.NoError(t, err)
	stored, err := js.Stream(t.Context(), protocol.StreamEvents)
	want.NoError(t, err)
	kept := stored.CachedInfo().Config
	want.Equal(t, []any{kept.MaxAge, kept.MaxMsgs, kept.MaxBytes}, []any{week, int64(100_000), int64(64 << 20)})
	consumer, err := stored.OrderedConsumer(t.Context(), jetstream.OrderedConsumerConfig{})
	want.NoError(t, err)
	_, err = consumer.Next(jetstream.FetchMaxWait(time.Minute))
	want.NoError(t, err)
	first, err := positionAt(t.Context(), stored, 1)
	want.Equal(t, []any{first, err}, []any{young, nil})
}
