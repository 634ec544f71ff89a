package httpapi

import (
	"net/http"
	"reflect"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/cloudevent"
	"github.com/berthworks/berth/internal/api/service"
)

func cloudEventRoutes() []route {
	return []route{{
		method: http.MethodPost, path: protocol.RouteEvents, name: "event.receive", summary: "Publish a CloudEvent, structured or in binary mode",
		roles: service.Publishers, media: cloudevent.MediaType, answer: reflect.TypeFor[protocol.Published](), serve: (*handler).receiveCloudEvent,
	}}
}

func (h *handler) receiveCloudEvent(w http.ResponseWriter, r *http.Request, caller service.Caller) error {
	done, err := caller.AwaitRoom(r.Context(), r.ContentLength)
	if err != nil {
		return err
	}
	defer done()
	body, err := ReadRequest(w, r, caller)
	if err != nil {
		return err
	}
	event, found, err := cloudevent.Read(r.Header, body)
	if err != nil {
		return err
	} else if !found {
		return protocol.Errorf(protocol.CodeInvalidRequest, "give it a specversion, an id, a source and a type, or use "+opPrefix+protocol.OpEventPublish,
			"the request is not a CloudEvent")
	}
	published, err := h.service.Publish(r.Context(), caller, event)
	if err != nil {
		return err
	}
	return WriteJSON(w, http.StatusOK, published)
}
