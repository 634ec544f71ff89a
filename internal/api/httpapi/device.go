package httpapi

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/wsframes"
)

const maxEnrolment = 4 << 10

func deviceRoutes() []route {
	return []route{
		{http.MethodPost, protocol.RouteDeviceEnrol, "device.enrol", "Enrol a machine, whose bearer token is a join token", nil, nil, "application/json", reflect.TypeFor[protocol.Device](), (*handler).enrolDevice},
		{http.MethodGet, protocol.RouteDeviceLink, "device.link", "Open the WebSocket of a device, whose bearer token is its key", nil, nil, "", nil, (*handler).linkDevice},
	}
}

func (h *handler) enrolDevice(w http.ResponseWriter, r *http.Request, _ service.Caller) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(mux.Patience)) // every listener here supports it
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEnrolment))
	if err != nil {
		return protocol.Errorf(protocol.CodeInvalidRequest, "send it again", "an enrolment has at most %d bytes, and comes at once: %v", maxEnrolment, err)
	}
	device, err := h.service.EnrolDevice(r.Context(), BearerToken(r), request)
	if err != nil {
		return err
	}
	return WriteJSON(w, http.StatusOK, device)
}

func (h *handler) linkDevice(w http.ResponseWriter, r *http.Request, _ service.Caller) error {
	device, err := h.service.SignInDevice(r.Context(), BearerToken(r))
	if err != nil {
		return err
	}
	if !strings.Contains(r.Header.Get("Sec-WebSocket-Protocol"), devicelink.Subprotocol) {
		return protocol.Errorf(protocol.CodeInvalidRequest, "use `berth device run`, of a version no newer than the server's", "%s is a WebSocket that speaks %s", protocol.RouteDeviceLink, devicelink.Subprotocol)
	}
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{devicelink.Subprotocol}})
	if err != nil {
		return nil // Accept has answered
	}
	h.service.ServeDevice(r.Context(), device, wsframes.Bytes(socket))
	return nil
}
