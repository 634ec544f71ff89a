package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// StreamName is the JetStream stream that holds the log.
	StreamName = "BERTH_LOG"
	// The subject is literal, since an expectation on a wildcard does not conflict with a write that is in flight.
	logSubject = "berth.log.0"
	// maxReadBytes ends a Read early, which bounds the memory of a reader.
	maxReadBytes = 2 << 20
)

// JetStream is a Log in a JetStream stream. Its server must sync every write.
type JetStream struct {
	conn *nats.Conn
	js   jetstream.JetStream
}

// OpenJetStream opens the log's stream. If there is none and replicas is above 0, it creates one with that many.
func OpenJetStream(ctx context.Context, conn *nats.Conn, replicas int) (*JetStream, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	_, err = js.Stream(ctx, StreamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) && replicas > 0 {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{
			Name: StreamName, Subjects: []string{logSubject}, Storage: jetstream.FileStorage, Replicas: replicas,
			DenyDelete: true, DenyPurge: true, Discard: jetstream.DiscardNew, AllowDirect: true,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", StreamName, err)
	}
	return &JetStream{conn: conn, js: js}, nil
}

// Append implements Log.
func (l *JetStream) Append(ctx context.Context, number uint64, commit []byte) error {
	ack, err := l.js.Publish(ctx, logSubject, commit, jetstream.WithExpectLastSequence(number-1), jetstream.WithRetryAttempts(0))
	switch {
	case err != nil:
		return err
	case ack.Sequence != number:
		return fmt.Errorf("commit %d was acknowledged as message %d", number, ack.Sequence)
	}
	return nil
}

// Last implements Log.
func (l *JetStream) Last(ctx context.Context) (uint64, error) {
	stream, err := l.js.Stream(ctx, StreamName)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.LastSeq, nil
}

// Read implements Log with a batched direct get. Unlike a consumer it writes nothing, so it works on a full disk.
func (l *JetStream) Read(ctx context.Context, from uint64, limit int) ([]Record, error) {
	inbox := l.conn.NewInbox()
	replies := make(chan *nats.Msg, limit+1)
	subscription, err := l.conn.ChanSubscribe(inbox, replies)
	if err != nil {
		return nil, err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, from, limit, maxReadBytes)
	if err := l.conn.PublishRequest("$JS.API.DIRECT.GET."+StreamName, inbox, request); err != nil {
		return nil, err
	}
	var records []Record
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case reply := <-replies:
			switch status := reply.Header.Get("Status"); status {
			case "":
				number, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
				if err != nil {
					return nil, fmt.Errorf("a message of %s has no sequence: %w", StreamName, err)
				}
				records = append(records, Record{number, reply.Data})
			case "204", "404": // the end of the batch; nothing at or after from
				return records, nil
			default:
				return nil, fmt.Errorf("reading %s: status %s %s", StreamName, status, reply.Header.Get("Description"))
			}
		}
	}
}
