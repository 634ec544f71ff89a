package e2bapi

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/service"
)

// call is a request to the control plane, from someone whose key holds.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	caller service.Caller
}

type controlRoute struct {
	pattern, name string
	roles         service.Roles
	serve         func(context.Context, call) error
}

func (d *door) controlRoutes() []controlRoute {
	members, readers := service.Members, service.Readers
	return []controlRoute{
		{"POST /v2/sandboxes", "e2b.create", members, d.create(usualTimeout)},
		{"POST /sandboxes", "e2b.create", members, d.create(oldTimeout)},
		{"POST /v2/sandboxes/{id}/connect", "e2b.connect", members, d.connect},
		{"POST /sandboxes/{id}/connect", "e2b.connect", members, d.connect},
		{"GET /v2/sandboxes", "e2b.list", readers, d.list},
		{"GET /sandboxes/{id}", "e2b.get", readers, d.get},
		{"DELETE /sandboxes/{id}", "e2b.kill", members, d.kill},
		{"POST /sandboxes/{id}/timeout", "e2b.timeout", members, d.setTimeout},
		{"POST /sandboxes/{id}/pause", "e2b.pause", members, d.pause},
		{"PUT /sandboxes/{id}/network", "e2b.network", members, d.updateNetwork},
		{"GET /sandboxes/{id}/metrics", "e2b.metrics", readers, d.metrics},
		{"GET /sandboxes/{id}/logs", "e2b.logs", readers, d.logs},
		{"POST /sandboxes/{id}/fork", "e2b.fork", members, d.fork},
		{"POST /sandboxes/{id}/snapshots", "e2b.snapshot", members, d.takeSnapshot},
		{"GET /snapshots", "e2b.snapshots", readers, d.listSnapshots},
		{"GET /templates", "e2b.templates", readers, d.listTemplates},
		{"DELETE /templates/{id}", "e2b.delete_template", members, d.deleteTemplate},
	}
}

func (d *door) withKey(route controlRoute) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		key := r.Header.Get("X-API-Key")
		if key == "" {
			return statusError(http.StatusUnauthorized, "the request has no X-API-Key; set E2B_API_KEY to a token from `berth token create`")
		}
		session, err := d.service.SignIn(r.Context(), key)
		if err != nil {
			return err
		}
		defer httpapi.CutWithSession(w, session)()
		caller := service.Caller{Session: session}
		return d.service.Serve(r.Context(), caller, route.name, route.roles, func(ctx context.Context) error {
			return route.serve(ctx, call{w, r.WithContext(ctx), caller})
		})
	}
}

// read refuses fields that it does not know, since one may ask for something that would then not hold.
func (c call) read(into any) error {
	return receive(c.w, c.r, c.caller, func(body []byte) error { return decode(body, into, json.RejectUnknownMembers(true)) })
}

func (c call) answer(status int, value any) error { return writeJSON(c.w, status, value) }

// done answers a change that has nothing to tell.
func (c call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// readFor reads the request, and returns the live sandbox that it is for.
func (d *door) readFor(ctx context.Context, c call, into any) (protocol.Box, error) {
	if err := c.read(into); err != nil {
		return protocol.Box{}, err
	}
	return d.sandbox(ctx, c)
}
