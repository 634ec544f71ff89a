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
	if r.Header.Get("Authorization") == "" && h.listener == PrivateSocket {
		return h.service.Owner(), nil
	}
	return h.service.SignIn(r.Context(), BearerToken(r))
}

// BearerToken returns the one in the header Authorization, or nothing.
func BearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
