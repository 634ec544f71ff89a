package httpapi

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const jsonLines = "application/jsonl"

func auditRoutes() []route {
	return []route{{
		http.MethodGet, protocol.RouteAudit, "audit.export", "Read events with their proofs, as JSON Lines", service.Readers,
		[]string{"box?", "since?", "until?", "sealed?", "extends?"}, jsonLines, nil, (*handler).export,
	}}
}

func (h *handler) export(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	request, err := exportRequest(r.URL.RawQuery)
	if err != nil {
		return err
	}
	return sendBody(w, jsonLines, func(body io.Writer) error {
		err := h.service.Export(r.Context(), caller, request, body)
		// Once the answer has begun, the client can only be cut off.
		if err != nil && r.Context().Err() == nil && statusOf(service.Coded(err).Code) >= http.StatusInternalServerError {
			h.logger.Warn("an export failed", "error", err)
		}
		return err
	})
}

// exportRequest refuses what it does not know, since a misspelt filter must not give away more than was meant.
func exportRequest(rawQuery string) (r protocol.ExportRequest, err error) {
	const remedy = "it takes a box, since and until as in 2026-01-31T09:30:00Z, sealed=true, and a position as extends, each once"
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return r, protocol.Errorf(protocol.CodeInvalidRequest, remedy, "the query is malformed: %.100v", err)
	}
	for name, values := range query {
		value, usable := values[0], len(values) == 1 && values[0] != ""
		switch name {
		case "box":
			r.Box = value
		case "since":
			r.Since, err = time.Parse(time.RFC3339, value)
		case "until":
			r.Until, err = time.Parse(time.RFC3339, value)
		case "sealed":
			r.Sealed, err = strconv.ParseBool(value)
		case "extends":
			r.Extends, err = strconv.ParseUint(value, 10, 64)
		default:
			usable = false
		}
		if err != nil || !usable {
			return r, protocol.Errorf(protocol.CodeInvalidRequest, remedy, "an export cannot have %.40q as %.40q", strings.Join(values, ","), name)
		}
	}
	return r, nil
}
