package logstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	lendSubject = "berth.replicas.lend"
	// vouchFor is how long a server stands by a check of its files.
	vouchFor = time.Minute
)

func peerSubject(name, verb string) string { return "berth.replica." + peerID(name) + "." + verb }

// standing is a server's place in the stream's Raft group. It is zero for one that takes no part.
type standing struct {
	Term      uint64 `json:"term"`
	LastTerm  uint64 `json:"last_term"`
	LastIndex uint64 `json:"last_index"`
	Leads     bool   `json:"leads"`
	Damaged   bool   `json:"damaged"`
}

// servePeers answers the other replicas until the connection closes.
func (r *Replica) servePeers(ctx context.Context) error {
	var vouched time.Time
	for subject, handler := range map[string]nats.MsgHandler{
		// No route carries a direct get, so passing it on from here picks this replica.
		peerSubject(r.config.Node, "read"): func(request *nats.Msg) {
			_ = r.conn.PublishRequest(directGet, request.Reply, request.Data)
		},
		peerSubject(r.config.Node, "standing"): func(request *nats.Msg) {
			group := r.running.Load().group()
			answer, _ := json.Marshal(standing{group.Term, group.PTerm, group.PIndex, r.Leads(), r.damaged.Load()})
			_ = request.Respond(answer)
		},
		peerSubject(r.config.Node, "vouch"): func(request *nats.Msg) {
			if time.Since(vouched) > vouchFor && r.inspect(ctx) {
				vouched = time.Now()
			}
			_ = request.Respond(strconv.AppendBool(nil, time.Since(vouched) <= vouchFor && !r.damaged.Load()))
		},
		// This reads the files and not the stream, so it needs no quorum.
		lendSubject: func(request *nats.Msg) {
			if from, err := strconv.ParseUint(string(request.Data), 10, 64); err == nil {
				if lent := lend(r.config.Dir, from); lent != nil {
					_ = request.Respond(lent)
				}
			}
		},
	} {
		if _, err := r.conn.Subscribe(subject, handler); err != nil {
			return err
		}
	}
	return nil
}

func (r *Replica) ask(ctx context.Context, subject string, request []byte, within time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	reply, err := r.conn.RequestWithContext(ctx, subject, request)
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}

func (r *Replica) readFromPeer(ctx context.Context, name string, from uint64, limit int) ([]engine.Record, error) {
	return readDirect(ctx, r.conn, peerSubject(name, "read"), from, limit)
}

func (r *Replica) borrow(ctx context.Context, from uint64) ([]byte, error) {
	lent, err := r.ask(ctx, lendSubject, strconv.AppendUint(nil, from, 10), readSilence)
	if err != nil || len(lent) == 0 {
		return nil, fmt.Errorf("no replica within reach has commit %d", from)
	}
	return lent, nil
}

func (r *Replica) standingOf(ctx context.Context, name string) (s standing) {
	if answer, err := r.ask(ctx, peerSubject(name, "standing"), nil, readSilence); err != nil || json.Unmarshal(answer, &s) != nil {
		return standing{}
	}
	return s
}

// vouch has the leader check its files before it fills a new replica from them, which would inherit any gap.
func (r *Replica) vouch(ctx context.Context, leader string) error {
	answer, err := r.ask(ctx, peerSubject(leader, "vouch"), nil, changeTimeout)
	if err == nil && string(answer) != "true" {
		err = errors.New("they are damaged")
	}
	if err != nil {
		return fmt.Errorf("waiting for %s to check its files of the log: %w", leader, err)
	}
	return nil
}

// othersSuffice returns their leader if a sound server leads, and a majority of the replicas that leaves this one out has
// all of that leader's Raft log. Asked after this server has stopped taking part, it shows that nothing rests on what this
// server once acknowledged, so it may forget that.
func (r *Replica) othersSuffice(ctx context.Context) (leader string, err error) {
	info, err := r.info(ctx)
	if err != nil {
		return "", err
	}
	members := holders(info)
	goal := r.standingOf(ctx, members[0])
	if members[0] == r.config.Node || !goal.Leads || goal.Damaged {
		return "", errors.New("no sound server leads")
	}
	reached := func() bool {
		count := 0
		for _, name := range members {
			if name == r.config.Node {
				continue
			}
			if s := r.standingOf(ctx, name); s.Term == goal.Term && s.LastTerm == goal.LastTerm && s.LastIndex >= goal.LastIndex {
				count++
			}
		}
		return count > len(members)/2
	}
	if !reached() && (!timespan.Pause(ctx, askAgain) || !reached()) {
		return "", errors.New("too few of the other replicas are up to date")
	}
	return members[0], nil
}
