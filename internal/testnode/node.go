// Package testnode gives the tests of a door an embedded server with real boxes. Their TestMain calls berth.Init first.
package testnode

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// Node is a server, and the admin's client of it.
type Node struct {
	*client.Client
	// Ctx turns a hang into a failure.
	Ctx    context.Context
	Config berth.Config
	Server *berth.Server
	t      testing.TB
	joined []*berth.Server
	homes  string // of those, made first so that it is deleted last
}

// Start starts a server in a new home. When the test ends, its boxes are removed and it is stopped.
func Start(t testing.TB, config berth.Config) *Node {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	config.Home = t.TempDir()
	t.Cleanup(cancel)
	n := &Node{Ctx: ctx, Config: config, t: t, homes: t.TempDir()}
	var err error
	n.Server, err = berth.Start(ctx, config)
	want.NoError(t, err)
	t.Cleanup(func() {
		for _, server := range slices.Backward(n.joined) {
			want.NoError(t, server.Close())
		}
		want.NoError(t, n.Server.Close())
	})
	n.Client, err = client.New(client.Options{Home: config.Home})
	want.NoError(t, err)
	t.Cleanup(func() {
		defer n.Close()
		RemoveBoxes(t, n.Client)
	})
	return n
}

// RemoveBoxes removes all live boxes, which would outlive their server. It has its own time, as a test may have run out of that.
func RemoveBoxes(t testing.TB, admin *client.Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	boxes, err := admin.Boxes(ctx, protocol.BoxListRequest{})
	want.NoError(t, err)
	for _, box := range boxes {
		_, err := admin.Remove(ctx, protocol.RemoveRequest{Box: box.ID, Force: true, Purge: true})
		want.NoError(t, err)
	}
}

// Restart stops the server and starts it again, on the same port.
func (n *Node) Restart() {
	n.t.Helper()
	want.NoError(n.t, n.Server.Close())
	server, err := berth.Start(n.Ctx, n.Config)
	want.NoError(n.t, err)
	n.Server = server
}

// Join adds a node to the server's fleet. When the test ends, the boxes are removed before it stops.
func (n *Node) Join(role events.NodeRole, name string) *berth.Server {
	n.t.Helper()
	invitation, err := n.InviteNode(n.Ctx, protocol.InviteNodeRequest{Role: role})
	want.NoError(n.t, err)
	joined, err := berth.Start(n.Ctx, berth.Config{Home: filepath.Join(n.homes, name), Fleet: berth.FleetConfig{Join: invitation.JoinURL, Name: name}})
	want.NoError(n.t, err)
	n.joined = append(n.joined, joined)
	return joined
}

// Box boots a box, and skips the test on a machine that cannot.
func (n *Node) Box(r protocol.BootRequest) protocol.Box {
	n.t.Helper()
	box, err := n.Boot(n.Ctx, r)
	if protocol.CodeOf(err) == protocol.CodeIsolationUnavailable {
		testenv.Missing(n.t, "a machine that can isolate boxes", err.Error())
	} else if protocol.CodeOf(err) == protocol.CodeCannotEnforce && r.User != "" {
		testenv.Missing(n.t, "a range of ids for a box's users", err.Error())
	}
	want.NoError(n.t, err)
	return box
}

// Token creates a token, and returns its secret.
func (n *Node) Token(name string, role events.Role) string {
	n.t.Helper()
	token, err := n.CreateToken(n.Ctx, protocol.TokenRequest{Name: name, Role: role})
	want.NoError(n.t, err)
	return token.Token
}
