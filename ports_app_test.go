package berth_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"testing"

	"github.com/coder/websocket"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// appPort is where the test's own program listens when it is run in a box, with appEnv set.
const (
	appPort = 8000
	appEnv  = "BERTH_TEST_APP"
	appPath = "/opt/app"
)

func init() {
	if os.Getenv(appEnv) != "" {
		panic(serveApp())
	}
}

// seen is a request as it arrived in the box.
type seen struct {
	Host, URI string
	Header    http.Header
}

func serveApp() error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", appPort))
	if err != nil {
		return err
	}
	_ = os.Stdout.Close()
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		switch r.URL.Path {
		case "/echo":
			_ = control.EnableFullDuplex()
			for buffer := make([]byte, 32<<10); control.Flush() == nil; {
				n, err := r.Body.Read(buffer)
				if _, _ = w.Write(buffer[:n]); err != nil {
					return
				}
			}
		case "/events":
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: first\n\n")
			_ = control.Flush()
			<-r.Context().Done()
		case "/early": // answers without reading the body
			_ = control.EnableFullDuplex()
			w.Header().Set("Connection", "close")
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		case "/hang":
			<-r.Context().Done()
		case "/flood":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<20))
			}
		case "/socket":
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
				_, _ = io.Copy(conn, conn)
			}
		case "/raw": // answers with the request's body, as it is
			answer, _ := io.ReadAll(r.Body)
			conn, _, _ := control.Hijack()
			_, _ = conn.Write(answer)
			_ = conn.Close()
		default:
			_ = json.NewEncoder(w).Encode(seen{r.Host, r.RequestURI, r.Header})
		}
	}))
}

func withApp(t *testing.T, r protocol.BootRequest) protocol.BootRequest {
	program, err := os.Executable()
	want.NoError(t, err)
	r.Mounts = []protocol.Mount{{At: appPath, Host: program, ReadOnly: true}}
	return r
}

// startApp returns once the app listens.
func (n *node) startApp(box string) { n.sh(box, "("+appEnv+"=1 "+appPath+" 2>app.log &) | cat") }

// startWithApp returns a node whose box "dev" runs the app.
func startWithApp(t *testing.T, config berth.Config, r protocol.BootRequest) *node {
	t.Parallel()
	n := startNode(t, config)
	r.Name = "dev"
	n.startApp(n.boot(withApp(t, r)).ID)
	return n
}

// visitor reaches every host name at the node's own address.
type visitor struct {
	t   *testing.T
	ctx context.Context
	protocol.Exposure
	transport *http.Transport
}

func (n *node) expose(box string, port int, public bool) visitor {
	n.t.Helper()
	exposure, err := n.Expose(n.ctx, protocol.ExposeRequest{Box: box, Port: port, Public: public})
	want.NoError(n.t, err)
	return n.visitorOf(exposure)
}

func (n *node) visitorOf(exposure protocol.Exposure) visitor {
	server, err := url.Parse(n.server.URL())
	want.NoError(n.t, err)
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Host)
	}}
	n.t.Cleanup(transport.CloseIdleConnections)
	return visitor{n.t, n.ctx, exposure, transport}
}

// sending returns the visitor with other headers, given as names and values.
func (v visitor) sending(header ...string) visitor {
	v.Headers = map[string]string{}
	for i := 0; i < len(header); i += 2 {
		v.Headers[header[i]] = header[i+1]
	}
	return v
}

func (v visitor) at(origin string) visitor {
	v.URL = origin
	return v
}

func (v visitor) token() string { return v.Headers[protocol.HeaderPortToken] }

func (v visitor) header() http.Header {
	header := http.Header{}
	for name, value := range v.Headers {
		header.Set(name, value)
	}
	return header
}

// answer has a body that is closed with the test.
type answer struct{ *http.Response }

func (v visitor) do(method, path string, body io.Reader) answer {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.ctx, method, v.URL+path, body)
	want.NoError(v.t, err)
	request.Header = v.header()
	response, err := v.transport.RoundTrip(request)
	want.NoError(v.t, err)
	v.t.Cleanup(func() { _ = response.Body.Close() })
	return answer{response}
}

func (v visitor) get(path string) answer {
	v.t.Helper()
	return v.do(http.MethodGet, path, nil)
}

func (v visitor) text(a answer) string {
	v.t.Helper()
	body, err := io.ReadAll(a.Body)
	want.NoError(v.t, err)
	return string(body)
}

// reaches wants a request to get into the box.
func (v visitor) reaches(path string) (arrived seen) {
	v.t.Helper()
	body := v.text(v.get(path))
	if json.Unmarshal([]byte(body), &arrived) != nil || arrived.URI == "" {
		v.t.Fatalf("%s got %s", path, body)
	}
	return arrived
}

func (v visitor) wantRefusal(a answer, status int, code protocol.Code) protocol.Error {
	v.t.Helper()
	failure := wantFailure(v.t, []byte(v.text(a)), code)
	want.Equal(v.t, fmt.Sprint(a.StatusCode, a.Header.Get(protocol.HeaderPortError)), fmt.Sprint(status, string(code)))
	return failure
}

func (v visitor) refused(status int, code protocol.Code) protocol.Error {
	v.t.Helper()
	return v.wantRefusal(v.get("/"), status, code)
}

// echoSocket is a WebSocket to the app.
type echoSocket struct {
	*websocket.Conn
	visitor
}

func (v visitor) socket(query string) echoSocket {
	v.t.Helper()
	//nolint:bodyclose // the library does that
	conn, _, err := websocket.Dial(v.ctx, v.URL+"/socket"+query, &websocket.DialOptions{HTTPClient: &http.Client{Transport: v.transport}, HTTPHeader: v.header()})
	want.NoError(v.t, err)
	v.t.Cleanup(func() { _ = conn.CloseNow() })
	s := echoSocket{conn, v}
	s.wantEcho()
	return s
}

func (s echoSocket) wantEcho() {
	s.t.Helper()
	want.NoError(s.t, s.Write(s.ctx, websocket.MessageText, []byte("there and back")))
	_, echo, err := s.Read(s.ctx)
	want.NoError(s.t, err)
	want.Equal(s.t, string(echo), "there and back")
}

func (s echoSocket) wantCut() {
	s.t.Helper()
	if _, _, err := s.Read(s.ctx); err == nil || s.ctx.Err() != nil {
		s.t.Fatalf("the socket was not cut: %v", err)
	}
}

func (v visitor) wantCut(a answer) {
	v.t.Helper()
	if _, err := io.Copy(io.Discard, a.Body); err == nil || v.ctx.Err() != nil {
		v.t.Fatalf("the answer was not cut: %v", err)
	}
}
