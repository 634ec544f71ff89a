package providertest

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

var streamPromises = []promise{
	{name: "input and output flow and end", try: echoing, shares: true},
	{name: "output resumes with nothing lost or doubled", try: resumedOutput, shares: true},
	{name: "input that is sent again counts once", try: repeatedInput, shares: true},
	{name: "unread output holds the command back", try: backpressure, shares: true},
}

// session is the client's end of a command's stream, across connections.
type session struct {
	provider.Stream
	box            *box
	id             string
	seen, acked    uint64 // the last output frame, and the last input frame that the box has acknowledged
	stdout, stderr bytes.Buffer
}

func (b *box) stream(cmd provider.Command) *session {
	b.t.Helper()
	cmd.Streamed = true
	b.t.must(b.Start(b.t.ctx, cmd))
	s := &session{box: b, id: cmd.ID}
	s.connect()
	return s
}

func (s *session) connect() {
	t := s.box.t
	stream, err := s.box.Stream(t.ctx, s.id)
	t.must(err)
	context.AfterFunc(t.ctx, func() { _ = stream.Close() })
	s.Stream = stream
}

// receive takes one frame without acknowledging it.
func (s *session) receive() protocol.Frame {
	t := s.box.t
	t.Helper()
	frame, err := s.Receive()
	t.must(err)
	switch {
	case frame.Kind == protocol.FrameAck:
		s.acked = max(s.acked, frame.Seq)
	case frame.Seq > s.seen+1:
		t.Fatalf("frame %d came after frame %d", frame.Seq, s.seen)
	case frame.Seq == s.seen+1 && frame.Kind == protocol.FrameStdout:
		s.seen++
		s.stdout.Write(frame.Data)
	case frame.Seq == s.seen+1:
		s.seen++
		s.stderr.Write(frame.Data)
	}
	return frame
}

func (s *session) send(kind protocol.FrameKind, seq uint64, data []byte) {
	s.box.t.Helper()
	s.box.t.must(s.Send(protocol.Frame{Kind: kind, Seq: seq, Data: data}))
}

func (s *session) readWhile(more func() bool) {
	s.box.t.Helper()
	for more() {
		if frame := s.receive(); frame.Kind != protocol.FrameAck {
			s.send(protocol.FrameAck, frame.Seq, nil)
		}
	}
}

func (s *session) readUntil(ending string) {
	s.box.t.Helper()
	s.readWhile(func() bool { return !bytes.HasSuffix(s.stdout.Bytes(), []byte(ending)) })
}

func echoing(t *trial) {
	b := t.newBox()
	cmd := b.script("cat; echo ended >&2")
	cmd.StreamedInput = true
	s := b.stream(cmd)
	input := randomBytes(3 * protocol.StreamWindow)
	var seq uint64
	for chunk := range slices.Chunk(input, protocol.MaxFrameData) {
		seq++
		s.send(protocol.FrameStdin, seq, chunk)
		s.readWhile(func() bool { return s.acked < seq })
	}
	s.send(protocol.FrameStdinEnd, seq+1, nil)
	s.readWhile(func() bool { return s.stdout.Len() < len(input) || s.stderr.String() != "ended\n" })
	if !bytes.Equal(s.stdout.Bytes(), input) {
		t.Error("the output differs from the input")
	}
	t.wantSummary("stdout", b.wait(s.id).Stdout, input)
}

func resumedOutput(t *trial) {
	b := t.newBox()
	const last = 900_000
	var want strings.Builder
	for n := 1; n <= last; n++ {
		want.WriteString(strconv.Itoa(n) + "\n")
	}
	s := b.stream(b.command("seq", strconv.Itoa(last)))
	for _, interrupt := range []func(){
		func() { t.must(s.Close()) },
		b.acrossRestart,
		func() {}, // the next stream displaces this one
	} {
		goal := s.stdout.Len() + want.Len()/5
		s.readWhile(func() bool { return s.stdout.Len() < goal })
		unacknowledged := s.receive()
		interrupt()
		s.connect()
		if again := s.receive(); again.Seq > unacknowledged.Seq {
			t.Fatalf("frame %d was never acknowledged, but the stream went on with %d", unacknowledged.Seq, again.Seq)
		}
	}
	s.readWhile(func() bool { return s.stdout.Len() < want.Len() })
	if s.stdout.String() != want.String() {
		t.Error("the output differs from what was written")
	}
	t.wantSummary("stdout", b.wait(s.id).Stdout, s.stdout.Bytes())
}

func repeatedInput(t *trial) {
	b := t.newBox()
	cmd := b.command("cat")
	cmd.StreamedInput = true
	s := b.stream(cmd)
	s.send(protocol.FrameStdin, 1, []byte("one\n"))
	s.readUntil("one\n")

	s.connect()
	s.acked = 0
	s.send(protocol.FrameStdin, 1, []byte("one\n"))
	s.readWhile(func() bool { return s.acked < 1 })
	s.send(protocol.FrameStdin, 2, []byte("two\n"))
	s.send(protocol.FrameStdinEnd, 3, nil)
	s.readUntil("two\n")
	t.wantSummary("stdout", b.wait(s.id).Stdout, []byte("one\ntwo\n"))
}

func backpressure(t *trial) {
	b := t.newBox()
	const size = 8 * protocol.StreamWindow
	s := b.stream(b.script("head -c " + strconv.Itoa(size) + " /dev/zero; touch finished"))
	for weight := 0; weight < protocol.StreamWindow-protocol.MaxFrameData-1024; {
		weight += s.receive().Weight()
	}
	for range 10 {
		b.wantOutput("ls", "")
	}
	s.send(protocol.FrameAck, s.seen, nil)
	s.readWhile(func() bool { return s.stdout.Len() < size })
	b.wait(s.id)
	b.wantOutput("ls", "finished\n")
}
