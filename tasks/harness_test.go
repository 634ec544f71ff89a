package tasks_test

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/tasks"
)

func TestMain(m *testing.M) {
	berth.Init()
	if url := os.Getenv(doomedURL); url != "" {
		beDoomedWorker(url, os.Getenv(doomedToken))
	}
	goleak.VerifyTestMain(m)
}

type none struct{}

// rig is a real server, a client of the actor whose runs are tested, and that actor's source of tasks.
type rig struct {
	*client.Client
	t      *testing.T
	ctx    context.Context // turns a hang into a failure
	home   string
	server atomic.Pointer[berth.Server]
	admin  *client.Client
	token  string
	source tasks.Source
}

type sourceFunc func(context.Context, protocol.PollRequest) (protocol.Polled, error)

func (f sourceFunc) PollTasks(ctx context.Context, r protocol.PollRequest) (protocol.Polled, error) {
	return f(ctx, r)
}

func eachWay(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, way := range []string{"embedded", "http", "nats"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, way))
		})
	}
}

func newRig(t *testing.T, way string) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, home: t.TempDir()}
	r.startServer()
	t.Cleanup(r.stopServer)
	r.admin = r.connect(client.Options{Home: r.home})
	if way == "embedded" {
		r.Client, r.source = r.admin, sourceFunc(func(ctx context.Context, request protocol.PollRequest) (protocol.Polled, error) {
			return r.server.Load().PollTasks(ctx, request)
		})
		return r
	}
	r.token = r.newToken("ana", events.RoleMember)
	r.Client = r.connect(client.Options{URL: r.server.Load().URL(), Token: r.token})
	if r.source = r.Client; way == "nats" {
		r.source = tasks.NATS(r.dial(r.token))
	}
	return r
}

func (r *rig) startServer() {
	server, err := berth.Start(r.ctx, berth.Config{Home: r.home})
	want.NoError(r.t, err)
	r.server.Store(server)
}

func (r *rig) stopServer() { want.NoError(r.t, r.server.Load().Close()) }

func (r *rig) newToken(name string, role events.Role) string {
	token, err := r.admin.CreateToken(r.ctx, protocol.TokenRequest{Name: name, Role: role})
	want.NoError(r.t, err)
	return token.Token
}

func (r *rig) connect(options client.Options) *client.Client {
	c, err := client.New(options)
	want.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) dial(token string) *nats.Conn {
	conn, err := nats.Connect(r.server.Load().NATSURL(), nats.Token(token), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))
	want.NoError(r.t, err)
	r.t.Cleanup(conn.Close)
	return conn
}

// employ runs a worker. The function that it returns stops that, and gives what Run returned.
func (r *rig) employ(w *tasks.Worker) (stop func() error) {
	ctx, cancel := context.WithCancel(r.ctx)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

func task(name string, input any) events.Step {
	return events.Step{ID: name, Task: &events.TaskStep{Name: name, Input: input}}
}

func (r *rig) start(steps ...events.Step) (id string) {
	r.t.Helper()
	run, err := r.StartRun(r.ctx, protocol.StartRunRequest{Workflow: &protocol.Workflow{Workflow: events.Workflow{Name: "test", Steps: steps}}})
	want.NoError(r.t, err)
	return run.ID
}

func (r *rig) await(id string, state events.RunState) protocol.Run {
	r.t.Helper()
	run, err := r.WorkflowRun(r.ctx, protocol.RunQuery{Run: id, Wait: true})
	want.NoError(r.t, err)
	if run.State != state {
		r.t.Fatalf("the run is %s, not %s: %v", run.State, state, run.Error)
	}
	return run
}

func arrival[T any](r *rig, from <-chan T) (value T) {
	r.t.Helper()
	select {
	case value = <-from:
	case <-r.ctx.Done():
		r.t.Fatal("nothing came")
	}
	return value
}

// holding is a worker whose handler of "hold" tells of each task, and then waits to be released or for its context to end.
type holding struct {
	*tasks.Worker
	began   chan protocol.Task
	release chan none
	ended   chan error
}

func newHolding(source tasks.Source, options tasks.Options) holding {
	h := holding{tasks.New(source, options), make(chan protocol.Task, 100), make(chan none), make(chan error, 100)}
	tasks.Handle(h.Worker, "hold", func(ctx context.Context, _ none) (string, error) {
		h.began <- tasks.Current(ctx)
		select {
		case <-h.release:
			return "released", nil
		case <-ctx.Done():
			h.ended <- context.Cause(ctx)
			return "interrupted", nil
		}
	})
	return h
}
