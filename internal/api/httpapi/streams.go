package httpapi

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/wsframes"
)

const (
	octetStream     = "application/octet-stream"
	tarArchive      = "application/x-tar"
	defaultFileMode = 0o644
)

func (h *handler) execStream(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	id := r.URL.Query().Get("exec")
	if err := h.service.CheckStream(r.Context(), caller, id); err != nil {
		return err
	}
	socket, err := acceptSocket(w, r)
	if socket == nil {
		return err
	}
	client := wsframes.New(socket)
	defer context.AfterFunc(r.Context(), func() { _ = client.Close() })()
	if err := h.service.Stream(r.Context(), caller, id, client); err != nil {
		h.logger.Debug("a stream ended early", "exec", id, "error", err)
	}
	return nil
}

// acceptSocket returns neither a socket nor an error if it has refused the handshake itself.
func acceptSocket(w http.ResponseWriter, r *http.Request) (*websocket.Conn, error) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "connect with a WebSocket client", "%s is a WebSocket", r.URL.Path)
	}
	socket, _ := websocket.Accept(w, r, nil)
	return socket, nil
}

func placeOf(query url.Values) protocol.PathRequest {
	return protocol.PathRequest{Box: query.Get("box"), Path: query.Get("path"), User: query.Get("user")}
}

func transferOf(r *http.Request) (service.Transfer, error) {
	query := r.URL.Query()
	transfer := service.Transfer{PathRequest: placeOf(query), Tree: r.URL.Path == protocol.RouteTree, Mode: defaultFileMode}
	if query.Has("metadata") && json.Unmarshal([]byte(query.Get("metadata")), &transfer.Metadata) != nil {
		return transfer, protocol.Invalid("metadata", `give it as {"key":"value"}`, "must be a JSON object of strings")
	}
	if query.Has("mode") {
		mode, err := strconv.ParseUint(query.Get("mode"), 8, 9)
		if err != nil {
			return transfer, protocol.Errorf(protocol.CodeInvalidRequest, "give permissions in octal, such as 644", "the mode must be from 0 to 777")
		}
		transfer.Mode = uint32(mode)
	}
	return transfer, nil
}

// lateHeader holds the status back until the first byte, so that a failure before it can still be told properly.
type lateHeader struct {
	http.ResponseWriter
	sent bool
}

func (l *lateHeader) Write(p []byte) (int, error) {
	l.sent = true
	return l.ResponseWriter.Write(p)
}

func (h *handler) download(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	transfer, err := transferOf(r)
	if err != nil {
		return err
	}
	media := octetStream
	if transfer.Tree {
		media = tarArchive
	}
	return sendBody(w, media, func(body io.Writer) error { return h.service.Download(r.Context(), caller, transfer, body) })
}

func archive(download func(*service.Service, context.Context, service.Caller, string, io.Writer) error) func(*handler, http.ResponseWriter, *http.Request, service.Caller) error {
	return func(h *handler, w http.ResponseWriter, r *http.Request, caller service.Caller) error {
		return sendBody(w, tarArchive, func(body io.Writer) error {
			return download(h.service, r.Context(), caller, r.URL.Query().Get("box"), body)
		})
	}
}

func (h *handler) storeUpload(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	upload, err := h.service.StoreUpload(r.Context(), caller, r.URL.Query().Get("folder"), r.Body)
	if err != nil {
		return err
	}
	return WriteJSON(w, http.StatusOK, upload)
}

func sendBody(w http.ResponseWriter, media string, fill func(io.Writer) error) error {
	w.Header().Set("Content-Type", media)
	body := &lateHeader{ResponseWriter: w}
	err := fill(body)
	if err != nil && body.sent {
		// Only a broken connection can tell the client that what it has is not the whole.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	return err
}

func (h *handler) upload(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	transfer, err := transferOf(r)
	if err != nil {
		return err
	}
	written, err := h.service.Upload(r.Context(), caller, transfer, r.Body)
	if err != nil {
		return err
	}
	return WriteJSON(w, http.StatusOK, written)
}

func (h *handler) artifact(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	return sendBody(w, octetStream, func(body io.Writer) error {
		return h.service.WriteArtifact(r.Context(), caller, r.URL.Query().Get("run"), r.URL.Query().Get("name"), body)
	})
}
