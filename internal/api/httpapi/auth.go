package httpapi

import (
	"net/http"
	"strings"

	"github.com/berthworks/berth/internal/api/service"
)

// Listener says who can reach a handler.
type Listener int

// The kinds of listener.
const (
	// Network needs a token.
	Network Listener = iota
	// PrivateSocket can be reached only by the home's owner, who is the admin unless they give a token.
	PrivateSocket
)

func (h *handler) signIn(r *http.Request) (*service.Session, error) {
	header := r.Header.Get("Authorization")
	if header == "" && h.listener == PrivateSocket {
		return h.service.Owner(), nil
	}
	scheme, token, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	return h.service.SignIn(r.Context(), token)
}
