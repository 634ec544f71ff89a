package portproxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/pump"
	"github.com/berthworks/berth/workers/provider"
)

const (
	maxAnswerHeader = 64 << 10
	// keptFor is short, so that a connection is given up before the program in the box ends it under a request.
	keptFor                = time.Second
	keptPerPort, keptInAll = 16, 256
)

var errNotHTTP = errors.New("the answer has a status that does not fit the request")

// visit is a service.Visit.
type visit interface {
	Context() context.Context
	Add(more int) error
	Heard()
	Dial() (provider.Tunnel, error)
}

type visitKey struct{}

func newTransport(buffers *pump.Pool) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			tunnel, err := ctx.Value(visitKey{}).(visit).Dial()
			if err != nil {
				return nil, err
			}
			return &tunnelConn{Tunnel: tunnel, buffers: buffers}, nil
		},
		DisableCompression: true, MaxResponseHeaderBytes: maxAnswerHeader,
		IdleConnTimeout: keptFor, MaxIdleConnsPerHost: keptPerPort, MaxIdleConns: keptInAll,
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// forward passes a request into the box, and its answer out.
func (d *Door) forward(w http.ResponseWriter, r *http.Request, visit visit, to target, private bool) {
	ctx, cut := context.WithCancelCause(context.WithValue(visit.Context(), visitKey{}, visit))
	defer cut(nil)
	silence := time.AfterFunc(d.config.Timeout, func() {
		cut(protocol.Errorf(protocol.CodeTimedOut, "see whether the program in the box hangs", "nothing was sent either way for %v", d.config.Timeout))
	})
	defer silence.Stop()
	ex := newExchange(ctx, w, r, &d.buffers, func() { silence.Reset(d.config.Timeout) }, visit.Heard)
	defer ex.finish()

	proxy := httputil.ReverseProxy{
		BufferPool: noBuffers{},
		ErrorLog:   log.New(io.Discard, "", 0), // or a box could fill the server's log
		Rewrite:    func(p *httputil.ProxyRequest) { d.rewrite(p, to) },
		// With this context the proxy hears of no interim answers, which then count toward the limit on the header.
		Transport: roundTripper(func(out *http.Request) (*http.Response, error) { return d.transport.RoundTrip(out.WithContext(ctx)) }),
		ModifyResponse: func(answer *http.Response) error {
			upgraded := answer.StatusCode == http.StatusSwitchingProtocols && isWebSocket(answer.Request.Header) && isWebSocket(answer.Header)
			if answer.StatusCode < http.StatusOK && !upgraded {
				return errNotHTTP
			}
			if err := visit.Add(weightOf(answer.Status, answer.Header, answer.Trailer)); err != nil {
				return err
			}
			if confineToOrigin(answer.Header); private {
				// Other origins must not embed it from the browser's cache either.
				answer.Header.Set("Cross-Origin-Resource-Policy", "same-origin")
			}
			w.Header()["Content-Type"] = nil // so that none is guessed
			if !upgraded {
				answer.Body = download{answer.Body, ex}
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
				w.Header().Set("Connection", "close")
			} else if protocol.CodeOf(err) == "" {
				err = protocol.Errorf(protocol.CodePortFailed, "see the program's own log; it must speak HTTP/1 without TLS, with at most 64 KiB of header",
					"the program on port %d ended the connection, or its answer is not HTTP", to.port)
			}
			if !ex.hijacked {
				d.fail(w, r, err)
			}
		},
	}
	in := r.WithContext(ctx)
	in.Body = &ex.body
	proxy.ServeHTTP(ex, in)
}

// rewrite leaves the Host as the visitor gave it, so that the program's own links and origin checks work.
func (d *Door) rewrite(p *httputil.ProxyRequest, to target) {
	out := p.Out
	// The host only says which connections can be used again.
	out.URL.Scheme, out.URL.Host, out.URL.User = "http", net.JoinHostPort(to.box, strconv.Itoa(to.port)), nil
	out.URL.RawQuery, _ = cutQueryTokens(p.In.URL.RawQuery)
	out.Trailer = nil
	withholdCredentials(out.Header)
	out.Header.Del("Expect")
	if !isWebSocket(p.In.Header) {
		// Another protocol, such as h2c, would carry later requests past this door.
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	p.SetXForwarded()
	out.Header.Set("X-Forwarded-Proto", d.config.Domain.scheme())
}

// weightOf returns as how many more visits a header counts, for the memory that it and its copies take.
func weightOf(firstLine string, headers ...http.Header) int {
	const eachLine, eachVisit = 128, 16 << 10
	size := len(firstLine)
	for _, header := range headers {
		for name, values := range header {
			size += len(name) + eachLine*max(len(values), 1)
			for _, value := range values {
				size += len(value)
			}
		}
	}
	return size / eachVisit
}

func isWebSocket(header http.Header) bool {
	return strings.EqualFold(header.Get("Upgrade"), "websocket")
}

// tunnelConn is enough of a net.Conn for an http.Transport, which sets no deadlines.
type tunnelConn struct {
	provider.Tunnel
	buffers *pump.Pool
	// A box can accept an upgrade while the request's own write has yet to return.
	writing sync.Mutex
}

func (c *tunnelConn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.Tunnel.Write(p)
}

func (c *tunnelConn) ReadFrom(from io.Reader) (int64, error) { return c.buffers.Copy(c, from) }

func (c *tunnelConn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.Tunnel.CloseWrite()
}

func (*tunnelConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*tunnelConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*tunnelConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*tunnelConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*tunnelConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

// download passes an answer's body on by itself, since the proxy would hold a buffer of one size for as long as that lasts.
type download struct {
	io.ReadCloser
	to *exchange
}

func (d download) Read([]byte) (int, error) {
	_, err := d.to.buffers.Copy(d.to, d.ReadCloser)
	return 0, cmp.Or(err, io.EOF)
}

// noBuffers keeps the proxy from making one that no download would use.
type noBuffers struct{}

func (noBuffers) Get() []byte { return make([]byte, 1) }
func (noBuffers) Put([]byte)  {}
