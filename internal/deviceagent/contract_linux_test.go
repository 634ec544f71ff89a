//go:build amd64 || arm64

package deviceagent_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/internal/wsframes"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

var describeHost = nodelink.Method[nodelink.None, struct {
	Providers []remote.Description `json:"providers"`
}]{Name: "host.describe"}

// standIn is as much of a server as an agent meets. It hands on each link over which the agent lends its provider.
type standIn chan *nodelink.Link

func (s standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != protocol.RouteDeviceLink {
		_ = json.NewEncoder(w).Encode(protocol.Device{ID: "enrolled"})
		return
	}
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{devicelink.Subprotocol}})
	if err != nil {
		return
	}
	link := mux.New(wsframes.Bytes(socket), false)
	defer link.Close()
	for {
		var call devicelink.Call
		stream, err := link.Accept(r.Context())
		if err != nil || stream.ReceiveSoon(&call) != nil || stream.Send(devicelink.Answer{}) != nil {
			return
		}
		if call.Kind == devicelink.Host {
			s <- nodelink.New(stream, false)
		} else if stream.Send(devicelink.Orders{}) == nil {
			go func() { _, _ = io.Copy(io.Discard, stream) }()
		}
	}
}

// hosted is the provider of one run of an agent, which its Close ends.
type hosted struct {
	*remote.Provider
	stop func() error
}

func (h hosted) Close() error { return h.stop() }

type machine struct {
	deviceagent.Home
	server standIn
	hosted string
}

func enrol(t *testing.T) machine {
	m := machine{Home: deviceagent.Home{Dir: home.Dir(t.TempDir())}, server: make(standIn)}
	m.hosted = filepath.Join(m.Path(home.Device), "hosted")
	listening := httptest.NewServer(m.server)
	t.Cleanup(listening.Close)
	_, err := m.Enrol(t.Context(), listening.URL, "token", "desk")
	want.NoError(t, err)
	_, err = m.ChangeSettings(t.Context(), func(s *deviceagent.Settings) error {
		s.ManageBoxes, s.AllowDirs = true, []string{filepath.Dir(filepath.Dir(string(m.Dir)))} // which has all tests' folders
		return nil
	})
	want.NoError(t, err)
	return m
}

// run fails the test if content is left in transit.
func (m machine) run(t *testing.T) hosted {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- deviceagent.Run(ctx, deviceagent.Config{Home: m.Home, Logger: slog.New(slog.DiscardHandler)})
	}()
	h := hosted{stop: sync.OnceValue(func() error {
		cancel()
		err := <-ended
		left, _ := os.ReadDir(filepath.Join(m.hosted, "transit"))
		want.Equal(t, len(left), 0)
		return err
	})}
	select {
	case err := <-ended:
		t.Fatal("the agent has ended:", err)
	case link := <-m.server:
		described, err := describeHost.Call(ctx, link, nodelink.None{})
		want.NoError(t, err)
		h.Provider, err = remote.New(link, described.Providers[0])
		want.NoError(t, err)
	}
	return h
}

func TestContract(t *testing.T) {
	m, trial := enrol(t), provider.Ref{Box: "trial", Installation: "test", Incarnation: "first"}
	near, err := workers.Local(m.hosted, string(m.Dir), nil)
	want.NoError(t, err)
	if _, err := near.Boot(t.Context(), provider.Spec{Ref: trial}); protocol.CodeOf(err) == protocol.CodeIsolationUnavailable {
		testenv.Missing(t, "a machine that can isolate boxes", err.Error())
	}
	want.NoError(t, near.Remove(t.Context(), trial))
	providertest.Run(t, providertest.Subject{
		Open: func(t *testing.T) provider.Provider { return m.run(t) },
		Image: func(t *testing.T, version string) provider.ImageSource {
			return provider.ImageSource{Archive: testimage.Versioned(t, version)}
		},
		Leftovers: func(t *testing.T, ref provider.Ref) []string {
			folders, err := filepath.Glob(filepath.Join(m.hosted, "boxes", ref.Box+".*"))
			want.NoError(t, err)
			return folders
		},
		Halt: func(t *testing.T, ref provider.Ref) { want.NoError(t, near.(provider.Sleeper).Sleep(t.Context(), ref)) },
	})
}
