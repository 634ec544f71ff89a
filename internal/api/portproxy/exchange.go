package portproxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/internal/pump"
)

// lastWords is how long a connection that is ending gets for what is still on its way.
const lastWords = time.Second

// exchange is the visitor's side of one request. It reports each move of bytes, and lets nothing wait for the visitor
// once its context has ended.
type exchange struct {
	http.ResponseWriter
	control  *http.ResponseController
	buffers  *pump.Pool
	body     upload
	moved    func()
	hijacked bool
	spare    func() bool // from being cut, unless that has begun
	wasCut   chan struct{}
	// writing is needed as the proxy flushes the header from a goroutine of its own.
	writing sync.Mutex
}

func newExchange(ctx context.Context, w http.ResponseWriter, r *http.Request, buffers *pump.Pool, moved, heard func()) *exchange {
	ex := &exchange{ResponseWriter: w, control: http.NewResponseController(w), buffers: buffers, moved: moved, wasCut: make(chan struct{})}
	ex.body.from, ex.body.heard = r.Body, func() {
		moved()
		heard()
	}
	ex.body.whole.Store(r.ContentLength == 0)
	_ = ex.control.EnableFullDuplex() // every listener here supports this, and deadlines
	ex.spare = context.AfterFunc(ctx, func() {
		defer close(ex.wasCut)
		_, _ = ex.control.SetReadDeadline(time.Now()), ex.control.SetWriteDeadline(time.Now().Add(lastWords))
	})
	return ex
}

// finish must come last, as it may not return.
func (ex *exchange) finish() {
	cut := !ex.spare()
	if cut {
		<-ex.wasCut
	}
	switch {
	case ex.hijacked:
	case cut:
		// Its deadlines have passed, so the connection can take no other request.
		panic(http.ErrAbortHandler)
	case !ex.body.whole.Load():
		// If the server found a read under way, it would clear the deadline and then wait for the rest of the body.
		_ = ex.control.SetReadDeadline(time.Now())
		ex.body.abandon()
		_ = ex.control.SetReadDeadline(time.Now().Add(lastWords))
	}
}

// leaveBodyUnread keeps the server from waiting for a body that nobody wants.
func leaveBodyUnread(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(lastWords))
	}
}

func (ex *exchange) WriteHeader(status int) {
	if ex.moved(); !ex.body.whole.Load() {
		// The box may never read the rest, which must not pass for the next request.
		ex.Header().Set("Connection", "close")
	}
	ex.ResponseWriter.WriteHeader(status)
}

// Write holds nothing back, whatever the type of the content.
func (ex *exchange) Write(p []byte) (int, error) {
	ex.writing.Lock()
	defer ex.writing.Unlock()
	n, err := ex.ResponseWriter.Write(p)
	if err == nil {
		err = ex.control.Flush()
	}
	ex.moved()
	return n, err
}

func (ex *exchange) FlushError() error {
	ex.writing.Lock()
	defer ex.writing.Unlock()
	return ex.control.Flush()
}

func (ex *exchange) Unwrap() http.ResponseWriter { return ex.ResponseWriter }

func (ex *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := ex.control.Hijack()
	if err != nil {
		return nil, nil, err
	}
	ex.hijacked = true
	// The buffer may hold frames that were sent without waiting for the answer.
	return &socket{Conn: conn, from: upload{from: buffered, heard: ex.body.heard}, moved: ex.moved, buffers: ex.buffers}, buffered, nil
}

// upload is what the visitor sends.
type upload struct {
	from  io.Reader
	heard func()
	whole atomic.Bool

	reading   sync.Mutex
	abandoned bool
}

// abandon returns once no read is under way, and none can begin.
func (u *upload) abandon() {
	u.reading.Lock()
	defer u.reading.Unlock()
	u.abandoned = true
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.abandoned {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.from.Read(p)
	if n > 0 {
		u.heard()
	}
	if errors.Is(err, io.EOF) {
		u.whole.Store(true)
	}
	return n, err
}

// Close leaves the body to the server.
func (*upload) Close() error { return nil }

// socket is the visitor's end of a WebSocket.
type socket struct {
	net.Conn
	from    upload
	moved   func()
	buffers *pump.Pool
}

func (s *socket) Read(p []byte) (int, error) { return s.from.Read(p) }

func (s *socket) ReadFrom(from io.Reader) (int64, error) { return s.buffers.Copy(s, from) }
func (s *socket) WriteTo(to io.Writer) (int64, error)    { return s.buffers.Copy(to, s) }

func (s *socket) Write(p []byte) (int, error) {
	defer s.moved()
	return s.Conn.Write(p)
}
