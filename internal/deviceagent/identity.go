package deviceagent

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ownparts"
)

// Identity is what a device has from its enrolment.
type Identity struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Key  string `json:"key"`
	// URL is empty for the server of the same home.
	URL    string `json:"url,omitzero"`
	CAFile string `json:"caFile,omitzero"`
	Joined string `json:"joined"` // the hash of the join token
}

// Identity returns one without an ID if the machine has not been enrolled.
func (h Home) Identity() (identity Identity, _ error) {
	stored, err := os.ReadFile(h.path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return identity, nil
	} else if err == nil {
		err = json.Unmarshal(stored, &identity)
	}
	if err != nil {
		return Identity{}, protocol.Errorf(protocol.CodeHomeUnusable, "delete it, and enrol the machine again", "%s cannot be read: %v", h.path(identityFile), err)
	}
	return identity, nil
}

func (h Home) connect(identity Identity, token string) (*client.Client, error) {
	if identity.URL == "" {
		return client.New(client.Options{Home: string(h.Dir), Token: token})
	}
	return client.New(client.Options{URL: identity.URL, Token: token, CAFile: identity.CAFile})
}

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// SplitJoinURL returns the server's URL and the join token.
func SplitJoinURL(joinURL string) (server, token string, _ error) {
	server, token, _ = strings.Cut(strings.TrimSpace(joinURL), "#")
	if server == "" || token == "" {
		return "", "", protocol.Errorf(protocol.CodeInvalidRequest, "give all that `berth device pair` printed, in quotes", "a join URL is a server's URL, a # and a token")
	}
	return strings.TrimRight(server, "/"), token, nil
}

// Enrol makes the machine a device of a server, or with no URL of the home's own. A token that it has used before changes nothing.
func (h Home) Enrol(ctx context.Context, server, token, name string) (Identity, error) {
	if earlier, _ := h.Identity(); earlier.Joined == hashOf(token) {
		return earlier, nil
	} else if earlier.ID != "" && (h.Running() || !h.Revoked(ctx, earlier)) {
		return Identity{}, protocol.Errorf(protocol.CodeHomeInUse, "leave --join out, use another BERTH_HOME, or first revoke that device or delete "+h.path(identityFile),
			"%s is already the home of device %s; the join URL has not been used", h.Dir, earlier.Name)
	}
	if err := os.MkdirAll(h.path(), 0o700); err != nil {
		return Identity{}, h.Unusable(err)
	}
	identity := Identity{Name: name, Key: "berthdevice_" + strings.ToLower(rand.Text()), URL: server, Joined: hashOf(token)}
	if roots := os.Getenv("BERTH_CA"); roots != "" {
		identity.CAFile, _ = filepath.Abs(roots) // or else the variable is read at each start
	}
	c, err := h.connect(identity, token)
	if err != nil {
		return Identity{}, err
	}
	defer c.Close()
	request := protocol.EnrolRequest{Name: name, Fingerprint: hashOf(identity.Key), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	enrolled, err := ownparts.CallsOf(c).EnrolDevice(ctx, request)
	if err != nil {
		return Identity{}, err
	}
	identity.ID = enrolled.ID
	return identity, h.write(identityFile, identity)
}

// Revoked reports whether the device's server says that it does not know its key.
func (h Home) Revoked(ctx context.Context, identity Identity) bool {
	c, err := h.connect(identity, identity.Key)
	if err != nil {
		return false
	}
	defer c.Close()
	conn, err := ownparts.CallsOf(c).LinkDevice(ctx)
	if err == nil {
		_ = conn.Close()
	}
	return protocol.CodeOf(err) == protocol.CodeUnauthenticated
}
