package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/url"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const scheme = "berth"

// Invitation is what a join URL says: berth://ADDRESS/ROLE/INSTALLATION/KEY/SECRET. It has nothing that a shell would read.
type Invitation struct {
	Address      string
	Role         events.NodeRole
	Installation string
	// Key is that of the server at the address, so that the secret is told to no other.
	Key, Secret string
}

// URL returns it as text.
func (i Invitation) URL() string {
	return scheme + "://" + strings.Join([]string{i.Address, string(i.Role), i.Installation, i.Key, i.Secret}, "/")
}

// ParseInvitation undoes URL. Its error does not repeat the text, which may hold a secret.
func ParseInvitation(text string) (Invitation, error) {
	malformed := protocol.Errorf(protocol.CodeJoinRefused, "copy the whole URL that `berth node invite` prints", "that is not a join URL, or only part of one")
	parsed, err := url.Parse(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil || parsed.Scheme != scheme {
		return Invitation{}, malformed
	}
	parts := strings.Split(strings.Trim(parsed.Path, "/"), "/")
	if _, _, err := net.SplitHostPort(parsed.Host); err != nil || len(parts) != 4 || parsed.EscapedPath() != parsed.Path {
		return Invitation{}, malformed
	}
	i := Invitation{parsed.Host, events.NodeRole(parts[0]), parts[1], parts[2], parts[3]}
	if key, err := hex.DecodeString(i.Key); err != nil || len(key) != sha256.Size || i.Role != events.NodeServer && i.Role != events.NodeWorker {
		return Invitation{}, malformed
	}
	return i, nil
}
