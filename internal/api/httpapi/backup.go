package httpapi

import (
	"io"
	"net/http"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

func backupRoutes() []route {
	return []route{{
		method: http.MethodGet, path: protocol.RouteBackup, name: "backup.read", summary: "Take a backup, which holds the keys in the clear",
		roles: service.Admins, media: octetStream, serve: (*handler).backup,
	}}
}

func (h *handler) backup(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	w.Header().Set("Cache-Control", "no-store")
	return sendBody(w, octetStream, func(body io.Writer) error { return h.service.Backup(r.Context(), caller, body) })
}
