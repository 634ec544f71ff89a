package mcpapi

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/scrub"
)

const (
	// codeRefused is in JSON-RPC's range for a server's own errors. Its data is berth's error.
	codeRefused     = -32000
	maxErrorMessage = 1000
)

// reply is the answer to one request. It turns the SDK's refusals in plain text into JSON-RPC errors.
type reply struct {
	http.ResponseWriter
	id    jsontext.Value
	begun bool
	// plain is the status of such a refusal, whose text comes in the next write.
	plain int
}

func (r *reply) WriteHeader(status int) {
	if r.begun = true; status >= http.StatusBadRequest && strings.HasPrefix(r.Header().Get("Content-Type"), "text/plain") {
		r.plain = status
		return
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *reply) Write(p []byte) (int, error) {
	if r.begun = true; r.plain == 0 {
		// Not left standing, since the next write may be an hour away.
		control := http.NewResponseController(r.ResponseWriter)
		_ = control.SetWriteDeadline(time.Now().Add(peerTimeout))
		defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
		n, err := r.ResponseWriter.Write(p)
		if err == nil {
			err = control.Flush()
		}
		return n, err
	}
	switch text := strings.TrimSpace(string(p)); {
	case strings.Contains(text, "not handled") && r.id != nil:
		r.fail(http.StatusOK, jsonrpc.CodeMethodNotFound, text, nil)
	case r.plain >= http.StatusInternalServerError:
		r.fail(r.plain, jsonrpc.CodeInternalError, text, nil)
	default:
		r.fail(r.plain, jsonrpc.CodeInvalidRequest, text, nil)
	}
	return len(p), nil
}

func (r *reply) fail(status, code int, message string, data *protocol.Error) {
	failure := map[string]any{"code": code, "message": scrub.Shorten(message, maxErrorMessage)}
	if data != nil {
		failure["data"] = data
	}
	body, _ := service.Encode(map[string]any{"jsonrpc": "2.0", "id": r.id, "error": failure}) // the id has been read as JSON
	r.Header().Set("Content-Type", "application/json")
	r.ResponseWriter.WriteHeader(status)
	_, _ = r.ResponseWriter.Write(append(body, '\n')) // a caller that has left needs no answer
}

// refuse answers a request that has reached no tool.
func (r *reply) refuse(failure *protocol.Error) {
	status := http.StatusBadRequest
	switch failure.Code {
	case protocol.CodeUnauthenticated:
		r.Header().Set("WWW-Authenticate", "Bearer")
		status = http.StatusUnauthorized
	case protocol.CodeForbidden:
		status = http.StatusForbidden
	case protocol.CodeUnknownRoute:
		status = http.StatusNotFound
	case protocol.CodeRequestTooLarge:
		status = http.StatusRequestEntityTooLarge
	case protocol.CodeOverloaded:
		status = http.StatusTooManyRequests
	case protocol.CodeUnavailable, protocol.CodeNoQuorum:
		status = http.StatusServiceUnavailable
	case protocol.CodeInternal:
		status = http.StatusInternalServerError
	}
	r.fail(status, codeRefused, failure.Error(), failure)
}
