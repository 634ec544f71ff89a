package httpapi

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const plainText = "text/plain"

func monitorRoutes() []route {
	return []route{
		{http.MethodGet, "/healthz", "server.health", "Say whether the server can use its log", nil, nil, plainText, nil, probe((*service.Service).Healthy)},
		{http.MethodGet, "/readyz", "server.readiness", "Say whether the server takes every kind of command", nil, nil, plainText, nil, probe((*service.Service).Ready)},
		{http.MethodGet, "/metrics", "server.metrics", "Read metrics, for Prometheus", service.Overseers, nil, plainText, nil, (*handler).metrics},
	}
}

func probe(check func(*service.Service, context.Context) error) func(*handler, http.ResponseWriter, *http.Request, service.Caller) error {
	return func(h *handler, w http.ResponseWriter, r *http.Request, _ service.Caller) error {
		if err := check(h.service, r.Context()); err != nil {
			return WriteJSON(w, http.StatusServiceUnavailable, protocol.ErrorBody{Error: service.Coded(err)})
		}
		w.Header().Set("Content-Type", plainText)
		_, _ = w.Write([]byte("ok\n")) // a caller that has left needs no answer
		return nil
	}
}

func (h *handler) metrics(w http.ResponseWriter, r *http.Request, _ service.Caller) error {
	promhttp.HandlerFor(h.service.Gatherer(r.Context()), promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}
