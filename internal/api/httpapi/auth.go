package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

// Admin is the actor behind the private socket and the admin token.
const Admin = "admin"

// TrustSocket takes every caller for the admin. It is for the socket that only the home's owner can reach.
func TrustSocket(*http.Request) (string, error) { return Admin, nil }

// RequireToken takes callers who bear the token for the admin, and refuses the rest.
func RequireToken(token string) Authenticate {
	const remedy = "set BERTH_TOKEN to the content of admin.token in the server's home, or send it as `Authorization: Bearer TOKEN`"
	want := sha256.Sum256([]byte(token))
	return func(r *http.Request) (string, error) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if given = strings.TrimSpace(given); !strings.EqualFold(scheme, "Bearer") || given == "" {
			return "", protocol.Errorf(protocol.CodeUnauthenticated, remedy, "the request has no token")
		}
		if got := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			return "", protocol.Errorf(protocol.CodeUnauthenticated, remedy, "the token is not this server's")
		}
		return Admin, nil
	}
}
