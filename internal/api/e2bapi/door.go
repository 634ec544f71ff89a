// Package e2bapi is the door for E2B's SDK and command line: its control plane, and the daemon of each sandbox.
//
// It translates, and holds neither rules nor state. A sandbox is a box with the label e2b.template.
package e2bapi

import (
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/service"
)

// bodyTimeout bounds the writing of a JSON answer, and each stall of a transfer.
const bodyTimeout = time.Minute

// roots are the first parts of the paths of E2B's API, with those that are only refused.
var roots = []string{"v2", "v3", "sandboxes", "snapshots", "templates", "volumes", "teams", "health", "files", "process.Process", "filesystem.Filesystem"}

type door struct {
	service *service.Service
	logger  *slog.Logger
	// ahead is shared by all batches.
	ahead chan struct{}
}

// Before returns a handler that takes the requests for E2B's paths, and gives next all others.
func Before(next http.Handler, s *service.Service, logger *slog.Logger) http.Handler {
	d, mux := &door{s, logger, make(chan struct{}, maxAheadInAll)}, http.NewServeMux()
	handle := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			if err := serve(w, r); err != nil {
				d.fail(w, r, err)
			}
		})
	}
	for _, route := range d.controlRoutes() {
		handle(route.pattern, d.withKey(route))
	}
	for _, route := range slices.Concat(d.processRoutes(), d.fileRoutes()) {
		handle(route.pattern, d.withAccessToken(route))
	}
	handle("GET /health", d.health)
	handle("OPTIONS /files", preflight)
	handle("/", unknownRoute)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if root, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); slices.Contains(roots, root) || r.Header.Get(headerSandbox) != "" {
			mux.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// unknownRoute avoids 404, which the SDK takes for a sandbox or file that is missing.
func unknownRoute(_ http.ResponseWriter, r *http.Request) error {
	const format = "berth does not offer %.20s %.100q; docs/e2b.md says what differs from E2B"
	if isRPC(r) {
		return connectError("unimplemented", format, r.Method, r.URL.Path)
	}
	return statusError(http.StatusBadRequest, format, r.Method, r.URL.Path)
}

// receive reads a request in its token's turn, which lasts until it has been decoded.
func receive(w http.ResponseWriter, r *http.Request, caller service.Caller, decode func(body []byte) error) error {
	done, err := caller.AwaitRoom(r.Context(), r.ContentLength)
	if err != nil {
		return err
	}
	defer done()
	body, err := httpapi.ReadRequest(w, r, caller)
	if err != nil {
		return err
	}
	return decode(body)
}

// decode takes no body for an empty one. Its errors never quote the request, which may hold secrets.
func decode(body []byte, into any, options ...json.Options) error {
	if len(body) == 0 {
		return nil
	}
	err := service.Unmarshal(body, into, options...)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		field := strings.ReplaceAll(strings.TrimPrefix(string(wrong.JSONPointer), "/"), "/", ".")
		if errors.Is(err, json.ErrUnknownName) {
			return protocol.Invalid(field, "leave it out", "is not one that berth knows")
		}
		return protocol.Invalid(field, "send it as E2B's SDK does", "has the wrong type or range")
	} else if err != nil && protocol.CodeOf(err) == "" {
		return protocol.Errorf(protocol.CodeInvalidRequest, "send one JSON object, in UTF-8", "the request is not valid JSON")
	}
	return err
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	body, err := service.Encode(value)
	if err != nil {
		return err
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has left needs no answer
	return nil
}
