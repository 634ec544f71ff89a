package berth_test

import (
	"log/slog"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// talking has a node's messages printed with a test that fails.
func talking(t *testing.T, name string, config berth.Config) berth.Config {
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil)).With("at", name)
	return config
}

func (n *node) invite(role events.NodeRole) string {
	n.t.Helper()
	invitation, err := n.InviteNode(n.ctx, protocol.InviteNodeRequest{Role: role})
	want.NoError(n.t, err)
	return invitation.JoinURL
}

// join adds a node to n's fleet. When the test ends, the fleet's boxes are removed through the first node, before any stops.
func (n *node) join(role events.NodeRole, name string, config berth.Config) *node {
	n.t.Helper()
	config.Fleet.Join, config.Fleet.Name = n.invite(role), name
	config.Home = filepath.Join(n.homes, strconv.Itoa(len(n.others)))
	joined := &node{t: n.t, ctx: n.ctx, config: talking(n.t, name, config)}
	joined.start()
	var err error
	joined.Client, err = client.New(client.Options{Home: config.Home})
	want.NoError(n.t, err)
	n.others = append(n.others, joined)
	return joined
}

// eventually asks again until the answer is yes, for what no event announces.
func (n *node) eventually(what string, holds func() bool) {
	n.t.Helper()
	ticker := backoff.NewTicker(backoff.WithContext(backoff.NewConstantBackOff(50*time.Millisecond), n.ctx))
	defer ticker.Stop()
	for range ticker.C {
		if holds() {
			return
		}
	}
	n.t.Fatalf("%s: never", what)
}

func (n *node) status() protocol.ServerStatus {
	n.t.Helper()
	status, err := n.Status(n.ctx)
	want.NoError(n.t, err)
	return status
}

func (n *node) awaitReplicas(count int) {
	n.t.Helper()
	n.eventually("the replicas are up to date", func() bool { return n.status().Replicas == count })
}
