package e2bapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxSigned bounds what a stranger can have hashed once for each live box.
const maxSigned = 4200

// openToPages lets a page of any origin read the answer to a signed URL, since those are made to be given to pages.
func openToPages(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("signature") {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}
}

// preflight answers a browser that asks before it uploads plain bytes, or with a progress bar.
func preflight(w http.ResponseWriter, r *http.Request) error {
	openToPages(w, r)
	w.Header().Set("Access-Control-Allow-Headers", "*")
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// signedFor reads the signature of a URL that allows one operation on one path, as one user, perhaps until some time.
func signedFor(operation string) func(*http.Request) (func(accessToken string) bool, error) {
	return func(r *http.Request) (func(string) bool, error) {
		query := r.URL.Query()
		// A plus that was not escaped arrives as a space.
		encoded, versioned := strings.CutPrefix(strings.ReplaceAll(query.Get("signature"), " ", "+"), "v1_")
		signature, err := base64.RawStdEncoding.DecodeString(encoded)
		if !versioned || err != nil || len(signature) != sha256.Size {
			return nil, statusError(http.StatusUnauthorized, "the signature is malformed; use the URL as the SDK gave it")
		}
		var ending string
		if query.Has("signature_expiration") {
			expiry, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
			if err != nil {
				return nil, statusError(http.StatusBadRequest, "signature_expiration must be in Unix seconds")
			} else if expiry < time.Now().Unix() {
				return nil, statusError(http.StatusUnauthorized, "signature is already expired")
			}
			ending = ":" + strconv.FormatInt(expiry, 10)
		}
		// Whichever way the user is named, it must be the one that was signed for.
		named, _, _ := r.BasicAuth()
		beginning := query.Get("path") + ":" + operation + ":" + cmp.Or(query.Get("username"), named) + ":"
		if len(beginning) > maxSigned {
			return nil, statusError(http.StatusBadRequest, "the path is too long")
		}
		return func(accessToken string) bool {
			sum := sha256.Sum256([]byte(beginning + accessToken + ending))
			return subtle.ConstantTimeCompare(sum[:], signature) == 1
		}, nil
	}
}
