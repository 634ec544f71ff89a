package logstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/reread"
)

const (
	// maxReadBytes ends a Read early, which bounds the memory of a reader.
	maxReadBytes = 2 << 20
	// readSilence is how long a replica may say nothing before another is asked.
	readSilence = time.Second

	directGet = "$JS.API.DIRECT.GET." + StreamName
)

var errSilent = errors.New("a replica did not answer")

// Read implements engine.Log. If the first replica that it asks lacks commit from, it asks the others. The answer lacks
// that commit only if the log ends before it or every replica has lost it. A reader that has rejected an answer gets the
// next from another replica.
func (c *cluster) Read(ctx context.Context, from uint64, limit int) ([]engine.Record, error) {
	if reread.Rejected(ctx) == 0 {
		records, _ := readDirect(ctx, c.conn, directGet, from, limit)
		if n := len(records); n > 0 && records[n-1].Number != from+uint64(n-1) && c.onGap != nil {
			c.onGap()
		}
		if startsAt(records, from) {
			return c.unbroken(records), nil
		}
	}
	info, err := c.info(ctx)
	if err != nil || from > info.State.LastSeq && from > c.reached.Load() {
		return nil, err
	}
	records, err := c.readElsewhere(ctx, info, from, limit)
	if !startsAt(records, from) {
		return nil, err
	}
	return c.unbroken(records), nil
}

// readInTurn asks the leader and then each follower. After a rejection it starts with the next in the order of their names.
func (r *Replica) readInTurn(ctx context.Context, info *server.StreamInfo, from uint64, limit int) (_ []engine.Record, failure error) {
	servers, rejected := holders(info), reread.Rejected(ctx)
	if rejected > 0 {
		slices.Sort(servers)
	}
	for i := range servers {
		name := servers[(rejected+i)%len(servers)]
		records, err := r.readFromPeer(ctx, name, from, limit)
		if startsAt(records, from) {
			return records, nil
		}
		if err != nil {
			failure = fmt.Errorf("reading commit %d from %s: %w", from, name, err)
		}
	}
	return nil, failure
}

// samples is how often a stock cluster is asked before its replicas are taken to have no other answer. One of three is
// left out once in a million times.
const samples = 34

// readBySampling asks the leader, and then makes direct gets, each of which NATS gives to a replica at random. After a
// rejection it collects the answers that differ, and takes them in turn.
func (x *External) readBySampling(ctx context.Context, _ *server.StreamInfo, from uint64, _ int) ([]engine.Record, error) {
	rejected := reread.Rejected(ctx)
	var answers []engine.Record
	records, err := x.readFromLeader(ctx, from)
	for i := 0; ; i++ {
		if startsAt(records, from) {
			answers = append(answers, records[0])
		}
		if err != nil || i == samples || len(answers) > 0 && rejected == 0 {
			break
		}
		records, err = readDirect(ctx, x.conn, directGet, from, 1)
	}
	if len(answers) == 0 {
		return nil, err
	}
	byBytes := func(a, b engine.Record) int { return bytes.Compare(a.Stored, b.Stored) }
	slices.SortFunc(answers, byBytes)
	answers = slices.CompactFunc(answers, func(a, b engine.Record) bool { return byBytes(a, b) == 0 })
	return []engine.Record{answers[rejected%len(answers)]}, nil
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

// readFromLeader gets one commit, or none if the leader lacks it.
func (c *cluster) readFromLeader(ctx context.Context, number uint64) (records []engine.Record, err error) {
	request := apiRequest(aboutLog(server.JSApiMsgGetT), server.JSApiMsgGetRequest{Seq: number})
	err = insist(ctx, c.conn, request, readSilence, func(reply []byte) (verdict, error) {
		var response server.JSApiMsgGetResponse
		switch err := json.Unmarshal(reply, &response); {
		case err != nil:
			return settled, err
		case response.Message != nil:
			records = []engine.Record{{Number: response.Message.Sequence, Stored: response.Message.Data}}
		case response.Error != nil && !server.IsNatsErr(response.Error, server.JSNoMessageFoundErr):
			return judgeRefusal(response.Error)
		}
		return settled, nil
	})
	return records, err
}

// readDirect makes a batched direct get. With an error it returns what came before.
func readDirect(ctx context.Context, conn *nats.Conn, subject string, from uint64, limit int) ([]engine.Record, error) {
	return readDirectWithin(ctx, conn, subject, from, limit, readSilence)
}

func readDirectWithin(ctx context.Context, conn *nats.Conn, subject string, from uint64, limit int, longestSilence time.Duration) ([]engine.Record, error) {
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
	silence := time.NewTimer(longestSilence)
	defer silence.Stop()
	for records := []engine.Record(nil); ; silence.Reset(longestSilence) {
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
