package logstore

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berthworks/berth/internal/engine"
)

const (
	// StreamName is the JetStream stream that holds the log.
	StreamName = "BERTH_LOG"
	// The subject is literal, since an expectation on a wildcard does not conflict with a write that is in flight.
	logSubject = "berth.log.0"
)

// soleStream is an engine.Log in a stream that has no other replica. Its server must sync every write.
type soleStream struct {
	conn *nats.Conn
	js   jetstream.JetStream
}

// openSoleStream opens the log's stream. If there is none, it creates one only if it may.
func openSoleStream(ctx context.Context, conn *nats.Conn, mayCreate bool) (*soleStream, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	_, err = js.Stream(ctx, StreamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) && mayCreate {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{
			Name: StreamName, Subjects: []string{logSubject}, Storage: jetstream.FileStorage, Replicas: 1,
			DenyDelete: true, DenyPurge: true, Discard: jetstream.DiscardNew, AllowDirect: true,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", StreamName, err)
	}
	return &soleStream{conn: conn, js: js}, nil
}

// Append implements engine.Log.
func (l *soleStream) Append(ctx context.Context, number uint64, commit []byte) error {
	ack, err := l.js.Publish(ctx, logSubject, commit, jetstream.WithExpectLastSequence(number-1), jetstream.WithRetryAttempts(0))
	switch {
	case err != nil:
		return err
	case ack.Sequence != number:
		return fmt.Errorf("commit %d was acknowledged as message %d", number, ack.Sequence)
	}
	return nil
}

// Last implements engine.Log.
func (l *soleStream) Last(ctx context.Context) (uint64, error) {
	stream, err := l.js.Stream(ctx, StreamName)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.LastSeq, nil
}

// Read implements engine.Log with a batched direct get. Unlike a consumer it writes nothing, so it works on a full disk.
func (l *soleStream) Read(ctx context.Context, from uint64, limit int) ([]engine.Record, error) {
	return readDirectWithin(ctx, l.conn, directGet, from, limit, math.MaxInt64) // there is no other replica to ask
}

// offer sends a commit and waits for nothing. The next Append that succeeds shows that all before it were stored.
func (l *soleStream) offer(commit []byte) error { return l.conn.Publish(logSubject, commit) }
