package portproxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// program is one in a box, which answers each request in pieces, with a pause before each. It plays the visits too.
type program struct {
	pause  time.Duration
	pieces []string
	open   atomic.Int64
}

type pipeTunnel struct{ net.Conn }

func (pipeTunnel) CloseWrite() error { return nil }

func (*program) Context() context.Context { return context.Background() }
func (*program) Add(int) error            { return nil }
func (*program) Heard()                   {}

func (p *program) Dial() (provider.Tunnel, error) {
	door, box := net.Pipe()
	p.open.Add(1)
	go func() {
		defer p.open.Add(-1)
		for requests := bufio.NewReader(box); ; {
			if _, err := http.ReadRequest(requests); err != nil {
				return
			}
			for _, piece := range p.pieces {
				time.Sleep(p.pause)
				_, _ = io.WriteString(box, piece)
			}
		}
	}()
	return pipeTunnel{door}, nil
}

// get returns what the visitor has got, also if they were cut.
func (p *program) get(d *Door, port int) (got *httptest.ResponseRecorder) {
	got = httptest.NewRecorder()
	defer func() {
		if cut := recover(); cut != nil && cut != http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			panic(cut)
		}
	}()
	d.forward(got, httptest.NewRequest(http.MethodGet, "/", nil), p, target{"box", port}, false)
	return got
}

func TestTenMinutesOfSilenceCutAVisitAndEachByteBeginsThemAnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const head = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"
		d := New(Config{})
		got := (&program{pause: 10*time.Minute - time.Millisecond, pieces: []string{head, "o", "k"}}).get(d, 1)
		want.Equal(t, got.Body.String(), "ok")
		got = (&program{pause: 10*time.Minute + time.Millisecond, pieces: []string{head + "ok"}}).get(d, 2)
		want.Equal(t, got.Code, http.StatusGatewayTimeout)
		time.Sleep(time.Second) // for the program to end
	})
}

func TestSixteenConnectionsAPortAnd256InAllAreKeptForASecond(t *testing.T) {
	for _, c := range []struct{ ports, each, kept int }{{1, 16, 16}, {1, 17, 16}, {256, 1, 256}, {257, 1, 256}} {
		synctest.Test(t, func(t *testing.T) {
			d, box := New(Config{}), &program{pause: time.Minute, pieces: []string{"HTTP/1.1 204 None\r\n\r\n"}}
			var visiting sync.WaitGroup
			for i := range c.ports * c.each {
				visiting.Go(func() { box.get(d, i%c.ports) })
			}
			visiting.Wait()
			time.Sleep(time.Second - time.Millisecond)
			want.Equal(t, int(box.open.Load()), c.kept)
			time.Sleep(2 * time.Millisecond)
			want.Equal(t, box.open.Load(), 0)
		})
	}
}

func TestAHeaderCountsAsAVisitForEach16KiB(t *testing.T) {
	for size, more := range map[int]int{16<<10 - 1: 0, 16 << 10: 1, 64 << 10: 4} {
		want.Equal(t, weightOf(strings.Repeat("a", size)), more)
		want.Equal(t, weightOf("/", http.Header{"A": {"", strings.Repeat("a", size-2-2*128)}}), more)
		want.Equal(t, weightOf(strings.Repeat("a", size-1-128), nil, http.Header{"A": nil}), more)
	}
}
