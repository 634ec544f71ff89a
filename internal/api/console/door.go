// Package console serves the web console: static files, and the trade of a ticket for a browser's session.
//
// It holds no rules. The page calls the HTTP API with a bearer, as any client does. No cookie is ever set, since cookies
// ignore ports, and boxes and other programs answer under localhost too.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/api/webterm"
)

const (
	sessionRoute  = protocol.RouteConsole + "session"
	terminalRoute = protocol.RouteConsole + "terminal"
	maxTicket     = 256
	bodyTimeout   = 10 * time.Second

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
		"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

//go:embed web
var web embed.FS

// Config wires a Door.
type Config struct {
	Service *service.Service
	// TLS says that the server has a certificate, by which browsers check its name.
	TLS bool
}

// Door serves all that is below protocol.RouteConsole.
type Door struct {
	config Config
	routes *http.ServeMux
}

// New returns a Door, which has no goroutines of its own.
func New(config Config) *Door {
	d := &Door{config: config, routes: http.NewServeMux()}
	d.handle("GET "+protocol.RouteConsole, serveFile)
	d.handle("POST "+sessionRoute, d.signIn)
	d.handle("DELETE "+sessionRoute, d.signOut)
	terminals := webterm.New(config.Service)
	d.handle("GET "+terminalRoute, func(w http.ResponseWriter, r *http.Request) error {
		terminals.ServeHTTP(w, r)
		return nil
	})
	return d
}

// Before returns a handler that gives api every request that is not the console's.
func (d *Door) Before(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path+"/", protocol.RouteConsole) {
			d.routes.ServeHTTP(w, r)
		} else {
			api.ServeHTTP(w, r)
		}
	})
}

// handle adds a route, behind the checks of host and origin.
func (d *Door) handle(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
	d.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		err := d.admit(r)
		if err == nil {
			err = serve(w, r)
		}
		if err != nil {
			httpapi.WriteFailure(w, service.Coded(err))
		}
	})
}

func (d *Door) admit(r *http.Request) error {
	// Without TLS the server is on loopback, and any other name for it is one that somebody has pointed there.
	name := (&url.URL{Host: r.Host}).Hostname()
	if ip, _ := netip.ParseAddr(name); !d.config.TLS && !ip.IsLoopback() && !strings.EqualFold(name, "localhost") {
		return protocol.Errorf(protocol.CodeForbidden, "open the address that `berth console` prints, or give the server a certificate",
			"without TLS the console answers only to localhost and loopback addresses, not to %.100q", name)
	}
	if origin := r.Header.Get("Origin"); origin != "" && !strings.EqualFold(origin, d.scheme()+"://"+r.Host) {
		return protocol.Errorf(protocol.CodeForbidden, "open the address that `berth console` prints", "a page of %.100q cannot use the console", origin)
	}
	return nil
}

func (d *Door) scheme() string {
	if d.config.TLS {
		return "https"
	}
	return "http"
}

func serveFile(w http.ResponseWriter, r *http.Request) error {
	name := strings.TrimPrefix(r.URL.Path, protocol.RouteConsole)
	if name == "" {
		name = "index.html"
	}
	content, err := web.ReadFile("web/" + name)
	if err != nil {
		return protocol.Errorf(protocol.CodeUnknownRoute, "open "+protocol.RouteConsole, "the console has no %.100q", name)
	}
	w.Header().Set("Content-Type", mediaOf(name))
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return nil
}

// mediaOf does not ask the system, which on Windows may call a script plain text.
func mediaOf(name string) string {
	switch path.Ext(name) {
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	}
	return "text/html; charset=utf-8"
}

// signIn takes a ticket as the whole body.
func (d *Door) signIn(w http.ResponseWriter, r *http.Request) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // every listener here supports it
	ticket, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxTicket))
	if err != nil {
		return protocol.Errorf(protocol.CodeInvalidRequest, "open the whole address that `berth console` prints", "that is no ticket: %v", err)
	}
	secret, err := d.config.Service.RedeemConsoleTicket(string(ticket))
	if err != nil {
		return err
	}
	return httpapi.WriteJSON(w, http.StatusOK, map[string]string{"token": secret})
}

func (d *Door) signOut(w http.ResponseWriter, r *http.Request) error {
	session, err := d.config.Service.SignIn(r.Context(), httpapi.BearerToken(r))
	if err != nil {
		return err
	}
	session.SignOut()
	return httpapi.WriteJSON(w, http.StatusOK, protocol.Empty{})
}
