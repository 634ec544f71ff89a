package berth

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/memcap"
	"github.com/berthworks/berth/internal/want"
)

func TestTheConnectionThatHasWaitedLongestMakesWay(t *testing.T) {
	const start, end = "GET / HTTP/1.1\r\nHost: a\r\n", "\r\n"
	synctest.Test(t, func(t *testing.T) {
		var doors closers
		finish := make(chan struct{})
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.Method {
			case http.MethodPut:
				<-finish
			case http.MethodPatch:
				conn, _, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				<-finish
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			}
		})
		served := doors.serveInlets(slog.New(slog.DiscardHandler), handler, handler)
		connect := func(kind httpapi.Listener, text string) net.Conn {
			visitor, server := net.Pipe()
			served[kind].offer(server)
			if text != "" {
				_, _ = io.WriteString(visitor, text)
			}
			synctest.Wait()
			return visitor
		}
		answers := func(visitor net.Conn, rest string) bool {
			if rest != "" {
				_, _ = io.WriteString(visitor, rest)
			}
			_, err := http.ReadResponse(bufio.NewReader(visitor), nil) //nolint:bodyclose // it has none
			synctest.Wait()
			return err == nil
		}
		owner := connect(httpapi.PrivateSocket, start)
		busy, hijacked := connect(httpapi.Network, "PUT"+start[3:]+end), connect(httpapi.Network, "PATCH"+start[3:]+end)
		reused, idle := connect(httpapi.Network, ""), connect(httpapi.Network, "")
		want.Equal(t, answers(idle, start+end), true)
		halfSent, silent, next := connect(httpapi.Network, start), connect(httpapi.Network, ""), connect(httpapi.Network, start)
		want.NoError(t, connect(httpapi.Network, start).Close()) // and so gives up its place
		synctest.Wait()
		for range memcap.Scale(8192) - 5 {
			_, server := net.Pipe()
			served[httpapi.Network].offer(server)
		}
		synctest.Wait()
		want.Equal(t, answers(reused, start+end), true)

		for _, oldest := range []net.Conn{idle, halfSent, silent} {
			want.Equal(t, answers(connect(httpapi.Network, start), end), true)
			want.Equal(t, oldest.SetDeadline(time.Time{}), io.ErrClosedPipe)
		}
		want.Equal(t, []bool{answers(next, end), answers(reused, start+end), answers(owner, end)}, []bool{true, true, true})
		close(finish)
		want.Equal(t, []bool{answers(busy, ""), answers(hijacked, "")}, []bool{true, true})
		want.NoError(t, doors.close())
	})
}
