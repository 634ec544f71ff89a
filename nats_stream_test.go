package berth_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
)

func TestThoseWhoAskForNewEventsGetNoBackfill(t *testing.T) {
	n := startNode(t, berth.Config{})
	token := n.natsToken("eve", events.RoleAuditor)
	// The second time, the stream exists and has fallen behind.
	for range 2 {
		for range 20 {
			_, err := n.Publish(n.ctx, protocol.PublishRequest{Type: "old"})
			want.NoError(t, err)
		}
		n.restart()
		eve := n.dialNATS(token)
		plain := eve.listen("berth.events.>")
		consumer, err := eve.js.OrderedConsumer(n.ctx, protocol.StreamEvents, jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverNewPolicy})
		want.NoError(t, err)
		messages, err := consumer.Messages()
		want.NoError(t, err)
		published, err := n.Publish(n.ctx, protocol.PublishRequest{Type: "my.host:new"})
		want.NoError(t, err)

		heard := eve.next(plain)
		stored, err := messages.Next(jetstream.NextContext(n.ctx))
		want.NoError(t, err)
		messages.Stop()
		want.Equal(t, []string{heard.Subject, stored.Subject()}, []string{"berth.events.published.all.my~host:new", heard.Subject})
		want.Equal(t, string(stored.Data()), string(heard.Data))
		want.Equal(t, positionsOf(eve.streamThrough(published.Position)), upTo(published.Position))
		want.NoError(t, eve.js.DeleteConsumer(n.ctx, protocol.StreamEvents, consumer.CachedInfo().Name))
		eve.Close()
	}
}

func TestDurableConsumersGoOnWhereTheyLeftOff(t *testing.T) {
	n := startNode(t, berth.Config{})
	token := n.natsToken("ci", events.RolePublisher)
	ci := n.dialNATS(token)
	for name, deliverTo := range map[string]string{"pull": "", "push": "pushed"} {
		config := `{"durable_name":"` + name + `","ack_policy":"explicit","deliver_subject":"` + deliverTo + `"}`
		_, err := ci.ask("$JS.API.CONSUMER.CREATE.BERTH_EVENTS."+name, `{"stream_name":"BERTH_EVENTS","config":`+config+`}`)
		want.NoError(t, err)
	}
	absence := func() {
		ci.Close()
		for range 20 { // of which the relay learns that all have left
			_, err := n.Publish(n.ctx, protocol.PublishRequest{Type: "unseen"})
			want.NoError(t, err)
		}
	}
	for _, interrupt := range []func(){absence, n.restart, absence, n.restart} {
		interrupt()
		ci = n.dialNATS(token)
		pushed := ci.listen("pushed")
		position := ci.publish("tick", "").Position
		take := func(msg *nats.Msg) {
			want.Equal(t, ci.decode(msg.Data).Position, position)
			want.NoError(t, msg.AckSync(nats.Context(n.ctx)))
		}
		take(ci.next(pushed))
		pulled, err := ci.RequestWithContext(n.ctx, "$JS.API.CONSUMER.MSG.NEXT.BERTH_EVENTS.pull", nil)
		want.NoError(t, err)
		take(pulled)
	}
}

func TestTheStreamHasNoGapOrRepeatAfterACrashOrDamage(t *testing.T) {
	edit := func(pattern string, change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			files, _ := filepath.Glob(filepath.Join(dir, "*/*/streams/*", pattern))
			want.Equal(t, len(files), 1)
			content, err := os.ReadFile(files[0])
			want.NoError(t, err)
			want.NoError(t, os.WriteFile(files[0], change(content), 0o600))
		}
	}
	flip := func(content []byte) []byte {
		content[len(content)/2] ^= 1
		return content
	}
	for name, harm := range map[string]func(t *testing.T, dir string){
		"a crash":         func(*testing.T, string) {},
		"a lost tail":     edit("msgs/*.blk", func(content []byte) []byte { return content[:len(content)-1500] }),
		"a flipped bit":   edit("msgs/*.blk", flip),
		"broken settings": edit("meta.inf", flip),
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, berth.Config{})
			admin := n.dialNATS(n.token())
			for range 30 {
				admin.publish("before", "")
			}
			admin.streamThrough(n.lastPosition())
			// A copy of files that are open is what a crash leaves.
			dir, image := filepath.Join(n.config.Home, home.NATS), filepath.Join(t.TempDir(), "image")
			for os.CopyFS(image, os.DirFS(dir)) != nil { // as when the consumer goes meanwhile
				want.NoError(t, n.ctx.Err())
				want.NoError(t, os.RemoveAll(image))
			}
			admin.publish("missed", "")
			n.stop()
			harm(t, image)
			want.NoError(t, os.RemoveAll(dir))
			want.NoError(t, os.Rename(image, dir))
			n.start()

			admin = n.dialNATS(n.token())
			last := admin.publish("after", "").Position
			want.Equal(t, positionsOf(admin.streamThrough(last)), upTo(last))
		})
	}
}

func TestAStreamThatCannotBeStoredStopsNothingElse(t *testing.T) {
	n := startNode(t, berth.Config{})
	dir := filepath.Join(n.config.Home, home.NATS)
	want.NoError(t, os.WriteFile(dir, nil, 0o600))
	n.restart()
	admin := n.dialNATS(n.token())
	_, err := admin.js.Stream(n.ctx, protocol.StreamEvents)
	if err == nil {
		t.Fatal("a stream was stored in a file")
	}
	want.Contains(t, err.Error(), "berth cannot open BERTH_EVENTS")
	last := admin.publish("fine", "").Position

	want.NoError(t, os.Remove(dir))
	want.Equal(t, positionsOf(admin.streamThrough(last)), upTo(last))
}
