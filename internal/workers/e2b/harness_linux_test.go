package e2b_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/e2b"
	"github.com/berthworks/berth/workers/provider"
)

func TestMain(m *testing.M) {
	berth.Init()
	os.Exit(m.Run())
}

// withBerth is a template that has the guest.
const withBerth = "with-berth"

// door is a server whose E2B door stands for the cloud.
type door struct {
	*testnode.Node
	key string
}

func startDoor(t *testing.T) door {
	testenv.LinuxGuest(t)
	self, err := os.Executable()
	want.NoError(t, err)
	guest := filepath.Join(filepath.Dir(self), "berth-linux-"+runtime.GOARCH)
	e2b.UseGuest(guest)

	d := door{Node: testnode.Start(t, berth.Config{})}
	ctx, cancel := context.WithTimeout(context.Background(), 12*time.Minute) // since all the tests share it
	t.Cleanup(cancel)
	d.Ctx = ctx
	d.key = d.Token("customer", events.RoleAdmin)
	source := d.Box(protocol.BootRequest{User: protocol.OrdinaryUser, Mounts: []protocol.Mount{{At: "/mnt/guest", Host: guest, ReadOnly: true}}})
	d.sh(t, source.ID, "cp /mnt/guest /usr/local/bin/berth")
	_, err = d.Snapshot(d.Ctx, protocol.SnapshotRequest{Box: source.ID, Name: withBerth})
	want.NoError(t, err)
	return d
}

func sh(t *testing.T, n *testnode.Node, box, user, script string) string {
	t.Helper()
	result, err := n.Run(n.Ctx, protocol.ExecRequest{Box: box, User: user, Args: []string{"sh", "-c", script}})
	want.NoError(t, err)
	if result.ExitCode == nil || *result.ExitCode != 0 {
		t.Fatalf("%s: %v, %s", script, result.Error, result.Stderr.Data)
	}
	return string(result.Stdout.Data)
}

func (d door) sh(t *testing.T, box, script string) string {
	t.Helper()
	return sh(t, d.Node, box, protocol.RootUser, script)
}

// sandboxesOf finds a box's sandboxes in the door's own ledger.
func (d door) sandboxesOf(t *testing.T, box string) []protocol.Box {
	t.Helper()
	all, err := d.Boxes(d.Ctx, protocol.BoxListRequest{})
	want.NoError(t, err)
	return slices.DeleteFunc(all, func(one protocol.Box) bool { return one.Metadata["berth_box"] != box })
}

func (d door) sandboxOf(t *testing.T, box string) protocol.Box {
	t.Helper()
	all := d.sandboxesOf(t, box)
	want.Equal(t, len(all), 1)
	return all[0]
}

func (d door) config(dir, url string) e2b.Config {
	key := func(context.Context, string) (e2b.Key, error) { return e2b.Key{Account: "me/KEY", Value: d.key}, nil }
	return e2b.Config{ID: e2b.ID, Dir: dir, APIURL: url, SandboxURL: url, Key: key}.ForTests(withBerth)
}

// fault answers a request in the door's place, and may pass it on.
type fault func(w http.ResponseWriter, r *http.Request, pass http.Handler)

// The requests that faults are set for, as a method and the end of a path.
const (
	creates, lists, renewals = "POST /v2/sandboxes", "GET /v2/sandboxes", "POST /timeout"
	reads, kills, connects   = "GET ", "DELETE ", "POST /connect"
	uploads, starts, inputs  = "POST /files", "POST /Start", "POST /SendInput"
	processLists             = "POST /List"
)

// standIn is the door with faults.
type standIn struct {
	*httptest.Server
	mu     sync.Mutex
	faults map[string][]fault
	seen   []string
}

func fits(kind, request string) bool {
	method, ending, _ := strings.Cut(kind, " ")
	return strings.HasPrefix(request, method+" ") && strings.HasSuffix(request, ending)
}

func (d door) standIn(t *testing.T) *standIn {
	target, err := url.Parse(d.Server.URL())
	want.NoError(t, err)
	pass := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0)}
	s := &standIn{faults: map[string][]fault{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // so that a caller who leaves is noticed
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.next(r.Method+" "+r.URL.Path)(w, r, pass)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *standIn) next(request string) fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, request)
	for kind, waiting := range s.faults {
		if len(waiting) > 0 && fits(kind, request) {
			s.faults[kind] = waiting[1:]
			return waiting[0]
		}
	}
	return passes
}

// on gives each of the next requests of a kind one fault.
func (s *standIn) on(kind string, faults ...fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[kind] = faults
}

func (s *standIn) count(kind string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.seen {
		if fits(kind, request) {
			n++
		}
	}
	return n
}

func passes(w http.ResponseWriter, r *http.Request, pass http.Handler) { pass.ServeHTTP(w, r) }

func losesAnswer(_ http.ResponseWriter, r *http.Request, pass http.Handler) {
	pass.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func says(status int, body string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func fails(status int, message string) fault {
	return says(status, fmt.Sprintf(`{"code":%d,"message":%q}`, status, message))
}

// after lets the door act, and then answers otherwise.
func after(instead fault) fault {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		pass.ServeHTTP(httptest.NewRecorder(), r)
		instead(w, r, pass)
	}
}

func stalls(reached func()) fault {
	return func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		reached()
		<-r.Context().Done()
	}
}

// trial is a provider behind a stand-in, and one box of it.
type trial struct {
	*testing.T
	*standIn
	door   door
	ctx    context.Context
	config e2b.Config
	p      provider.Provider
	spec   provider.Spec
}

func (d door) trial(t *testing.T) *trial {
	tr := &trial{T: t, standIn: d.standIn(t), door: d, ctx: d.Ctx}
	tr.spec.Ref = provider.Ref{Box: ident.New(), Installation: "faults", Incarnation: "first"}
	tr.config = d.config(t.TempDir(), tr.URL)
	tr.reopen()
	t.Cleanup(func() {
		want.NoError(t, tr.p.Remove(tr.ctx, tr.spec.Ref))
		want.NoError(t, tr.p.Close())
		tr.wantSandboxes(0)
	})
	return tr
}

func (t *trial) reopen() {
	if t.p != nil {
		want.NoError(t, t.p.Close())
	}
	var err error
	t.p, err = e2b.New(t.config)
	want.NoError(t, err)
}

func (t *trial) useKey(value string, err error) {
	t.config.Key = func(context.Context, string) (e2b.Key, error) { return e2b.Key{Account: "me/KEY", Value: value}, err }
	t.reopen()
}

func (t *trial) tryBoot() error {
	_, err := t.p.Boot(t.ctx, t.spec)
	return err
}

func (t *trial) boot() provider.Instance {
	t.Helper()
	instance, err := t.p.Boot(t.ctx, t.spec)
	want.NoError(t, err)
	return instance
}

func (t *trial) connect() provider.Box {
	t.Helper()
	box, err := t.p.Connect(t.ctx, t.spec.Ref)
	want.NoError(t, err)
	t.Cleanup(func() { _ = box.Close() })
	return box
}

func (t *trial) start(box provider.Box, boot, script string) (id string) {
	t.Helper()
	id = ident.New()
	want.NoError(t, box.Start(t.ctx, provider.Command{ID: id, Boot: boot, Args: []string{"sh", "-c", script}}))
	return id
}

func (t *trial) output(box provider.Box, id string) string {
	t.Helper()
	result, err := box.Wait(t.ctx, id)
	want.NoError(t, err)
	return string(result.Stdout.Head)
}

func (t *trial) sh(boot, script string) string {
	t.Helper()
	box := t.connect()
	return t.output(box, t.start(box, boot, script))
}

func (t *trial) sandbox() protocol.Box { return t.door.sandboxOf(t.T, t.spec.Box) }

func (t *trial) wantSandboxes(count int) {
	t.Helper()
	want.Equal(t, len(t.door.sandboxesOf(t.T, t.spec.Box)), count)
}

func (t *trial) wantStatus(state provider.State, boot string) {
	t.Helper()
	status, err := t.p.Probe(t.ctx, t.spec.Ref)
	want.NoError(t, err)
	want.Equal(t, status, provider.Status{State: state, Boot: boot})
}

// wantPassing wants an error after which berth tries again, and concludes nothing.
func (t *trial) wantPassing(err error) {
	t.Helper()
	if err == nil || protocol.CodeOf(err) != "" || errors.Is(err, provider.ErrNoBox) || errors.Is(err, provider.ErrAsleep) || len(err.Error()) > 1000 {
		t.Fatalf("got %.1000v, want a passing fault", err)
	}
}

// createBehind makes a sandbox as the provider would have.
func (d door) createBehind(t *testing.T, marks map[string]string) {
	t.Helper()
	body, err := json.Marshal(map[string]any{"templateID": "base", "metadata": marks, "allow_internet_access": false})
	want.NoError(t, err)
	request, err := http.NewRequestWithContext(d.Ctx, http.MethodPost, d.Server.URL()+"/v2/sandboxes", bytes.NewReader(body))
	want.NoError(t, err)
	request.Header.Set("X-API-Key", d.key)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	want.NoError(t, err)
	defer response.Body.Close()
	want.Equal(t, response.StatusCode, http.StatusCreated)
}
