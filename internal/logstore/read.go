package logstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/internal/reread"
)

const (
	// maxReadBytes ends a Read early, which bounds the memory of a reader.
	maxReadBytes = 2 << 20
	// readSilence is how long a replica may say nothing before another is asked.
	readSilence = time.Second
)

var errSilent = errors.New("a replica did not answer")

// Read implements engine.Log. The nearest replica answers if it has commit from, and otherwise the others are asked. The
// answer lacks that commit only if the log ends before it or every replica has lost it. A reader that has rejected an
// answer gets the next from another replica.
func (c *cluster) Read(ctx context.Context, from uint64, limit int) ([]engine.Record, error) {
	rejected := reread.Rejected(ctx)
	if rejected == 0 {
		if records, _ := readDirect(ctx, c.conn, aboutLog(server.JSDirectMsgGetT), from, limit); startsAt(records, from) {
			return c.unbroken(records), nil
		}
	}
	info, err := c.info(ctx)
	if err != nil || from > info.State.LastSeq && from > c.reached.Load() {
		return nil, err
	}
	servers := holders(info)
	if len(servers) == 0 {
		return readDirect(ctx, c.conn, aboutLog(server.JSDirectMsgGetT), from, limit)
	}
	if rejected > 0 {
		slices.Sort(servers)
	}
	var failure error
	for i := range servers {
		name := servers[(rejected+i)%len(servers)]
		records, err := c.readFrom(ctx, name, from, limit)
		if startsAt(records, from) {
			return c.unbroken(records), nil
		}
		if err != nil {
			failure = fmt.Errorf("reading commit %d from %s: %w", from, name, err)
		}
	}
	return nil, failure
}

func startsAt(records []engine.Record, number uint64) bool {
	return len(records) > 0 && records[0].Number == number
}

// unbroken cuts records off at their first gap, which the next Read fills from another replica.
func (c *cluster) unbroken(records []engine.Record) []engine.Record {
	n := 1
	for n < len(records) && records[n].Number == records[n-1].Number+1 {
		n++
	}
	c.saw(records[n-1].Number)
	return records[:n]
}

// readDirect makes a batched direct get. With an error it returns what came before.
func readDirect(ctx context.Context, conn *nats.Conn, subject string, from uint64, limit int) ([]engine.Record, error) {
	request := apiRequest(subject, server.JSApiMsgGetRequest{Seq: from, Batch: limit, MaxBytes: maxReadBytes})
	request.Reply = conn.NewInbox()
	replies := make(chan *nats.Msg, limit+1)
	subscription, err := conn.ChanSubscribe(request.Reply, replies)
	if err != nil {
		return nil, err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	if err := conn.PublishMsg(request); err != nil {
		return nil, err
	}
	silence := time.NewTimer(readSilence)
	defer silence.Stop()
	for records := []engine.Record(nil); ; silence.Reset(readSilence) {
		select {
		case <-ctx.Done():
			return records, ctx.Err()
		case <-silence.C:
			return records, errSilent
		case reply := <-replies:
			switch status := reply.Header.Get("Status"); status {
			case "":
				number, err := strconv.ParseUint(reply.Header.Get(server.JSSequence), 10, 64)
				if err != nil {
					return records, errSilent
				}
				records = append(records, engine.Record{Number: number, Stored: reply.Data})
			case "204", "404": // the end of the batch; nothing at or after from
				return records, nil
			default:
				return records, fmt.Errorf("%w: status %s %s", errSilent, status, reply.Header.Get("Description"))
			}
		}
	}
}
