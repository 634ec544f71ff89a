package e2bapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/service"
)

// failure is an error in E2B's terms. An RPC reports its Connect code, and any other route its status.
type failure struct {
	status  int
	code    string
	message string
}

func (f *failure) Error() string { return f.message }

// errorBody has a status as its code, or for an RPC the name of one.
type errorBody struct {
	Code    any    `json:"code"`
	Message string `json:"message"`
}

var connectStatus = map[string]int{
	"canceled": 499, "unknown": 500, "invalid_argument": 400, "deadline_exceeded": 504, "not_found": 404, "already_exists": 409,
	"permission_denied": 403, "resource_exhausted": 429, "failed_precondition": 400, "aborted": 409, "out_of_range": 400,
	"unimplemented": 501, "internal": 500, "unavailable": 503, "data_loss": 500, "unauthenticated": 401,
}

var connectCode = map[int]string{
	400: "invalid_argument", 401: "unauthenticated", 403: "permission_denied", 404: "not_found", 409: "failed_precondition",
	413: "invalid_argument", 429: "resource_exhausted", 500: "internal", 502: "unavailable", 503: "unavailable",
	504: "deadline_exceeded", 507: "resource_exhausted",
}

// connectError returns a failure with one of Connect's codes, such as "not_found".
func connectError(code, format string, args ...any) error {
	return &failure{connectStatus[code], code, fmt.Sprintf(format, args...)}
}

// statusError returns a failure with an HTTP status.
func statusError(status int, format string, args ...any) error {
	return &failure{status, connectCode[status], fmt.Sprintf(format, args...)}
}

func isRPC(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, "/process.") || strings.HasPrefix(r.URL.Path, "/filesystem.")
}

func isDaemon(r *http.Request) bool {
	return isRPC(r) || r.URL.Path == "/files" || r.URL.Path == "/health"
}

// failureOf translates any error. A box that has ended is missing at the control plane, and a bad gateway at its daemon.
func failureOf(r *http.Request, err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	if errors.Is(err, context.DeadlineExceeded) && protocol.CodeOf(err) == "" {
		return &failure{http.StatusGatewayTimeout, "deadline_exceeded", "the request's time ran out"}
	}
	coded := service.Coded(err)
	status := statusOf(coded.Code)
	if isEnded(coded.Code) && isDaemon(r) {
		status = http.StatusBadGateway
	}
	return &failure{status, connectCode[status], coded.Error()}
}

func isEnded(code protocol.Code) bool {
	switch code {
	case protocol.CodeBoxNotFound, protocol.CodeBoxRemoved, protocol.CodeBoxExpired, protocol.CodeBoxGone, protocol.CodeBoxFailed:
		return true
	}
	return false
}

func statusOf(code protocol.Code) int {
	if isEnded(code) {
		return http.StatusNotFound
	}
	switch code {
	case protocol.CodeUnauthenticated:
		return http.StatusUnauthorized
	case protocol.CodeForbidden, protocol.CodeReadOnly:
		return http.StatusForbidden
	case protocol.CodeExecNotFound, protocol.CodeFileNotFound, protocol.CodeSnapshotNotFound:
		return http.StatusNotFound
	case protocol.CodeRequestTooLarge:
		return http.StatusRequestEntityTooLarge
	case protocol.CodeOverloaded, protocol.CodeCapacity, protocol.CodeQuotaExceeded, protocol.CodeLimitReached:
		return http.StatusTooManyRequests
	case protocol.CodeInternal, protocol.CodeLogDamaged, protocol.CodeFormatTooNew, protocol.CodeProviderFailed, protocol.CodeTransferFailed:
		return http.StatusInternalServerError
	case protocol.CodeUnavailable, protocol.CodeNoQuorum, protocol.CodeNodeSilent:
		return http.StatusServiceUnavailable
	case protocol.CodeDiskFull:
		return http.StatusInsufficientStorage
	}
	return http.StatusBadRequest // and never 409, which the SDK takes for a pause that was not needed
}

func (d *door) fail(w http.ResponseWriter, r *http.Request, err error) {
	f := failureOf(r, err)
	if f.status == http.StatusInternalServerError {
		d.logger.Error("an E2B request failed", "route", r.Pattern, "code", protocol.CodeOf(err))
	}
	if coded, ok := errors.AsType[*protocol.Error](err); ok {
		httpapi.SetRetryAfter(w, coded)
	}
	// These always encode, and a caller that has left needs no answer.
	switch {
	case !isRPC(r) || f.status == http.StatusBadGateway:
		_ = writeJSON(w, f.status, errorBody{f.status, f.message})
	case mediaOf(r) == streamMedia: // whose client reads no body that comes with another status than 200
		w.Header().Set("Content-Type", streamMedia)
		_ = writeFrame(w, endOfStream, lastFrame{&errorBody{f.code, f.message}})
	default:
		_ = writeJSON(w, connectStatus[f.code], errorBody{f.code, f.message})
	}
}
