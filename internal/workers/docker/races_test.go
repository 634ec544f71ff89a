package docker

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// exchange is a call, named by its method and the end of its path, and Docker's answer.
type exchange struct {
	call   string
	status int
	paused bool
}

// scripted has a daemon that gives the answers which a real one gives only in a race.
func scripted(t *testing.T, script ...exchange) *docker {
	left := make(chan exchange, len(script))
	for _, e := range script {
		left <- e
	}
	close(left)
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Api-Version", "1.41"); r.URL.Path == "/_ping" {
			return
		}
		e := <-left
		if call := r.Method + " " + path.Base(r.URL.Path); call != e.call {
			t.Errorf("the daemon got %q, want %q", call, e.call)
			e.status = http.StatusNotFound
		}
		w.WriteHeader(e.status)
		fmt.Fprintf(w, `{"Id": "c", "State": {"Running": true, "Paused": %v}}`, e.paused)
	}))
	p := New(Config{Dir: t.TempDir(), Host: "tcp://" + daemon.Listener.Addr().String()}).(*docker)
	t.Cleanup(func() {
		daemon.Close()
		want.NoError(t, p.Close())
		want.Equal(t, len(left), 0)
	})
	return p
}

func TestARemovalOutlastsAnotherOfTheSameContainer(t *testing.T) {
	busy := exchange{call: "DELETE c", status: conflict}
	p := scripted(t, busy, busy, exchange{call: "DELETE c", status: http.StatusNotFound})
	want.NoError(t, p.removeContainer(t.Context(), "c"))
}

func TestALateReportOfAnEarlierPauseIsWaitedOut(t *testing.T) {
	runs, paused := exchange{"GET json", http.StatusOK, false}, exchange{"GET json", http.StatusOK, true}
	p, ref := scripted(t,
		runs, exchange{call: "POST pause", status: http.StatusOK},
		runs, paused,
		runs, paused, exchange{call: "POST unpause", status: conflict}, exchange{call: "POST unpause", status: http.StatusOK},
		paused, runs,
	), provider.Ref{Box: "a"}
	want.NoError(t, p.Pause(t.Context(), ref))
	want.NoError(t, p.Pause(t.Context(), ref))
	want.NoError(t, p.Resume(t.Context(), ref))
	status, err := p.Probe(t.Context(), ref)
	want.NoError(t, err)
	want.Equal(t, status.State, provider.Running)
}
