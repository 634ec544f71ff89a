package e2bapi

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	headerSandbox     = "E2b-Sandbox-Id"
	headerPort        = "E2b-Sandbox-Port"
	headerAccessToken = "X-Access-Token"

	daemonPort  = "49983"
	defaultUser = "user"
	userHome    = "/home/user"
)

// visit is a request to the daemon of a box that runs, from someone whose access token holds.
type visit struct {
	caller service.Caller
	box    protocol.Box
	// user is "user" or "root".
	user string
	// timeout is the request's Connect-Timeout-Ms, or 0. The context of an RPC ends with it.
	timeout time.Duration
}

// daemonHandler runs inside Service.Serve. It returns an error only before it has begun to answer.
type daemonHandler func(w http.ResponseWriter, r *http.Request, v visit) error

type daemonRoute struct {
	// pattern is an http.ServeMux's, and name the route's in metrics.
	pattern, name string
	serve         daemonHandler
	// signedBy, if set, lets in a request with a signature in its query. It returns the test of whether an access token made that.
	signedBy func(r *http.Request) (func(accessToken string) bool, error)
}

func (d *door) withAccessToken(route daemonRoute) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		if route.signedBy != nil {
			openToPages(w, r)
		}
		held, err := d.recognise(r, route)
		if err != nil {
			return err
		}
		v, err := visitOf(r, held)
		if err != nil {
			return err
		}
		defer httpapi.CutWithSession(w, v.caller.Session)()
		return d.service.Serve(r.Context(), v.caller, route.name, service.Members, func(ctx context.Context) (err error) {
			if v.box, err = d.running(ctx, v.caller, v.box); err != nil {
				return err
			}
			return route.serve(w, r.WithContext(ctx), v)
		})
	}
}

func (d *door) recognise(r *http.Request, route daemonRoute) (service.Holding, error) {
	token := r.Header.Get(headerAccessToken)
	if route.signedBy != nil && token == "" && r.URL.Query().Has("signature") {
		fits, err := route.signedBy(r)
		if err != nil {
			return service.Holding{}, err
		}
		return d.service.FindTicket(r.Context(), templateLabel, fits)
	}
	id, err := addressed(r)
	if err != nil {
		return service.Holding{}, err
	}
	return d.service.Redeem(r.Context(), id, token)
}

func addressed(r *http.Request) (id string, err error) {
	if id = r.Header.Get(headerSandbox); id == "" {
		return "", statusError(http.StatusUnauthorized, "the request needs the headers %s and %s, or a signature", headerSandbox, headerAccessToken)
	}
	if port := r.Header.Get(headerPort); port != "" && port != daemonPort {
		return "", statusError(http.StatusBadRequest, "only port %s is reached by the header %s; visit any other at the name that getHost gives", daemonPort, headerPort)
	}
	return id, nil
}

func visitOf(r *http.Request, held service.Holding) (visit, error) {
	named, _, _ := r.BasicAuth()
	v := visit{caller: held.Caller, box: held.Box, user: cmp.Or(r.URL.Query().Get("username"), named, defaultUser)}
	if v.user != defaultUser && v.user != "root" {
		return v, statusError(http.StatusUnauthorized, "a sandbox has the users user and root, and no %.64q", v.user)
	}
	if text := r.Header.Get("Connect-Timeout-Ms"); text != "" {
		ms, err := strconv.ParseUint(text, 10, 34) // the protocol allows ten digits
		if err != nil {
			return v, statusError(http.StatusBadRequest, "Connect-Timeout-Ms must be a number of at most ten digits")
		}
		v.timeout = time.Duration(ms) * time.Millisecond
	}
	return v, nil
}

// running returns the box if it runs, or once it has been woken if visitors may do that.
func (d *door) running(ctx context.Context, caller service.Caller, box protocol.Box) (protocol.Box, error) {
	switch {
	case box.State == protocol.BoxRunning:
		return box, nil
	case isPaused(box) && !box.StayPaused:
		return d.service.SetPower(ctx, caller, box.ID, events.PowerRunning)
	case box.State == protocol.BoxUnknown && box.Error != nil:
		return box, statusError(http.StatusServiceUnavailable, "%v", box.Error)
	}
	return box, notRunning(box.ID)
}

func notRunning(id string) error {
	return statusError(http.StatusBadGateway, "sandbox %.64q was not found, or is not running", id)
}

func (d *door) health(w http.ResponseWriter, r *http.Request) error {
	id, err := addressed(r)
	if err != nil {
		return err
	}
	box, err := d.service.Glance(r.Context(), id)
	if err != nil && !isEnded(protocol.CodeOf(err)) {
		return err
	} else if !isSandbox(box) || box.State != protocol.BoxRunning {
		return notRunning(id)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
