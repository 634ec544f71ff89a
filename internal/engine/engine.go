// Package engine turns commands into durable events, and events into rows, timers and work.
//
//	e, err := engine.Open(ctx, engine.Config{Log: log, Store: store, Rules: sets, Transport: workers, Node: "a"})
//	err = e.Lead(ctx)
//	answer, err := engine.Do[Answer](ctx, e, engine.Request{Actor: "ci", Command: command})
//
// It guarantees that an answer follows its commit to disk; that commands take effect one after another in the order of
// the log, however many engines share it; and that rows are a function of the log alone. It knows nothing of boxes.
//
// The package is there for the root package to wire. Programs embed berth through that one.
package engine

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const (
	// queueLimit is how many requests may wait for the sequencer before callers are turned away.
	queueLimit = 8192
	// retryAfter is the wait that a caller is advised when the engine cannot take a request now.
	retryAfter = 200 * time.Millisecond
)

// Config wires an Engine. Log, Store, Rules, Transport, Node and AnchorPath are required.
type Config struct {
	Log       Log
	Store     state.Store
	Rules     rules.Sets
	Transport Transport
	Node      string
	// AnchorPath is the file that names the latest commit, outside both the log and the store.
	AnchorPath string
	// LowDisk is asked before each commit. While it returns an error, commands that are not rules.Essential get that error.
	LowDisk func() error
	// Progress hears how many commits a catch-up or rebuild has folded.
	Progress func(done, total uint64)
	Now      func() time.Time
	Logger   *slog.Logger

	chance chance
}

// Engine follows a log, and decides for it once it leads. Its methods may be called from any goroutine.
type Engine struct {
	config   Config
	rows     *state.Backlog
	queue    chan *waiter
	watchers watchers
	tail     tail
	stop     context.CancelFunc
	stopped  chan struct{}
	closeErr error
}

func (config Config) withDefaults() Config {
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.chance == nil {
		config.chance = realChance{}
	}
	if config.LowDisk == nil {
		config.LowDisk = func() error { return nil }
	}
	return config
}

// Open brings the store up to date with the log, rebuilding it if need be. It refuses a log that is damaged or too new.
func Open(ctx context.Context, config Config) (*Engine, error) {
	config = config.withDefaults()
	e := &Engine{config: config, queue: make(chan *waiter, queueLimit), stopped: make(chan struct{})}
	s, err := openSequencer(ctx, config, &e.watchers, &e.tail)
	if err != nil {
		return nil, err
	}
	e.rows, s.queue = s.rows, e.queue
	ctx, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(e.stopped)
		s.run(ctx)
		e.closeErr = s.close()
	}()
	return e, nil
}

// Lead starts a new epoch in which this engine decides. Whichever engine led before is fenced by the log.
func (e *Engine) Lead(ctx context.Context) error {
	_, err := e.submit(ctx, &waiter{control: (*sequencer).lead})
	return err
}

// Close stops the engine and waits for it. Requests that are under way get protocol.CodeUnavailable.
func (e *Engine) Close() error {
	e.stop()
	<-e.stopped
	return e.closeErr
}

// Request is a command and who asks for it.
type Request struct {
	Actor   string
	Command rules.Command
	// Key, if set, makes a repeat by the same actor within 24 hours get the first answer and do nothing.
	Key string
	// Digests stand for a keyed request's content. The first is stored, and a repeat must have that one among its own.
	Digests []string

	through string
}

type throughKey struct{}

// WithThrough has the events of the requests that are made with the returned context say how their actor asked.
func WithThrough(ctx context.Context, through string) context.Context {
	return context.WithValue(ctx, throughKey{}, through)
}

// Do decides a request and returns its answer once that is durable. If ctx ends first, the request may still take effect.
func Do[Answer any](ctx context.Context, e *Engine, request Request) (answer Answer, err error) {
	request.through, _ = ctx.Value(throughKey{}).(string)
	value, err := e.submit(ctx, &waiter{request: request})
	switch value := value.(type) {
	case nil:
	case json.RawMessage:
		err = json.Unmarshal(value, &answer)
	default:
		answer = value.(Answer)
	}
	return answer, err
}

// waiter is a place in the sequencer's queue: a request, a control, or with neither a query that waits for fresh rows.
type waiter struct {
	request Request
	control func(*sequencer, context.Context) error

	answer any
	err    error
	done   chan struct{}
}

func (e *Engine) submit(ctx context.Context, w *waiter) (any, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w.done = make(chan struct{})
	select {
	case e.queue <- w:
	default:
		return nil, retryable(protocol.CodeOverloaded, "%d requests are already waiting", queueLimit)
	}
	select {
	case <-w.done:
		return w.answer, w.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-e.stopped:
		return nil, errStopped()
	}
}

func retryable(code protocol.Code, format string, args ...any) *protocol.Error {
	err := protocol.Errorf(code, "try again shortly, with the same request key if it was a change", format, args...)
	err.RetryAfterMs = retryAfter.Milliseconds()
	return err
}

func errStopped() error { return retryable(protocol.CodeUnavailable, "the server is stopping") }

// Read calls query with rows that hold every commit acknowledged so far, by any engine. It may call query again.
func (e *Engine) Read(ctx context.Context, query func(*state.View) error) error {
	if _, err := e.submit(ctx, &waiter{}); err != nil {
		return err
	}
	return e.ReadLocal(ctx, query)
}

// ReadLocal reads the rows as they are, which hold all that this engine has answered, without a turn in the sequencer's
// queue. It has them rebuilt if they turn out to be damaged.
func (e *Engine) ReadLocal(ctx context.Context, query func(*state.View) error) error {
	return readLocal(e.rows, query, func(control *waiter) error {
		_, err := e.submit(ctx, control)
		return err
	})
}

func readLocal(rows *state.Backlog, query func(*state.View) error, submit func(*waiter) error) error {
	damage := state.Read(rows, query)
	if !errors.Is(damage, state.ErrDamaged) {
		return damage
	}
	rebuild := func(s *sequencer, ctx context.Context) error {
		// Another reader may have met the same damage and been first.
		if err := state.Read(s.rows, query); !errors.Is(err, state.ErrDamaged) {
			return nil
		}
		return s.rebuild(ctx, damage.Error())
	}
	if err := submit(&waiter{control: rebuild}); err != nil {
		return err
	}
	return state.Read(rows, query)
}

// Status says where the log stands.
type Status struct {
	Position     uint64
	Commit       uint64
	Epoch        uint64
	Incarnation  string
	Installation string
}

// Status returns where the log stands.
func (e *Engine) Status(ctx context.Context) (status Status, err error) {
	err = e.Read(ctx, func(v *state.View) error {
		status = statusOf(v)
		return nil
	})
	return status, err
}

// StatusIn returns where the log stood by the rows of a store that no engine is using. It is zero if they cannot be read.
func StatusIn(store state.Store) Status { return statusOf(state.NewView(store)) }

func statusOf(v *state.View) Status {
	at, _ := cursors.Get(v, "")
	return Status{
		Position: at.Head.Position, Commit: at.Head.Number, Epoch: at.Head.Epoch,
		Incarnation: at.Head.Incarnation, Installation: rules.Installation(v),
	}
}
