package logstore

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
)

const (
	// copyBatch is how many commits are in flight at once. A Read bounds their bytes.
	copyBatch = 1024
	// copyTimeout bounds one batch.
	copyTimeout = time.Minute
	// copyAttempts is how many batches in a row may fail without the copy getting further.
	copyAttempts = 5
)

// pipeline is a log that takes consecutive commits without a round trip for each.
type pipeline interface {
	appendAll(ctx context.Context, records []engine.Record) error
}

// Copy adds to one log what it lacks of another, up to where that ended when Copy began, and returns that number. It
// refuses unless to is a prefix of from. After an error it may be called again.
func Copy(ctx context.Context, from, to engine.Log) (last uint64, err error) {
	have, last, err := checkPrefix(ctx, from, to)
	for failures := 0; err == nil && have < last; {
		var next uint64
		if next, err = copyAfter(ctx, from, to, have, last); err == nil {
			have, failures = next, 0
		} else if failures++; failures < copyAttempts && protocol.CodeOf(err) != protocol.CodeLogDamaged {
			// Part of the batch may have been stored.
			have, _, err = checkPrefix(ctx, from, to)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("copying the log: %w", err)
	}
	return last, nil
}

// checkPrefix returns the ends of both logs. Each commit holds the hash of the one before, so the last stands for all.
func checkPrefix(ctx context.Context, from, to engine.Log) (have, last uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	if have, err = to.Last(ctx); err != nil {
		return 0, 0, err
	}
	if last, err = from.Last(ctx); err != nil || have == 0 {
		return 0, last, err
	}
	if have > last {
		return 0, 0, otherHistory("it has %d commits, and the original has only %d", have, last)
	}
	original, err := readAt(ctx, from, have, 1)
	if err != nil {
		return 0, 0, err
	}
	copied, err := readAt(ctx, to, have, 1)
	if err != nil {
		return 0, 0, err
	}
	if !bytes.Equal(original[0].Stored, copied[0].Stored) {
		return 0, 0, otherHistory("its commit %d differs from the original's", have)
	}
	return have, last, nil
}

func otherHistory(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeHistoryDiffers, "copy into an empty log; neither of these was changed",
		"the log to copy into holds another history: "+format, args...)
}

// readAt returns at least commit from, and no gap.
func readAt(ctx context.Context, log engine.Log, from uint64, limit int) ([]engine.Record, error) {
	records, err := log.Read(ctx, from, limit)
	if err != nil {
		return nil, err
	}
	for i := range max(len(records), 1) {
		if !startsAt(records[i:], from+uint64(i)) {
			return nil, engine.Damaged(from+uint64(i), "it is missing or unreadable")
		}
	}
	return records, nil
}

func copyAfter(ctx context.Context, from, to engine.Log, have, last uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	records, err := readAt(ctx, from, have+1, int(min(last-have, copyBatch)))
	if err != nil {
		return 0, err
	}
	if fast, ok := to.(pipeline); ok && fast.appendAll(ctx, records) == nil {
		return have + uint64(len(records)), nil
	}
	// One at a time, the log deals with a lost leader or a full disk.
	return have + 1, to.Append(ctx, have+1, records[0].Stored)
}

func (c *cluster) appendAll(ctx context.Context, records []engine.Record) error {
	return publishAll(ctx, c.conn, records)
}

func (s *Store) appendAll(ctx context.Context, records []engine.Record) error {
	_, err := use(ctx, s, func(*soleStream) (any, error) { return nil, publishAll(ctx, s.conn, records) })
	return err
}

// publishAll sends each commit with its own expectation, so one that is lost makes all behind it fail.
func publishAll(ctx context.Context, conn *nats.Conn, records []engine.Record) error {
	inbox, acks := conn.NewInbox(), make(chan *nats.Msg, len(records))
	subscription, err := conn.ChanSubscribe(inbox, acks)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	for _, record := range records {
		message := commitMessage(record.Number, record.Stored)
		message.Reply = inbox
		if err := conn.PublishMsg(message); err != nil {
			return err
		}
	}
	for _, record := range records {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(heardWithin):
			return errNoQuorum
		case ack := <-acks:
			if err := checkAck(ack.Data, record.Number); err != nil {
				return err
			}
		}
	}
	return nil
}
