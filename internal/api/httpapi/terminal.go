package httpapi

import (
	"context"
	"io"
	"net/http"

	"github.com/coder/websocket"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const asciicast = "application/x-asciicast"

func terminalRoutes() []route {
	query := []string{"box", "terminal?"}
	return []route{
		{http.MethodGet, protocol.RouteTerminalStream, "terminal.stream", "Open a WebSocket to a terminal", service.Members, query, "", nil, (*handler).terminalStream},
		{http.MethodGet, protocol.RouteTerminalRecording, "terminal.recording", "Read a terminal's recording as asciicast v2", service.Readers, query, asciicast, nil, (*handler).recording},
	}
}

func (h *handler) terminalStream(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	id, err := h.service.FindTerminal(r.Context(), caller, r.URL.Query().Get("box"), r.URL.Query().Get("terminal"))
	if err != nil {
		return err
	}
	socket, err := acceptSocket(w, r)
	if socket == nil {
		return err
	}
	open, cut := context.WithCancel(context.Background())
	defer cut()
	client := websocket.NetConn(open, socket, websocket.MessageBinary)
	if err := h.service.ViewTerminal(r.Context(), caller, id, client, cut); err != nil {
		h.logger.Debug("a terminal's connection ended early", "exec", id, "error", err)
	}
	// Dropping a connection with a Ping unread would reset it, and could cost the client the last frames.
	defer context.AfterFunc(r.Context(), cut)()
	if r.Context().Err() == nil {
		_ = socket.Close(websocket.StatusNormalClosure, "")
	}
	_ = socket.CloseNow()
	return nil
}

func (h *handler) recording(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	return sendBody(w, asciicast, func(body io.Writer) error {
		return h.service.WriteRecording(r.Context(), caller, r.URL.Query().Get("box"), r.URL.Query().Get("terminal"), body)
	})
}
