package httpapi

import (
	"context"
	"net/http"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/rules/access"
)

// Alone is a node that has no leader to pass requests to. It can check no token, so only the home's owner gets more than
// the reason: the status, the checks of the machine, and a stop.
type Alone struct {
	Status  func() protocol.ServerStatus
	Check   func(context.Context) []protocol.Check
	Stop    func()
	Trouble func() error
}

// Handler returns that of one listener.
func (a Alone) Handler(listener Listener) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Connection", "close") // the next may find a leader
		isOwner := listener == PrivateSocket && r.Header.Get("Authorization") == ""
		if isOwner && r.Method == http.MethodPost && a.answerOwner(w, r) {
			return
		}
		failure := *service.Coded(a.Trouble())
		if failure.Code == protocol.CodeNoQuorum && !isOwner {
			failure.Message = "the fleet has no leader, as too few of its servers are in touch; `berth ls` on a server's machine says which"
		}
		WriteFailure(w, &failure)
	})
}

func (a Alone) answerOwner(w http.ResponseWriter, r *http.Request) bool {
	var answer any
	switch r.URL.Path {
	case opPrefix + protocol.OpServerStatus:
		status := a.Status()
		status.Actor, status.Role = access.Admin, events.RoleAdmin
		answer = status
	case opPrefix + protocol.OpServerCheck:
		answer = service.Verdict(a.Check(r.Context()))
	case opPrefix + protocol.OpServerStop:
		defer a.Stop()
		answer = protocol.Empty{}
	default:
		return false
	}
	return WriteJSON(w, http.StatusOK, answer) == nil
}
