package berth_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

func (n *node) position() uint64 {
	status, err := n.Status(n.ctx)
	want.NoError(n.t, err)
	return status.Position
}

// awaitPause returns once a box has been paused after that position.
func (n *node) awaitPause(box string, after uint64) {
	for _, err := range n.Events(n.ctx, protocol.EventsRequest{Box: box, Type: "box.paused", After: after, Wait: true}) {
		want.NoError(n.t, err)
		return
	}
}

func TestAPortCarriesStreamsBothWaysAndStoresNothingForThem(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	v := n.expose("dev", appPort, false)
	before := n.position()
	want.Equal(t, v.URL, strings.Replace(n.server.URL(), "127.0.0.1", fmt.Sprintf("%d-%s.localhost", appPort, v.Box), 1))

	arrived := v.reaches("/a%2Fb//../c?x=1;y=%zz")
	want.Equal(t, []string{"http://" + arrived.Host, arrived.URI}, []string{v.URL, "/a%2Fb//../c?x=1;y=%zz"})
	want.Equal(t, arrived.Header.Get("X-Forwarded-For"), "127.0.0.1")

	// Each part is sent only once the one before has come back.
	body, upload := io.Pipe()
	echo := v.do(http.MethodPut, "/echo", body)
	for _, size := range []int{1, 100, 2 << 20} {
		sent, got := make([]byte, size), make([]byte, size)
		_, _ = rand.Read(sent)
		go func() { _, _ = upload.Write(sent) }()
		want.NoError(t, failure(io.ReadFull(echo.Body, got)))
		want.Equal(t, bytes.Equal(got, sent), true)
	}
	want.NoError(t, upload.Close())
	want.Equal(t, v.text(echo), "")

	feed, socket := v.get("/events"), v.socket("")
	line, err := bufio.NewReader(feed.Body).ReadString('\n')
	want.NoError(t, err)
	want.Equal(t, line, "data: first\n")
	want.Equal(t, n.position(), before)

	v.get("/flood") // which is never read, and must not hold up the stop
	n.restart()
	v.wantCut(feed)
	socket.wantCut()
	v.transport.CloseIdleConnections()
	v.socket("")
}

func TestAPortAndTheAPIShareNoOrigin(t *testing.T) {
	n := startWithApp(t, berth.Config{Ports: berth.PortConfig{Domain: "Boxes.Test"}}, protocol.BootRequest{})
	v := n.expose("dev", appPort, true)
	admin := v.sending("Authorization", "Bearer "+n.token())
	for _, path := range []string{"/openapi.json", "/healthz", "/metrics", "/v1/events"} {
		want.Equal(t, admin.reaches(path).Header.Get("Authorization"), "")
	}
	v.at(strings.ToUpper(v.URL[:strings.LastIndex(v.URL, ":")]) + ".").reaches("/")

	stranger := v.at("http://8000-aaaaaaaaaaaa.boxes.test").refused(http.StatusNotFound, protocol.CodePortNotExposed)
	for _, host := range []string{"8001-ID.boxes.test", "08000-ID.boxes.test", "8000-dev.boxes.test", "a.8000-ID.boxes.test", "8000-ID.localhost", "99999-ID.boxes.test"} {
		other := admin.at("http://" + strings.Replace(host, "ID", v.Box, 1))
		want.Equal(t, other.wantRefusal(other.get("/openapi.json"), http.StatusNotFound, protocol.CodePortNotExposed), stranger)
	}
	api := v.at("http://api.boxes.test").sending("X-Forwarded-Host", strings.TrimPrefix(v.URL, "http://"))
	want.Equal(t, api.text(api.get("/healthz")), "ok\n")
}

func TestAPortHasTheServersTLS(t *testing.T) {
	certFile, keyFile := writeCertificate(t)
	secure, err := berth.LoadTLS(certFile, keyFile, nil)
	want.NoError(t, err)
	v := startWithApp(t, berth.Config{TLS: secure}, protocol.BootRequest{}).expose("dev", appPort, false)
	certificate, err := os.ReadFile(certFile)
	want.NoError(t, err)
	v.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	v.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificate)

	want.Equal(t, v.reaches("/").Header.Get("X-Forwarded-Proto"), "https")
	cookie := v.sending().at(v.BrowserURL).get("").Header.Get("Set-Cookie")
	want.Equal(t, cookie, "__Host-berth-port="+v.token()+"; Path=/; HttpOnly; Secure; SameSite=Lax")
	v.sending("Cookie", "__Host-berth-port="+v.token(), "Origin", v.URL).socket("")
	v.sending("Cookie", "berth-port="+v.token()).refused(http.StatusUnauthorized, protocol.CodeUnauthenticated)
}

func TestWhateverABoxAnswersStaysOnItsOriginAndInBounds(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	v := n.expose("dev", appPort, false)
	answering := func(raw string) answer { return v.do(http.MethodPost, "/raw", strings.NewReader(raw)) }

	got := answering("HTTP/1.1 103 Early Hints\r\nSet-Cookie: early=1; Domain=localhost\r\n\r\nHTTP/1.1 418 Teapot\r\n" +
		"Set-Cookie: a=Domain; dOmAiN = localhost; Path=/;Domain=.localhost\r\nSet-Cookie: berth-port =x\r\nSet-Cookie: =berth-port=y\r\nSet-Cookie: domain=kept\r\n" +
		"Clear-Site-Data: \"cookies\"\r\nBerth-Error: box_gone\r\nDate: today\r\n\r\n<html>")
	want.Equal(t, fmt.Sprint(got.StatusCode, v.text(got)), "418<html>")
	want.Equal(t, got.Header, http.Header{"Set-Cookie": {"a=Domain; Path=/", "domain=kept"}, "Date": {"today"}, "Cross-Origin-Resource-Policy": {"same-origin"}})

	for _, raw := range []string{
		"", "\x00\xff\r\n\r\n", "HTTP/1.1 099 Low\r\n\r\n", "HTTP/1.1 200 OK\r\nLong: " + strings.Repeat("x", 80<<10) + "\r\n\r\n",
		strings.Repeat("HTTP/1.1 102 Wait\r\n\r\n", 5000) + "HTTP/1.1 200 OK\r\n\r\n",
		"HTTP/1.1 101 Unasked\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
	} {
		v.wantRefusal(answering(raw), http.StatusBadGateway, protocol.CodePortFailed)
	}
	v.wantCut(answering("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"))
	want.Equal(t, v.sending(protocol.HeaderPortToken, v.token(), "Connection", "upgrade", "Upgrade", "h2c").reaches("/").Header.Get("Upgrade"), "")

	deaf := n.expose("dev", appPort+1, true)
	deaf.refused(http.StatusBadGateway, protocol.CodePortNotListening)
	page := deaf.sending("Accept", "text/html,*/*").get("/")
	want.Equal(t, page.Header.Get("Content-Type"), "text/plain; charset=utf-8")
	want.Contains(t, v.text(page), "berth: nothing in the box listens on port 8001")
}

func TestVisitsAreBounded(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	v, other := n.expose("dev", appPort, true), n.expose(n.boot(protocol.BootRequest{}).ID, appPort, true)
	for range service.MaxVisitsPerBox {
		want.Equal(t, v.get("/events").StatusCode, http.StatusOK)
	}
	v.refused(http.StatusTooManyRequests, protocol.CodeOverloaded)
	n.expose("dev", appPort+1, true).refused(http.StatusTooManyRequests, protocol.CodeOverloaded)
	for range service.MaxVisitsPerBox + 1 { // each gives its place back
		other.refused(http.StatusBadGateway, protocol.CodePortNotListening)
	}
}

func TestASilentVisitIsCut(t *testing.T) {
	v := startWithApp(t, berth.Config{Ports: berth.PortConfig{Timeout: time.Millisecond}}, protocol.BootRequest{}).expose("dev", appPort, true)
	v.wantRefusal(v.get("/hang"), http.StatusGatewayTimeout, protocol.CodeTimedOut)
	stalled, upload := io.Pipe()
	defer upload.Close()
	v.wantRefusal(v.do(http.MethodPut, "/hang", stalled), http.StatusGatewayTimeout, protocol.CodeTimedOut)
}

func TestABodyThatNobodyReadsIsNotWaitedFor(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	v := n.expose("dev", appPort, false)
	for token, status := range map[string]string{v.token(): "413", "wrong": "401"} {
		conn, err := v.transport.DialContext(n.ctx, "tcp", "")
		want.NoError(t, err)
		context.AfterFunc(n.ctx, func() { _ = conn.Close() })
		want.NoError(t, failure(fmt.Fprintf(conn, "PUT /early HTTP/1.1\r\nHost: %s\r\n%s: %s\r\nContent-Length: 100\r\n\r\nthe start",
			strings.TrimPrefix(v.URL, "http://"), protocol.HeaderPortToken, token)))
		untilClosed, err := io.ReadAll(conn)
		want.NoError(t, err)
		want.Contains(t, string(untilClosed), "HTTP/1.1 "+status)
	}
}

func TestAVisitWakesABoxAndARefusalDoesNot(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	v := n.expose("dev", appPort, false)
	want.NoError(t, failure(n.Pause(n.ctx, "dev")))
	before := n.position()
	v.sending().refused(http.StatusUnauthorized, protocol.CodeUnauthenticated)
	want.Equal(t, v.sending().at(v.BrowserURL).get("").StatusCode, http.StatusSeeOther)
	want.Equal(t, n.position(), before)

	var crowd errgroup.Group
	for range 8 {
		crowd.Go(func() error {
			request, _ := http.NewRequestWithContext(n.ctx, http.MethodGet, v.URL, nil)
			request.Header = v.header()
			response, err := v.transport.RoundTrip(request)
			if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
				err = errors.New(response.Status)
			}
			return err
		})
	}
	want.NoError(t, crowd.Wait())
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "port.wake_requested"})), 1)

	socket := v.socket("")
	want.NoError(t, failure(n.Pause(n.ctx, "dev")))
	socket.wantEcho()

	want.NoError(t, failure(n.Sleep(n.ctx, "dev")))
	socket.wantCut()
	v.refused(http.StatusBadGateway, protocol.CodePortNotListening)
	box, err := n.Box(n.ctx, "dev")
	want.NoError(t, err)
	want.Equal(t, box.State, protocol.BoxRunning)
	n.startApp("dev")
	v.reaches("/")
}

func TestAnOpenVisitPutsOffIdling(t *testing.T) {
	const window = 2 * time.Second
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{IdleMs: new(window.Milliseconds())})
	v := n.expose("dev", appPort, true)
	socket := v.socket("")
	// The idle window of a younger box is the clock.
	began := n.position()
	n.awaitPause(n.boot(protocol.BootRequest{IdleMs: new(window.Milliseconds())}).ID, began)
	want.Equal(t, len(n.events(protocol.EventsRequest{Box: "dev", Type: "box.pause_requested", After: began})), 0)
	want.NoError(t, socket.CloseNow())
	n.awaitPause("dev", began)
}

func TestAProviderThatCannotDialRefuses(t *testing.T) {
	p := &unruly{boxes: map[provider.Ref]bool{}}
	n := startNode(t, berth.Config{Providers: []provider.Provider{p}})
	box := n.boot(protocol.BootRequest{Provider: p.ID()})
	want.Code(t, failure(n.Expose(n.ctx, protocol.ExposeRequest{Box: box.ID, Port: appPort})), protocol.CodeCannotEnforce)
	want.Code(t, failure(n.Boot(n.ctx, protocol.BootRequest{Provider: p.ID(), Ports: []int{appPort}})), protocol.CodeCannotEnforce)
}
