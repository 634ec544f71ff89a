// Package portproxy is the door to exposed ports: it takes the requests for their host names, and passes the others on.
//
// Each port is an origin of its own. No credential of berth's goes into a box, and nothing that a box answers has an
// effect on another origin.
package portproxy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/pump"
	"github.com/berthworks/berth/internal/rules/port"
)

const defaultTimeout = 10 * time.Minute

// Config wires a Door.
type Config struct {
	Service *service.Service
	Domain  Domain
	// Timeout cuts a visit in which no byte has moved for that long. Zero is 10 minutes.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Door serves exposed ports.
type Door struct {
	config    Config
	transport *http.Transport
	buffers   pump.Pool
}

// New returns a Door, which has no goroutines until it is visited.
func New(config Config) *Door {
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	d := &Door{config: config}
	d.transport = newTransport(&d.buffers)
	return d
}

// Close lets go of the connections that are kept for later requests.
func (d *Door) Close() error {
	d.transport.CloseIdleConnections()
	return nil
}

// Before returns a handler that gives api every request whose host name is not kept for ports, and no other.
func (d *Door) Before(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to, claimed := d.config.Domain.route(r.Host); !claimed {
			api.ServeHTTP(w, r)
		} else if err := d.serve(w, r, to); err != nil {
			leaveBodyUnread(w, r)
			d.fail(w, r, err)
		}
	})
}

func (d *Door) serve(w http.ResponseWriter, r *http.Request, to target) error {
	if to == (target{}) {
		return port.NotExposed()
	}
	shown := d.credentialsOf(r)
	admission, token, err := d.config.Service.AdmitToPort(r.Context(), to.box, to.port, shown.tokens())
	switch {
	case protocol.CodeOf(err) == protocol.CodeUnauthenticated && shown.foreign:
		return protocol.Errorf(protocol.CodeForbidden, "enter the address in the browser yourself; a page that needs this port must send its token, or have it made public",
			"a page of another origin cannot use your access to this port")
	case err != nil:
		return err
	case r.Method == http.MethodConnect || !strings.HasPrefix(r.URL.RequestURI(), "/"):
		return protocol.Errorf(protocol.CodeInvalidRequest, "ask for a path; this is no forward proxy", "the request's target is not a path")
	case shown.isLink(r):
		d.tradeForCookie(w, r, token)
		return nil
	case !admission.Public && r.Header.Get("Service-Worker") != "":
		// It would see the token in each URL that is opened later.
		return protocol.Errorf(protocol.CodeForbidden, "make the port public if the page needs one", "a private port cannot install a service worker")
	}
	visit, err := d.config.Service.Visit(r.Context(), admission)
	if err != nil {
		return err
	}
	defer visit.Close()
	if err := visit.Add(weightOf(r.RequestURI, r.Header, r.Trailer)); err != nil {
		return err
	}
	d.forward(w, r, visit, to, !admission.Public)
	return nil
}

// fail answers in berth's own name: in plain text for a browser, and otherwise as the API does.
func (d *Door) fail(w http.ResponseWriter, r *http.Request, err error) {
	failure := service.Coded(err)
	if failure.Code == protocol.CodeInternal {
		if !errors.Is(err, r.Context().Err()) {
			d.config.Logger.Error("a visit to a port failed", "error", err)
		}
		failure = protocol.Errorf(failure.Code, "its operator can learn more from server.log", "the server failed")
	}
	media, body := "text/plain; charset=utf-8", fmt.Appendf(nil, "berth: %s (%s)\n\n%s", failure.Message, failure.Code, failure.Remedy)
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		media = "application/json"
		body, _ = service.Encode(protocol.ErrorBody{Error: failure}) // three strings always encode
	}
	header := w.Header()
	header.Set("Content-Type", media)
	header.Set("Content-Length", strconv.Itoa(len(body)+1))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	header.Set(protocol.HeaderPortError, string(failure.Code))
	if failure.Code == protocol.CodeUnauthenticated {
		header.Set("WWW-Authenticate", protocol.HeaderPortToken)
	}
	httpapi.SetRetryAfter(w, failure)
	w.WriteHeader(statusOf(failure.Code))
	_, _ = w.Write(append(body, '\n')) // a visitor who has left needs no answer
}

func statusOf(code protocol.Code) int {
	switch code {
	case protocol.CodeInvalidRequest:
		return http.StatusBadRequest
	case protocol.CodeUnauthenticated:
		return http.StatusUnauthorized
	case protocol.CodeForbidden:
		return http.StatusForbidden
	case protocol.CodePortNotExposed:
		return http.StatusNotFound
	case protocol.CodeBoxRemoved, protocol.CodeBoxExpired, protocol.CodeBoxGone, protocol.CodeBoxFailed:
		return http.StatusGone
	case protocol.CodeOverloaded:
		return http.StatusTooManyRequests
	case protocol.CodeInternal:
		return http.StatusInternalServerError
	case protocol.CodePortNotListening, protocol.CodePortFailed, protocol.CodeCannotEnforce:
		return http.StatusBadGateway
	case protocol.CodeTimedOut:
		return http.StatusGatewayTimeout
	}
	return http.StatusServiceUnavailable // the box cannot run now
}
