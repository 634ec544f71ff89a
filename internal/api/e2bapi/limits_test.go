package e2bapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/want"
)

var errFull = protocol.Errorf(protocol.CodeLimitReached, "wait", "it is full")

func TestATransferWaitsAMinuteForItsTurnAndIsNotRepeatedOnceBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		freeAfter := func(d time.Duration, begun bool) error {
			began := time.Now()
			_, err := inTurn(t.Context(), func() bool { return begun }, func() (any, error) {
				if time.Since(began) < d {
					return nil, errFull
				}
				return nil, nil
			})
			return err
		}
		want.NoError(t, freeAfter(time.Minute, false))
		want.Code(t, freeAfter(time.Minute+time.Second, false), protocol.CodeLimitReached)
		want.Code(t, freeAfter(time.Millisecond, true), protocol.CodeLimitReached)
	})
}

func TestATransferMayStallForAMinuteAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		door, client := net.Pipe()
		caller := peer{ended: t.Context()}
		for _, way := range []struct {
			setDeadline func(time.Time) error
			move, meet  func([]byte) (int, error)
		}{{door.SetReadDeadline, door.Read, client.Write}, {door.SetWriteDeadline, door.Write, client.Read}} {
			for range 2 {
				time.AfterFunc(time.Minute-time.Millisecond, func() { _, _ = way.meet([]byte{0}) })
				_, err := caller.patiently(way.setDeadline, way.move, []byte{0})
				want.NoError(t, err)
			}
			began := time.Now()
			_, err := caller.patiently(way.setDeadline, way.move, []byte{0})
			want.Equal(t, []any{time.Since(began), errors.Is(err, os.ErrDeadlineExceeded)}, []any{time.Minute, true})
		}
	})
}

func TestAWatcherGives1024EventsAPollAndLastsTenMinutesWithoutOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := &pollers{byBox: map[string]map[string]*poller{}}
		v := visit{caller: service.Caller{Session: &service.Session{}}}
		watching, stop := context.WithCancel(t.Context())
		watcher := &poller{stop: stop, events: make(chan *fileEvent, pollerQueue)}
		want.Equal(t, all.add("", "w", watcher), true)
		go func() {
			for range 1025 {
				watcher.events <- &fileEvent{}
			}
		}()
		for _, wanted := range []int{1024, 1, 0} {
			time.Sleep(10*time.Minute - time.Millisecond)
			polled, err := all.poll(t.Context(), v, watcherName{"w"})
			want.Equal(t, []any{len(polled.Events), err, watching.Err()}, []any{wanted, nil, nil})
		}
		time.Sleep(10*time.Minute + time.Millisecond)
		_, err := all.poll(t.Context(), v, watcherName{"w"})
		want.Contains(t, fmt.Sprint(err), "no watcher has the id")
		want.Equal(t, watching.Err(), context.Canceled)
	})
}

// slowBox takes a second for a file, or as long as its content says. It refuses one that is named bad.
type slowBox struct {
	mu      sync.Mutex
	written []string
}

func (s *slowBox) store(name string, content io.Reader) (string, error) {
	data, err := io.ReadAll(content)
	takes, _ := time.ParseDuration(strings.TrimSpace(string(data)))
	if time.Sleep(cmp.Or(takes, time.Second)); err != nil {
		return "", err
	} else if strings.HasPrefix(name, "bad") {
		return "", errors.New(name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = append(s.written, name)
	return fmt.Sprint(name, "=", len(data)), nil
}

func TestABatchWritesSmallFilesSideBySide(t *testing.T) {
	many := func(n, size int) (files [][2]string) {
		for i := range n {
			files = append(files, [2]string{fmt.Sprint(i), strings.Repeat(" ", size)})
		}
		return files
	}
	for name, c := range map[string]struct {
		files   [][2]string
		shared  int
		seconds time.Duration
	}{
		"16 after the first":    {many(17, 64<<10), 256, 2},
		"17 after the first":    {many(18, 1), 256, 3},
		"larger ones":           {many(4, 64<<10+1), 256, 4},
		"when the door is full": {many(4, 1), 0, 4},
		"one path in three spellings": {
			[][2]string{{"first"}, {"a", "3s"}, {"~/./a", "2s"}, {"/home/user/a"}}, 256, 7,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				shared, began := make(chan struct{}, c.shared), time.Now()
				b := newBatch(userHome, shared, new(slowBox).store)
				var wanted []string
				for _, file := range c.files {
					want.NoError(t, b.add(file[0], strings.NewReader(file[1])))
					wanted = append(wanted, fmt.Sprint(file[0], "=", len(file[1])))
				}
				paths, err := b.finish()
				want.Equal(t, []any{paths, err, time.Since(began), len(shared)}, []any{wanted, nil, c.seconds * time.Second, 0})
			})
		})
	}
}

func TestABatchEndsAtItsFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var box slowBox
		shared := make(chan struct{}, 256)
		b := newBatch(userHome, shared, box.store)
		for _, file := range [][2]string{{"first"}, {"slow", "5s"}, {"bad1", "3s"}, {"bad2"}} {
			want.NoError(t, b.add(file[0], strings.NewReader(file[1])))
		}
		time.Sleep(2 * time.Second)
		want.Equal(t, fmt.Sprint(b.add("late", strings.NewReader(""))), "bad1")

		b = newBatch(userHome, shared, box.store)
		want.NoError(t, b.add("whole", strings.NewReader("")))
		want.Equal(t, b.add("cut", io.MultiReader(strings.NewReader("a"), iotest.ErrReader(io.ErrUnexpectedEOF))), io.ErrUnexpectedEOF)
		want.Equal(t, []any{box.written, len(shared)}, []any{[]string{"first", "slow", "whole"}, 0})
	})
}
