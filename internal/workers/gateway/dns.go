package gateway

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strings"

	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/egress"
)

// What is needed of RFC 1035.
const (
	headerSize      = 12
	maxEncodedName  = 255
	maxLabel        = 63
	typeA, classIN  = 1, 1
	codeOK          = 0
	codeFailure     = 2
	codeNoSuchName  = 3
	cacheForSeconds = 30
)

// query is a standard query with one question.
type query struct {
	packet []byte // up to the end of the question
	name   string
	// forAddress says that it asks for an IPv4 address.
	forAddress bool
}

func parseQuery(packet []byte) (q query, ok bool) {
	const answerOrOpcode = 0xf8
	if len(packet) <= headerSize || packet[2]&answerOrOpcode != 0 || binary.BigEndian.Uint16(packet[4:]) != 1 {
		return q, false
	}
	var labels []string
	at := headerSize
	for packet[at] != 0 {
		end := at + 1 + int(packet[at])
		if packet[at] > maxLabel || end >= len(packet) || end-headerSize >= maxEncodedName {
			return q, false
		}
		labels, at = append(labels, strings.ReplaceAll(string(packet[at+1:end]), ".", "?")), end
	}
	if len(packet) < at+5 {
		return q, false
	}
	forAddress := binary.BigEndian.Uint16(packet[at+1:]) == typeA && binary.BigEndian.Uint16(packet[at+3:]) == classIN
	return query{packet[:at+5], egress.Canonical(strings.Join(labels, ".")), forAddress}, true
}

// reply has no answer unless the address is valid.
func (q query) reply(code byte, address netip.Addr) []byte {
	const isAnswer, authoritative, wantsRecursion, offersRecursion = 0x80, 0x04, 0x01, 0x80
	reply := append([]byte{q.packet[0], q.packet[1], isAnswer | authoritative | q.packet[2]&wantsRecursion, offersRecursion | code, 0, 1, 0, 0, 0, 0, 0, 0},
		q.packet[headerSize:]...)
	if !address.IsValid() {
		return reply
	}
	const answersAt, pointer = 7, 0xc0
	reply[answersAt] = 1
	return append(append(reply, pointer, headerSize, 0, typeA, 0, classIN, 0, 0, 0, cacheForSeconds, 0, 4), address.AsSlice()...)
}

// inert makes a name that a box sent fit to store and show. It is never empty.
func inert(name string) string {
	text := []byte(name[:min(len(name), maxEncodedName-2)])
	for i, c := range text {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && !strings.ContainsRune(".-_:", rune(c)) {
			text[i] = '?'
		}
	}
	if len(text) == 0 {
		return "?"
	}
	return string(text)
}

func (g *Gateway) answerQueries() {
	socket, packet := g.config.Network.Queries(), make([]byte, 512)
	for pace := rate.NewLimiter(perSecond, perSecond); pace.Wait(g.ctx) == nil; {
		n, from, err := socket.ReadFrom(packet)
		if err != nil {
			g.rest()
		} else if q, ok := parseQuery(packet[:n]); ok {
			_, _ = socket.WriteTo(q.reply(g.lookUp(q)), from) // the box will ask again
		}
	}
}

// lookUp decides only on IPv4 addresses: to a box, no name has any other record.
func (g *Gateway) lookUp(q query) (code byte, none netip.Addr) {
	if !q.forAddress {
		return codeOK, none
	}
	if !egress.IsName(q.name) {
		g.tally.note(events.EgressVerdict{Host: inert(q.name), Reason: events.EgressMalformed})
		return codeNoSuchName, none
	}
	policy, err := g.config.Ledger.Policy(g.ctx, g.config.Box)
	if err != nil {
		return codeFailure, none
	}
	if verdict := policy.Judge(q.name, 0); !verdict.Allowed {
		g.tally.note(verdict)
		return codeNoSuchName, none
	}
	if !g.listenOrWarn() {
		return codeFailure, none
	}
	address, err := g.names.addressOf(q.name, g.config.Network.AddName)
	if errors.Is(err, errTooManyNames) {
		g.tally.note(events.EgressVerdict{Host: q.name, Reason: events.EgressLimit})
	}
	if err != nil {
		return codeFailure, none
	}
	return codeOK, address
}
