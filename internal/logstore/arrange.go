package logstore

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berthworks/berth/internal/timespan"
)

const (
	fewReplicas  = 3
	manyReplicas = 5
)

// Create makes the log, with three replicas, if the cluster has none. It waits up to 20 s for servers that have just met.
func (r *Replica) Create(ctx context.Context) error { return r.createPatiently(ctx, fewReplicas) }

func (c *cluster) createPatiently(ctx context.Context, replicas int) error {
	for end := time.Now().Add(2 * changeTimeout); ; {
		if err := c.create(ctx, replicas); err == nil || time.Now().After(end) || !timespan.Pause(ctx, askAgain) {
			return err
		}
	}
}

// Arrange takes one step toward a log that lies on the named servers alone: on five if there are five, and else on three.
func (r *Replica) Arrange(ctx context.Context, servers []string) error {
	if len(servers) < 2 || !slices.Contains(servers, r.config.Node) {
		return fmt.Errorf("the log needs this server, %s, and at least one more, and cannot be arranged on %v", r.config.Node, servers)
	}
	info, err := r.info(ctx)
	if err != nil {
		return err
	}
	metaLeader, members, err := r.members(ctx)
	if err != nil {
		return err
	}
	staying := map[string]bool{}
	for _, name := range servers {
		staying[peerID(name)] = true
	}
	live := 0
	for _, member := range members {
		if staying[member.Peer] && isHeard(member) {
			live++
		}
	}
	for _, member := range members {
		if staying[member.Peer] {
			continue
		}
		if live <= (len(members)-1)/2 || !survivesWithout(info, member.Peer) {
			return fmt.Errorf("server %s stays a member of the log's cluster until enough of the others are up to date", member.Name)
		}
		if err := r.vouch(ctx, info.Cluster.Leader); err != nil {
			return err
		}
		return r.dismiss(ctx, member, info.Cluster.Leader, metaLeader)
	}
	config := info.Config
	switch {
	case info.Cluster.Desired != nil: // the last step is still under way
		return nil
	case len(servers) < manyReplicas && config.Replicas != fewReplicas:
		config.Replicas = fewReplicas
	case live >= manyReplicas && config.Replicas != manyReplicas:
		if err := r.vouch(ctx, info.Cluster.Leader); err != nil {
			return err
		}
		config.Replicas = manyReplicas
	default:
		return nil
	}
	return change(ctx, r.conn, aboutLog(server.JSApiStreamUpdateT), config)
}

// survivesWithout reports whether a majority of the replicas that would be left are up to date.
func survivesWithout(info *server.StreamInfo, leaving string) bool {
	left, current := 0, 0
	if peerID(info.Cluster.Leader) != leaving {
		left, current = 1, 1
	}
	for _, peer := range info.Cluster.Replicas {
		if peer.Peer != leaving && !peer.Pending {
			if left++; keepsUp(peer) {
				current++
			}
		}
	}
	return current > left/2
}

// dismiss takes a server out of the meta group, on which JetStream gives its replica to another. A server that leads
// hands over first, or the rest would wait for an election.
func (r *Replica) dismiss(ctx context.Context, member *server.PeerInfo, streamLeader, metaLeader string) error {
	if member.Name == streamLeader {
		return change(ctx, r.conn, aboutLog(server.JSApiStreamLeaderStepDownT), nil)
	}
	if member.Name == metaLeader {
		return change(ctx, r.system, server.JSApiLeaderStepDown, nil)
	}
	return change(ctx, r.system, server.JSApiRemoveServer, server.JSApiMetaServerRemoveRequest{Peer: member.Peer})
}

// members lists the meta group as its leader sees it.
func (r *Replica) members(ctx context.Context) (leader string, members []*server.PeerInfo, err error) {
	request := apiRequest("$SYS.REQ.SERVER.PING.JSZ", server.JSzOptions{LeaderOnly: true})
	err = insist(ctx, r.system, request, patience, func(reply []byte) (verdict, error) {
		var response server.ServerAPIJszResponse
		if err := json.Unmarshal(reply, &response); err != nil || response.Data == nil || response.Data.Meta == nil ||
			response.Data.Meta.Leader != response.Server.Name {
			return pending, errNoQuorum
		}
		leader, members = response.Data.Meta.Leader, response.Data.Meta.Replicas
		members = append(members, &server.PeerInfo{Name: leader, Peer: peerID(leader), Current: true})
		return settled, nil
	})
	return leader, members, err
}

// peerID is what Raft calls a server. NATS forgets the name of one that it has not met since it started.
func peerID(name string) string {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	sum := sha256.Sum256([]byte(name))
	id := sum[:8]
	for i, b := range id {
		id[i] = digits[int(b)%len(digits)]
	}
	return string(id)
}

// Leads reports whether this server leads the stream.
func (r *Replica) Leads() bool {
	return r.running.Load().JetStreamIsStreamLeader(account, StreamName)
}

// Attract asks the stream's leader to hand over to this server, and waits for that. It does nothing if this server leads,
// or has no replica that is sound and up to date.
func (r *Replica) Attract(ctx context.Context) error {
	if r.Leads() || r.damaged.Load() {
		return nil
	}
	info, err := r.info(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(info.Cluster.Replicas, func(peer *server.PeerInfo) bool { return peer.Name == r.config.Node && keepsUp(peer) }) {
		return nil
	}
	if err := r.handTo(ctx, r.config.Node); err != nil {
		return err
	}
	if !await(ctx, r.Leads) {
		return fmt.Errorf("the lead of the log did not pass to %s", r.config.Node)
	}
	return nil
}

func (r *Replica) handTo(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return change(ctx, r.conn, aboutLog(server.JSApiStreamLeaderStepDownT), server.JSApiLeaderStepdownRequest{Placement: &server.Placement{Preferred: name}})
}

// await polls for a change of leader, of which NATS tells nobody in the process.
func await(ctx context.Context, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		if !timespan.Pause(ctx, refusedPause/4) {
			return false
		}
	}
	return true
}

// handOver passes on whatever this server leads, and stays to vote for its successors, who may need that vote.
func (r *Replica) handOver() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	now := r.running.Load()
	if !now.Running() || now.NumRemotes() == 0 {
		return
	}
	if r.Leads() && now.JetStreamStepdownStream(account, StreamName) == nil {
		await(ctx, func() bool { group := now.group(); return group.Leader != "" && group.Leader != group.ID })
	}
	if now.JetStreamIsLeader() && change(ctx, r.system, server.JSApiLeaderStepDown, nil) == nil {
		_, _, _ = r.members(ctx)
	}
}
