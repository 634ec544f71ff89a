package port

import (
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// Pass is the ground on which a visitor is let in: a token, or that the port is public. Once it has ended it never
// holds again.
type Pass struct {
	Box          string
	Port         int
	Hash, Issuer string
	PublicSince  uint64
}

// Admission is a visitor's pass, with the port and the box as they are.
type Admission struct {
	Pass   Pass
	Public bool
	Box    box.Box
}

// NotExposed is all that a stranger hears, whether or not there is such a box.
func NotExposed() error {
	return protocol.Errorf(protocol.CodePortNotExposed, "check the address; `berth expose BOX PORT` gives one that works", "no port is exposed at this address")
}

// Admit decides about a visitor with the tokens of those hashes. Its refusals are for strangers, so they tell nothing
// of the box that its address does not.
func Admit(v *state.View, id string, port int, hashes ...string) (Admission, error) {
	e, known := find(v, id, port)
	if !known {
		e, known = find(v, id, everyPort)
	}
	if !known {
		return Admission{}, NotExposed()
	}
	row, _ := box.Boxes.Get(v, id)
	pass := Pass{Box: id, Port: port}
	for _, hash := range hashes {
		issuer, valid := issuers.Get(v, tokenKey(id, port, hash))
		if e.Port == everyPort {
			issuer, valid = bearer(v, row, hash)
		}
		if valid {
			pass.Hash, pass.Issuer = hash, issuer
			break
		}
	}
	switch {
	case pass.Hash != "":
	case e.Public:
		pass.PublicSince = e.Position
	case e.Ended:
		return Admission{}, NotExposed()
	case len(hashes) == 0:
		return Admission{}, unauthenticated("this port is private, and the request has no token for it")
	default:
		return Admission{}, unauthenticated("the token is not one for this port, or has ended")
	}
	switch {
	case row.Leaving():
		return Admission{}, protocol.Errorf(row.EndError().Code, "its owner can learn more from `berth why`", "the box behind this address has ended")
	case row.Disowned:
		return Admission{}, protocol.Errorf(protocol.CodeBoxNotAdopted, "visit it on the original server, or have it taken over with `berth adopt` and exposed again",
			"the box behind this address belongs to the server that this one was restored from")
	case e.Ended || row.ID == "":
		return Admission{}, NotExposed()
	case row.Spec.StayPaused && (row.State == protocol.BoxPaused || row.State == protocol.BoxAsleep):
		return Admission{}, protocol.Errorf(protocol.CodePortNotListening, "its owner can resume it", "the box behind this address is paused, and visitors do not wake it")
	}
	return Admission{pass, e.Public, row}, nil
}

// Ticket returns what stands in the place of a hash for a visitor who has proved to act for that API token.
func Ticket(actor, tokenID string) string { return tokenID + " " + actor }

// bearer returns the actor of a Ticket, if their token holds and they may expose the box's ports.
func bearer(v *state.View, row box.Box, ticket string) (actor string, valid bool) {
	id, actor, isTicket := strings.Cut(ticket, " ")
	if !isTicket {
		return "", false
	}
	token, _ := access.Tokens.Get(v, actor)
	return actor, (actor == access.Admin || token.ID() == id) && row.Allows(access.Of(v, actor), box.MayExpose)
}

// Check returns the box for as long as the pass holds.
func (p Pass) Check(v *state.View) (box.Box, error) {
	now, err := Admit(v, p.Box, p.Port, p.Hash)
	if err == nil && now.Pass != p {
		err = unauthenticated("the access by which this request came in has ended")
	}
	return now.Box, err
}

func unauthenticated(why string) error {
	return protocol.Errorf(protocol.CodeUnauthenticated,
		"open the URL that `berth expose` prints, or send the "+protocol.HeaderPortToken+" header that it gives; an API token is not taken here", "%s", why)
}
