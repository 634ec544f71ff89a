package natslink

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func connect(t *testing.T) *nats.Conn {
	door, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	want.NoError(t, err)
	door.Start()
	t.Cleanup(door.Shutdown)
	nc, err := nats.Connect("", nats.InProcessServer(door))
	want.NoError(t, err)
	t.Cleanup(nc.Close)
	return nc
}

func end(t *testing.T, nc *nats.Conn, in, out string) *Conn {
	c, err := listen(nc, in, out)
	want.NoError(t, err)
	t.Cleanup(func() { _ = c.Leave(nil) })
	return c
}

func TestAWriterWaitsForItsReaderAndNothingChanges(t *testing.T) {
	nc := connect(t)
	a, b := end(t, nc, "a", "b"), end(t, nc, "b", "a")
	data := make([]byte, 3*window+1)
	_, _ = rand.Read(data)
	go func() { _, _ = a.Write(data) }()
	b.mu.Lock()
	for b.received < window && b.err == nil {
		b.changed.Wait()
	}
	b.mu.Unlock()
	a.mu.Lock()
	sent := a.sent
	a.mu.Unlock()
	want.Equal(t, sent, window)
	got := make([]byte, len(data))
	_, err := io.ReadFull(b, got)
	want.NoError(t, err)
	want.Equal(t, bytes.Equal(got, data), true)
}

func TestALostMessageEndsTheLink(t *testing.T) {
	for _, lost := range []string{"two", "three"} { // the last is missed at the next heartbeat
		nc := connect(t)
		a, b := end(t, nc, "a", "lossy"), end(t, nc, "b", "a")
		_, err := nc.Subscribe("lossy", func(msg *nats.Msg) {
			if string(msg.Data[headerSize:]) != lost {
				_ = nc.Publish("b", msg.Data)
			}
		})
		want.NoError(t, err)
		for _, word := range []string{"one", "two", "three"} {
			_, err := a.Write([]byte(word))
			want.NoError(t, err)
		}
		a.start()
		got, err := io.ReadAll(b)
		want.Equal(t, string(got), map[string]string{"two": "one", "three": "onetwo"}[lost])
		want.Equal(t, err != nil && errors.Is(b.Leave(nil), errLost), true)
	}
}

func TestAnEndThatIgnoresTheWindowIsCutOff(t *testing.T) {
	nc := connect(t)
	a, b := end(t, nc, "a", "b"), end(t, nc, "b", "a")
	a.mu.Lock()
	for range window/maxChunk + 1 {
		a.send(frameData, make([]byte, maxChunk))
	}
	a.mu.Unlock()
	<-b.done
	want.Contains(t, b.Leave(nil).Error(), "breaks its rules")
}

func TestBadOpeningsAreRefused(t *testing.T) {
	for request, code := range map[[2]string]protocol.Code{
		{"v1", `{"provider":"p","instance":"i","link":"l","later":1}`}: "",
		{"v2", `{"provider":"p","instance":"i","link":"l"}`}:           protocol.CodeFormatTooNew,
		{"v1", `{"provider":"q","instance":"i","link":"l"}`}:           protocol.CodeForbidden,
		{"v1", `{"provider":"p","instance":"i","link":"a.>"}`}:         protocol.CodeInvalidRequest,
		{"v1", `nonsense`}: protocol.CodeInvalidRequest,
	} {
		_, refusal := parse(&nats.Msg{Subject: Subjects + request[0], Data: []byte(request[1])}, "p")
		if refusal == nil && code != "" || refusal != nil && refusal.Code != code {
			t.Errorf("%v: got %v", request, refusal)
		}
	}
}

// The bytes are those of docs/plugins.md, so that a plug-in of any release is understood.
func TestTheOpeningAndTheFramesOfVersion1(t *testing.T) {
	const zero, three = "\x00\x00\x00\x00\x00\x00\x00\x00", "\x00\x00\x00\x00\x00\x00\x00\x03"
	nc, desk := connect(t), &Desk{}
	_, err := nc.Subscribe(Subjects+"*", func(request *nats.Msg) {
		go desk.Take(t.Context(), nc, request, "p")(func(conn *Conn, opening Opening) *protocol.Error {
			asked := make([]byte, 3)
			_, _ = io.ReadFull(conn, asked)
			_, _ = conn.Write(bytes.ToUpper(asked))
			return &protocol.Error{Code: "code", Message: opening.Instance, Remedy: opening.Release}
		})
	})
	want.NoError(t, err)
	down, err := nc.SubscribeSync("berth.plugin.down.L1")
	want.NoError(t, err)
	answer, err := nc.RequestWithContext(t.Context(), "berth.plugin.open.v1", []byte(`{"provider":"p","instance":"I1","link":"L1","release":"r"}`))
	want.NoError(t, err)
	want.Equal(t, string(answer.Data), "{}")
	want.NoError(t, nc.Publish("berth.plugin.up.L1", []byte("D"+zero+zero+"abc")))
	var frames []string
	for len(frames) < 2 {
		frame, err := down.NextMsgWithContext(t.Context())
		if want.NoError(t, err); len(frame.Data) > headerSize { // and no heartbeat
			frames = append(frames, string(frame.Data))
		}
	}
	want.Equal(t, frames, []string{"D" + zero + three + "ABC", "E" + three + three + `{"error":{"code":"code","message":"I1","remedy":"r"}}`})
}
