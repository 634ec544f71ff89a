package logstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/internal/engine"
)

const (
	// patience is how long a call waits for a leader. It covers a hand-over, and leaves an election to the caller's retries.
	patience = 1500 * time.Millisecond
	// A request is repeated after askAgain of silence, since one that went to a dead leader is never answered, and after
	// refusedPause if it was turned away.
	askAgain     = 250 * time.Millisecond
	refusedPause = 20 * time.Millisecond
	// heardWithin is how recently a leader must have heard from a follower to count on it. Heartbeats are a second apart.
	heardWithin = 3 * time.Second
	// changeTimeout bounds a change to the stream or to its servers.
	changeTimeout = 10 * time.Second
)

var (
	// ErrNoStream says that the cluster works and has no log yet.
	ErrNoStream = errors.New("the cluster has no stream " + StreamName)

	errNoQuorum = engine.ErrNoQuorum
)

// cluster is an engine.Log on a replicated stream, whoever runs its servers.
type cluster struct {
	conn *nats.Conn
	// readElsewhere finds a commit that the log has, and the first answer lacked or had wrong.
	readElsewhere func(ctx context.Context, info *server.StreamInfo, from uint64, limit int) ([]engine.Record, error)
	// onGap, if set, is told when the first answer skips a commit.
	onGap func()
	// reached is the highest commit that this process has seen stored.
	reached atomic.Uint64
}

func (c *cluster) saw(number uint64) {
	for known := c.reached.Load(); number > known && !c.reached.CompareAndSwap(known, number); {
		known = c.reached.Load()
	}
}

// verdict is what a reply means for the request that insist repeats.
type verdict int

const (
	settled verdict = iota
	refused         // ask again soon
	pending         // a better reply may be on its way
)

// insist sends a request that is safe to repeat until judge settles it or the time is up, and returns judge's last error.
// All tries share an inbox, so a slow answer to an early one counts.
func insist(ctx context.Context, conn *nats.Conn, request *nats.Msg, within time.Duration, judge func([]byte) (verdict, error)) error {
	replies := make(chan *nats.Msg, 16)
	request.Reply = conn.NewInbox()
	subscription, err := conn.ChanSubscribe(request.Reply, replies)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	giveUp, again := time.NewTimer(within), time.NewTimer(askAgain)
	defer giveUp.Stop()
	defer again.Stop()
	failure := errNoQuorum
	send := func() {
		again.Reset(askAgain)
		if err := conn.PublishMsg(request); err != nil {
			failure = fmt.Errorf("NATS cannot be reached: %w", err)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	for send(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp.C:
			return failure
		case <-again.C:
			send()
		case reply := <-replies:
			outcome, err := refused, errNoQuorum
			if len(reply.Data) > 0 { // else nobody listens
				outcome, err = judge(reply.Data)
			}
			if outcome == settled {
				return err
			}
			if failure = err; outcome == refused {
				again.Reset(refusedPause)
			}
		}
	}
}

func apiRequest(subject string, body any) *nats.Msg {
	request := nats.NewMsg(subject)
	if body != nil {
		request.Data, _ = json.Marshal(body) // which the server's own request types cannot fail
	}
	return request
}

func aboutLog(subject string) string { return fmt.Sprintf(subject, StreamName) }

// judgeRefusal tells an error that the next leader may not repeat from a final one.
func judgeRefusal(refusal *server.ApiError) (verdict, error) {
	switch server.ErrorIdentifier(refusal.ErrCode) {
	case server.JSStreamNotFoundErr:
		return settled, ErrNoStream
	case server.JSClusterNotAvailErr, server.JSClusterNotLeaderErr, server.JSStreamOfflineErr:
		return refused, fmt.Errorf("%w: %w", errNoQuorum, refusal)
	}
	return settled, refusal
}

// change makes a request that must not be repeated blindly.
func change(ctx context.Context, conn *nats.Conn, subject string, body any) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	reply, err := conn.RequestMsgWithContext(ctx, apiRequest(subject, body))
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	var response server.ApiResponse
	if err := json.Unmarshal(reply.Data, &response); err != nil {
		return err
	}
	if response.Error != nil {
		return fmt.Errorf("%s: %w", subject, response.Error)
	}
	return nil
}

// info returns the stream as its leader sees it. A follower answers too while it knows of no leader, and a leader that
// is cut off goes on answering for ten seconds or more, so neither is believed.
func (c *cluster) info(ctx context.Context) (info *server.StreamInfo, err error) {
	reached := c.reached.Load()
	err = insist(ctx, c.conn, apiRequest(aboutLog(server.JSApiStreamInfoT), nil), patience, func(reply []byte) (verdict, error) {
		var response server.JSApiStreamInfoResponse
		if err := json.Unmarshal(reply, &response); err != nil {
			return settled, err
		}
		if response.Error != nil {
			return judgeRefusal(response.Error)
		}
		if response.StreamInfo == nil || !isFromLeader(response.Cluster) {
			return refused, errNoQuorum
		}
		if info = response.StreamInfo; info.State.LastSeq < reached {
			return refused, errBehindUs
		}
		return settled, nil
	})
	if errors.Is(err, errBehindUs) {
		// It has had time to catch up or be deposed, so the loss is real, and the engine must learn of it.
		return info, nil
	}
	return info, err
}

var errBehindUs = errors.New("the log's leader lacks commits that were stored")

func isFromLeader(group *server.ClusterInfo) bool {
	if group == nil { // a server on its own
		return true
	}
	members, heard := 1, 1
	for _, peer := range group.Replicas {
		if peer.Name == group.Leader { // the list leaves out whoever made it
			return false
		}
		if !peer.Pending {
			members++
		}
		if !peer.Pending && isHeard(peer) {
			heard++
		}
	}
	return group.Leader != "" && heard > members/2
}

func isHeard(peer *server.PeerInfo) bool {
	return (peer.Active > 0 || peer.Current) && peer.Active < heardWithin
}

// holders names the servers that have a replica, the leader first.
func holders(info *server.StreamInfo) []string {
	if info.Cluster == nil {
		return nil
	}
	names := []string{info.Cluster.Leader}
	for _, peer := range info.Cluster.Replicas {
		names = append(names, peer.Name)
	}
	return names
}

// Last implements engine.Log.
func (c *cluster) Last(ctx context.Context) (uint64, error) {
	info, err := c.info(ctx)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

func commitMessage(number uint64, commit []byte) *nats.Msg {
	return &nats.Msg{Subject: logSubject, Data: commit, Header: nats.Header{server.JSExpectedLastSeq: {strconv.FormatUint(number-1, 10)}}}
}

// Append implements engine.Log. It sends the commit again when a leader is silent, which is safe because only one try can
// find the place free. No try has a message ID, so none is ever answered as a duplicate.
func (c *cluster) Append(ctx context.Context, number uint64, commit []byte) error {
	return insist(ctx, c.conn, commitMessage(number, commit), patience, func(reply []byte) (verdict, error) {
		err := checkAck(reply, number)
		var refusal *server.ApiError
		switch {
		case err == nil:
			c.saw(number)
			return settled, nil
		case !errors.As(err, &refusal):
			return settled, err
		case isPlaceTaken(refusal):
			return c.judgeTakenPlace(ctx, number, commit, refusal)
		}
		return judgeRefusal(refusal)
	})
}

func checkAck(reply []byte, number uint64) error {
	var ack server.JSPubAckResponse
	switch err := json.Unmarshal(reply, &ack); {
	case err != nil:
		return err
	case ack.Error != nil:
		return ack.Error
	case ack.PubAck == nil || ack.Stream != StreamName || ack.Sequence != number || ack.Duplicate:
		return fmt.Errorf("commit %d was acknowledged with %s", number, reply)
	}
	return nil
}

func isPlaceTaken(refusal *server.ApiError) bool {
	return slices.Contains([]server.ErrorIdentifier{
		server.JSStreamWrongLastSequenceErrF, server.JSStreamWrongLastSequenceConstantErr, server.JSStreamDuplicateMessageConflict,
	}, server.ErrorIdentifier(refusal.ErrCode))
}

// judgeTakenPlace finds out who has the place. A leader counts what it has only proposed, which may be an earlier try of
// this very commit, and may yet be stored or dropped.
func (c *cluster) judgeTakenPlace(ctx context.Context, number uint64, commit []byte, refusal error) (verdict, error) {
	last, err := c.Last(ctx)
	switch {
	case err != nil:
		return settled, err
	case last == number-1:
		return pending, refusal
	case last < number:
		return settled, refusal
	}
	if records, err := c.Read(ctx, number, 1); err == nil && startsAt(records, number) && slices.Equal(records[0].Stored, commit) {
		return settled, nil
	}
	return settled, refusal
}

// create makes the stream unless there is one, and waits for its leader.
func (c *cluster) create(ctx context.Context, replicas int) error {
	if _, err := c.info(ctx); !errors.Is(err, ErrNoStream) {
		return err
	}
	err := change(ctx, c.conn, aboutLog(server.JSApiStreamCreateT), server.StreamConfig{
		Name: StreamName, Subjects: []string{logSubject}, Storage: server.FileStorage, Replicas: replicas,
		DenyDelete: true, DenyPurge: true, Discard: server.DiscardNew, AllowDirect: true,
	})
	if err == nil {
		_, err = c.info(ctx)
	}
	return err
}

// Replicas returns how many replicas the log should have, and how many are in touch with its leader and keep up.
func (c *cluster) Replicas(ctx context.Context) (wanted, current int, err error) {
	info, err := c.info(ctx)
	if err != nil {
		return 0, 0, err
	}
	current = 1
	if info.Cluster != nil {
		for _, peer := range info.Cluster.Replicas {
			if keepsUp(peer) {
				current++
			}
		}
	}
	return info.Config.Replicas, min(current, info.Config.Replicas), nil
}

// busyLag is how far behind a follower of a busy log may be at any moment.
const busyLag = 8

func keepsUp(peer *server.PeerInfo) bool {
	return isHeard(peer) && !peer.Offline && !peer.Pending && (peer.Current || peer.Lag > 0 && peer.Lag <= busyLag)
}
