package main

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/natslink"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/workers/remote"
)

const linkLimit, stopLimit = time.Minute, 10 * time.Second

// shownBytes is how much of the plug-in's output comes with a failure.
const shownBytes = 1000

var describeHost = nodelink.Method[nodelink.None, struct {
	Providers []remote.Description `json:"providers"`
}]{Name: "host.describe"}

// standIn is as much of a server as a plug-in meets.
type standIn struct {
	id      string
	links   chan *nodelink.Link
	ended   chan struct{} // once the plug-in has
	current linked
}

// linked is a provider whose Close cuts its link, as the stop of a server does. The plug-in has to come back by itself.
type linked struct {
	*remote.Provider
	link *nodelink.Link
}

func (l linked) Close() error { return l.link.Close() }

func startStandIn(t *testing.T, id string, command []string) *standIn {
	s, token := &standIn{id: id, links: make(chan *nodelink.Link), ended: make(chan struct{})}, rand.Text()
	door, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token, NoSigs: true, NoLog: true})
	must(t, err)
	door.Start()
	t.Cleanup(door.Shutdown)
	nc, err := nats.Connect("", nats.InProcessServer(door), nats.Token(token))
	must(t, err)
	t.Cleanup(nc.Close)
	var desk natslink.Desk
	_, err = nc.Subscribe(natslink.Subjects+"*", func(request *nats.Msg) {
		if serve := desk.Take(t.Context(), nc, request, id); serve != nil {
			go serve(func(conn *natslink.Conn, _ natslink.Opening) *protocol.Error {
				s.offer(t.Context(), nodelink.New(conn, false))
				return nil
			})
		}
	})
	must(t, err)
	must(t, nc.Flush())

	plugin := exec.CommandContext(t.Context(), command[0], command[1:]...)
	plugin.Env = append(os.Environ(), "BERTH_NATS_URL="+door.ClientURL(), "BERTH_TOKEN="+token)
	said, err := os.CreateTemp("", "plugincheck-*.log")
	must(t, err)
	defer said.Close()
	plugin.Stdout, plugin.Stderr = said, said
	plugin.Cancel, plugin.WaitDelay = func() error { return plugin.Process.Signal(os.Interrupt) }, stopLimit
	t.Cleanup(func() {
		if t.Failed() {
			printed, _ := os.ReadFile(said.Name())
			t.Logf("what the plug-in printed is in %s, and ends:\n%s", said.Name(), scrub.Text(string(printed[max(0, len(printed)-shownBytes):])))
		} else {
			_ = os.Remove(said.Name())
		}
	})
	must(t, plugin.Start())
	go func() {
		defer close(s.ended)
		_ = plugin.Wait()
	}()
	t.Cleanup(func() { <-s.ended })
	return s
}

func (s *standIn) offer(ctx context.Context, link *nodelink.Link) {
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() { link.Serve(ctx, nodelink.Routes{}) })
	select {
	case s.links <- link:
	case <-link.Done():
	}
}

func (s *standIn) open(t *testing.T) linked {
	ctx, cancel := context.WithTimeout(context.Background(), linkLimit)
	defer cancel()
	select {
	case link := <-s.links:
		described, err := describeHost.Call(ctx, link, nodelink.None{})
		if must(t, err); len(described.Providers) != 1 || described.Providers[0].ID != s.id {
			t.Fatalf("the plug-in must describe the one provider %s", s.id)
		}
		p, err := remote.New(link, described.Providers[0])
		must(t, err)
		s.current = linked{p, link}
	case <-s.ended:
		t.Fatal("the plug-in has ended")
	case <-ctx.Done():
		t.Fatalf("the plug-in has not registered within %v", linkLimit)
	}
	return s.current
}
