package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/nodelink"
)

// progressInterval is how often a long call says that it is getting on.
const progressInterval = defaultPatience / 10

var sentinels = []error{errAbsent, errDamaged, errDeleted}

var (
	putCall = nodelink.Method[string, nodelink.None]{Name: "mirror.put", Sentinels: sentinels}
	getCall = nodelink.Method[string, nodelink.None]{Name: "mirror.get", Sentinels: sentinels}

	holdsCall   = question[string, bool]{"mirror.holds"}
	dropCall    = question[[]string, nodelink.None]{"mirror.drop"}
	tallyCall   = question[string, tallies]{"mirror.tally"}
	listCall    = question[listing, marks]{"mirror.list"}
	promiseCall = question[uint64, promise]{"mirror.promise"}
	acceptCall  = question[proposal, uint64]{"mirror.accept"}
)

// Config wires Follow.
type Config struct {
	Home   home.Dir
	Logger *slog.Logger
}

// Follow adds the routes by which the leader at the other end of one link keeps this server's files.
func Follow(config Config, routes nodelink.Routes) {
	s, logger := &store{home: config.Home}, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	putCall.HandleStream(routes, func(ctx context.Context, path string, stream *nodelink.Stream) {
		f, err := parse(path)
		if err == nil {
			err = s.receive(ctx, stream, f, func() {})
		}
		if stream.Reply(nil, err) == nil && err != nil {
			_, _ = io.Copy(io.Discard, stream) // so that a sender who is not done gets as far as the answer
		}
	})
	getCall.HandleStream(routes, func(_ context.Context, path string, stream *nodelink.Stream) {
		if f, err := parse(path); err != nil {
			_ = stream.SendContent(failedReader{err})
		} else if errors.Is(s.send(stream, f, func() {}), errDamaged) {
			logger.Warn("a file is damaged on this server", "path", path)
		}
	})
	holdsCall.handle(routes, func(_ context.Context, path string, _ func()) (bool, error) {
		f, err := parse(path)
		return err == nil && s.holds(f), err
	})
	dropCall.handle(routes, func(_ context.Context, paths []string, progress func()) (none nodelink.None, _ error) {
		files, err := parseAll(paths)
		if err != nil {
			return none, err
		}
		return none, s.remove(files, progress)
	})
	tallyCall.handle(routes, func(ctx context.Context, folder string, progress func()) (tallies, error) {
		if err := s.prepare(); err != nil {
			return nil, err
		}
		return s.tally(ctx, folder, progress)
	})
	listCall.handle(routes, s.list)
	promiseCall.handle(routes, func(_ context.Context, turn uint64, _ func()) (promise, error) { return s.promise(turn) })
	acceptCall.handle(routes, func(_ context.Context, p proposal, _ func()) (uint64, error) { return s.accept(p) })
}

// question is a call that may take long, for as long as it gets on.
type question[Request, Answer any] struct{ name string }

type step[Answer any] struct {
	Done   bool   `json:"done,omitzero"`
	Answer Answer `json:"answer,omitzero"`
}

func (q question[Request, Answer]) method() nodelink.Method[Request, step[Answer]] {
	return nodelink.Method[Request, step[Answer]]{Name: q.name}
}

func (q question[Request, Answer]) handle(routes nodelink.Routes, answer func(ctx context.Context, request Request, progress func()) (Answer, error)) {
	q.method().HandleStream(routes, func(ctx context.Context, request Request, stream *nodelink.Stream) {
		ctx, cancel := stream.UntilHangUp(ctx)
		defer cancel()
		told := time.Now()
		result, err := answer(ctx, request, func() {
			if time.Since(told) >= progressInterval {
				_, told = stream.Reply(nil, nil), time.Now()
			}
		})
		_ = stream.Reply(step[Answer]{true, result}, err) // a leader who has left needs none
	})
}

func (q question[Request, Answer]) ask(ctx context.Context, p *peer, request Request) (none Answer, _ error) {
	var latest step[Answer]
	err := p.call(ctx, func(ctx context.Context, progress func()) error {
		stream, err := q.method().Open(ctx, p.link, request)
		if err != nil {
			return err
		}
		defer stream.Close()
		for err == nil && !latest.Done {
			err = stream.Await(&latest)
			progress()
		}
		return err
	})
	if err != nil {
		return none, err
	}
	return latest.Answer, nil
}
