// Package httpapi offers the table of commands and queries over HTTP, with the byte streams beside it.
// It translates, and holds no rules.
package httpapi

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	opPrefix     = "/v1/"
	openAPIRoute = "/openapi.json"
	// bodyTimeout bounds the reading of a command or query, and the writing of its answer. Between them is no bound.
	bodyTimeout = time.Minute
	// lastWords is how long a peer whose token has ended gets to hear why.
	lastWords = time.Second
)

// openAPI is derived from the tables by a test, so that no start of the program pays for the library that does it.
//
//go:generate go test -run TestTheOpenAPIDocumentIsCurrent -update
//go:embed openapi.json
var openAPI []byte

type handlerFunc func(w http.ResponseWriter, r *http.Request, caller service.Caller) error

type handler struct {
	service  *service.Service
	listener Listener
	logger   *slog.Logger
	// By method, space and path.
	routes, public map[string]handlerFunc
}

// New returns the handler of one listener.
func New(s *service.Service, listener Listener, logger *slog.Logger) http.Handler {
	h := &handler{service: s, listener: listener, logger: logger, routes: map[string]handlerFunc{}, public: map[string]handlerFunc{}}
	for _, op := range service.Table() {
		h.routes[http.MethodPost+" "+opPrefix+op.Name] = h.operation(op)
	}
	for _, route := range routes() {
		if route.roles == nil {
			h.public[route.method+" "+route.path] = func(w http.ResponseWriter, r *http.Request, nobody service.Caller) error {
				return route.serve(h, w, r, nobody)
			}
		} else {
			h.routes[route.method+" "+route.path] = h.guarded(route)
		}
	}
	return h
}

func (h *handler) guarded(route route) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
		return h.service.Serve(r.Context(), caller, route.name, route.roles, func(ctx context.Context) error {
			return route.serve(h, w, r.WithContext(ctx), caller)
		})
	}
}

// CutWithSession ends the reads and writes that wait for a peer whose token has ended, until keep is called.
func CutWithSession(w http.ResponseWriter, session *service.Session) (keep func()) {
	cut := make(chan struct{})
	stop := context.AfterFunc(session.Ended(), func() {
		defer close(cut)
		control := http.NewResponseController(w)
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now().Add(lastWords))
	})
	return func() {
		if !stop() {
			<-cut // since w must not be used once the handler has returned
			closeAfterAnswer(w)
		}
	}
}

// closeAfterAnswer retires a connection whose read was cut, as net/http would give all its later requests an ended context.
// Once the header has been sent, only a reader that runs over its limit can ask for that.
func closeAfterAnswer(w http.ResponseWriter) {
	_, _ = io.Copy(io.Discard, http.MaxBytesReader(w, io.NopCloser(strings.NewReader(" ")), 0))
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := h.serve(w, r); err != nil {
		h.fail(w, r, service.Coded(err))
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) error {
	if r.Method == http.MethodGet && r.URL.Path == openAPIRoute {
		writeBody(w, http.StatusOK, openAPI)
		return nil
	}
	if route, known := h.public[strings.Replace(r.Method, http.MethodHead, http.MethodGet, 1)+" "+r.URL.Path]; known {
		return route(w, r, service.Caller{})
	}
	session, err := h.signIn(r)
	if err != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return err
	}
	route, known := h.routes[r.Method+" "+r.URL.Path]
	if !known {
		return protocol.Errorf(protocol.CodeUnknownRoute, "commands and queries are POSTs; "+openAPIRoute+" lists them. If this one is new, upgrade the server",
			"there is no %.20s %.100q", r.Method, r.URL.Path)
	}
	if session != h.service.Owner() { // whose session lasts as long as the door
		defer CutWithSession(w, session)()
	}
	return route(w, r, service.Caller{Session: session, RequestKey: r.Header.Get(protocol.HeaderRequestKey)})
}

func (h *handler) operation(op service.Op) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
		read := func() ([]byte, error) { return ReadRequest(w, r, caller) }
		return op.Exchange(r.Context(), h.service, caller, r.ContentLength, read, func(answer any) error {
			control := http.NewResponseController(w)
			if caller.Ended().Err() == nil {
				_ = control.SetWriteDeadline(time.Now().Add(bodyTimeout))
			}
			return WriteJSON(w, http.StatusOK, answer)
		})
	}
}

// ReadRequest reads one that has to fit in memory. With CutWithSession, it gives up when the caller's token ends.
func ReadRequest(w http.ResponseWriter, r *http.Request, caller service.Caller) ([]byte, error) {
	tooLarge := func() error {
		return protocol.Errorf(protocol.CodeRequestTooLarge, "send large content as a file, on an exec's stream, or in parts",
			"a request may have at most %d MiB", protocol.MaxRequestSize>>20)
	}
	if r.ContentLength > protocol.MaxRequestSize {
		return nil, tooLarge()
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // every listener here supports it
	if ended := caller.Ended(); ended.Err() != nil {         // and that has just put off the cut
		_ = control.SetReadDeadline(time.Now())
		return nil, context.Cause(ended)
	}
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, protocol.MaxRequestSize))
	if _, exceeded := errors.AsType[*http.MaxBytesError](err); exceeded {
		return nil, tooLarge()
	} else if err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "send it again", "the request was cut off: %v", err)
	}
	// Only now, since the server waits for the rest of a body that has not been read.
	_ = control.SetReadDeadline(time.Time{})
	return request, nil
}

// WriteJSON answers with a value, and fails only if that cannot be encoded.
func WriteJSON(w http.ResponseWriter, status int, value any) error {
	body, err := service.Encode(value)
	if err == nil {
		writeBody(w, status, append(body, '\n'))
	}
	return err
}

func writeBody(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has left needs no answer
}
