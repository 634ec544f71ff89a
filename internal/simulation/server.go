package simulation

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/state"
)

// maxSteps is how often a sequencer may want to go on at once before it is taken to spin.
const maxSteps = 200

// machine is what outlasts a server's crash.
type machine struct {
	world      *world
	name       string
	disk       *disk
	anchorPath string
	server     *server // nil while none runs
	// lastRows are those of the latest server as it died, with the commit that they had reached.
	lastRows   []row
	lastCommit uint64
}

// server is one process.
type server struct {
	world   *world
	machine *machine
	name    string
	link    link
	stepper *engine.Stepper
	pool    pool
	queue   []*call

	leads    bool
	answered uint64 // the log's last commit at its latest answer
	// dead is set at the instant of a crash, after which nothing that the engine still does has any effect outside its disk.
	dead bool
	// endsAt is the tick at which one that was deposed stops.
	endsAt int
	// troubled says that a fault has struck in this step, and complaint is an error that the engine has logged in it.
	troubled  bool
	complaint string
	lowDisk   bool
}

func (w *world) newMachine(dir, name string) (m *machine, err error) {
	m = &machine{world: w, name: name, disk: &disk{world: w, rows: newMemory()}, anchorPath: filepath.Join(dir, name+".anchor")}
	if w.Pebble {
		m.disk.rows, err = projections.Open(filepath.Join(dir, name), slog.New(slog.DiscardHandler), func() {})
	}
	return m, err
}

func (m *machine) discard() {
	if m.server != nil {
		_ = m.server.stepper.Kill()
	}
	if store, isPebble := m.disk.rows.(*projections.Store); isPebble {
		_ = store.Discard() // its folder is about to go
	}
}

// view has all rows stored, as any reader does, and then reads them past any damage.
func (m *machine) view() *state.View {
	if s := m.server; s != nil {
		s.read()
	}
	return state.NewView(m.disk.rows)
}

func (m *machine) commit() uint64 { return engine.StatusIn(m.disk.rows).Commit }

// read wants rows that hold all that the server has answered, or else an error.
func (s *server) read() {
	s.attempt(func() error {
		err := s.stepper.ReadLocal(context.Background(), func(*state.View) error { return nil })
		if at := s.machine.commit(); err == nil && at < s.answered {
			s.world.fail(ErrStaleRead, "%s reads commit %d, and has answered at %d", s.name, at, s.answered)
		}
		return err
	})
}

// tend buries a server that has died, starts the leader's, and lets the workers work.
func (m *machine) tend() {
	w := m.world
	if s := m.server; s != nil && (s.dead || m != w.leader && w.tick >= s.endsAt) {
		m.bury()
	}
	if m == w.leader && m.server == nil {
		m.start()
	}
	s := m.server
	if s != nil && m == w.leader && !s.leads {
		s.attempt(func() error {
			err := s.stepper.Lead(context.Background())
			s.leads = err == nil
			return err
		})
	}
	if s != nil && !s.dead {
		s.pool.work()
	}
}

func (m *machine) start() {
	w := m.world
	s := &server{world: w, machine: m, name: w.newID(m.name + "/")}
	s.link.server, s.pool.server = s, s
	w.trace("%s starts", s.name)
	s.attempt(func() (err error) {
		s.stepper, err = engine.OpenStepper(context.Background(), engine.Config{
			Log: wrapped[engine.Log](w.Options.Log, &s.link), Store: wrapped[state.Store](w.Store, m.disk),
			Transport: wrapped[engine.Transport](w.Transport, &s.pool), Rules: w.sets, Node: m.name, AnchorPath: m.anchorPath,
			Now: func() time.Time { return w.wall }, LowDisk: s.checkDisk, Logger: slog.New(complaints{s}),
		}, w.entropy)
		return err
	})
	if s.stepper == nil {
		return
	}
	if m.server = s; m.lastCommit == uint64(len(w.Outcome.Log)) {
		w.wantRows(m.lastRows, m.disk.rows, "restarted")
	}
}

func (m *machine) bury() {
	w, s := m.world, m.server
	w.trace("%s ends", s.name)
	if w.oneIn(2) {
		m.view()
	}
	s.dead, m.server = true, nil
	for _, c := range s.queue {
		w.retry(c)
	}
	m.lastRows, m.lastCommit = copyRows(m.disk.rows, nil, nil), m.commit()
	err := s.stepper.Kill()
	switch unsynced := len(m.disk.unsynced); {
	case w.strikes(lostRows):
		err = errors.Join(err, m.disk.Reset())
	case unsynced > 0 && w.strikes(lostWrites):
		err = errors.Join(err, m.disk.lose(1+w.IntN(unsynced)))
		if w.oneIn(2) {
			err = errors.Join(err, os.Truncate(m.anchorPath, int64(w.IntN(100))))
		}
	}
	if err != nil {
		w.fail(ErrEngine, "ending %s: %v", s.name, err)
	}
}

// handOver has the other machine lead, while the one that led goes on for a while as if it still did.
func (w *world) handOver() {
	old, next := w.leader, w.machines[0]
	if next == old {
		next = w.machines[1]
	}
	if next.server != nil {
		next.bury()
	}
	old.server.queue = append(old.server.queue, &call{}) // a query, which it must not answer from its old rows
	old.server.endsAt, w.leader = w.tick+2+w.IntN(6), next
}

func (s *server) checkDisk() error {
	if s.lowDisk {
		return protocol.Errorf(protocol.CodeDiskFull, "free some space", "the disk is nearly full")
	}
	return nil
}

// attempt makes one call to the engine, which may fail only if a fault strikes it. It reports whether none did.
func (s *server) attempt(call func() error) (untroubled bool) {
	d := s.machine.disk
	s.troubled, s.complaint, d.wasReset = d.damaged || s.dead, "", false
	err := call()
	s.link.down, s.link.appendsFail = nil, nil
	if s.troubled = s.troubled || d.damaged || d.wasReset; !s.troubled && (err != nil || s.complaint != "") {
		s.world.fail(ErrEngine, "%s: %s (%v)", s.name, s.complaint, err)
	}
	return !s.troubled
}

// serve steps the sequencer until it would sleep.
func (s *server) serve() {
	w := s.world
	for steps := 0; !s.dead && w.failure == nil; steps++ {
		if steps == maxSteps {
			w.fail(ErrStuck, "the sequencer of %s never rests", s.name)
		}
		requests := make([]engine.Request, len(s.queue))
		for i, c := range s.queue {
			requests[i] = c.Request
		}
		s.lowDisk = len(requests) > 0 && w.strikes(lowDisk)
		var results []engine.Result
		late := 0
		if len(requests) > 1 && w.strikes(duringAppend) {
			late = 1 + w.IntN(len(requests)-1)
		}
		untroubled := s.attempt(func() error {
			results = s.stepper.Step(context.Background(), requests, late)
			return nil
		})
		if s.dead {
			return
		}
		if s.pool.reserved != 0 {
			w.fail(ErrLeak, "%d reservations of workers were neither used nor given back", s.pool.reserved)
		}
		for i, result := range results {
			w.answer(s, s.queue[i], result)
		}
		if s.queue = s.queue[len(results):]; !untroubled || len(s.queue) == 0 && s.stepper.UntilNextDuty() > 0 {
			return
		}
	}
}

// complaints is a slog.Handler that keeps the errors which an engine logs.
type complaints struct{ server *server }

func (complaints) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (c complaints) WithAttrs([]slog.Attr) slog.Handler { return c }

func (c complaints) WithGroup(string) slog.Handler { return c }

func (c complaints) Handle(_ context.Context, record slog.Record) error {
	c.server.complaint += record.Message
	record.Attrs(func(attr slog.Attr) bool {
		c.server.complaint += " " + attr.String()
		return true
	})
	return nil
}
