package berth

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/internal/want"
)

func TestAHeaderIsDueInTenSecondsAndTheNextRequestInTwoMinutes(t *testing.T) {
	const start, end = "GET / HTTP/1.1\r\nHost: a\r\n", "\r\n"
	for _, c := range []struct {
		before, after string
		limit         time.Duration
	}{{start, end, 10 * time.Second}, {start + end, start + end, 2 * time.Minute}} {
		for late, off := range map[bool]time.Duration{false: -time.Millisecond, true: time.Millisecond} {
			synctest.Test(t, func(t *testing.T) {
				var doors closers
				visitor, server := net.Pipe()
				doors.serveInlets(slog.New(slog.DiscardHandler), http.NotFoundHandler(), nil)[0].offer(server)
				go func() {
					_, _ = io.WriteString(visitor, c.before)
					time.Sleep(c.limit + off)
					_, _ = io.WriteString(visitor, c.after)
				}()
				said, _ := io.ReadAll(visitor)
				unanswered := strings.Count(c.before+c.after, start) - strings.Count(string(said), "HTTP/1.1 404")
				want.Equal(t, unanswered > 0, late)
				time.Sleep(time.Second) // for the visitor to end
				want.NoError(t, doors.close())
			})
		}
	}
}
