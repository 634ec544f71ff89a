// Package port keeps which of a box's ports are exposed, and says who may visit them.
package port

import (
	"slices"
	"strconv"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "port"

	// everyPort is the row for the ports that have none of their own.
	everyPort = 0

	maxPerBox        = 64
	maxTokensPerPort = 256
)

// Rules is the rules.Set of ports.
type Rules struct{ rules.Passive }

// exposed is one port of a box, with the event that made it public or private.
type exposed struct {
	events.PortExposed
	Position uint64    `json:"position"`
	Time     time.Time `json:"time"`
	Actor    string    `json:"actor"`
	// Ended is set once the box has left. The row and its tokens stay, so that former visitors can be told why.
	Ended bool `json:"ended,omitzero"`
}

var (
	exposures = state.NewTable[[]exposed]("port")    // by box, each in order of number
	issuers   = state.NewIndex[string]("port-token") // by tokenKey
	issued    = state.NewIndex[string]("port-issue") // each tokenKey, by its issuer, a slash and itself
)

func tokenKey(id string, port int, hash string) string {
	return id + "/" + strconv.Itoa(port) + "/" + hash
}

func find(v *state.View, id string, port int) (exposed, bool) {
	all, _ := exposures.Get(v, id)
	if i := slices.IndexFunc(all, func(e exposed) bool { return e.Port == port }); i >= 0 {
		return all[i], true
	}
	return exposed{}, false
}

func open(v *state.View, id string) []exposed {
	all, _ := exposures.Get(v, id)
	return slices.DeleteFunc(slices.Clone(all), func(e exposed) bool { return e.Ended })
}

func tokensFor(v *state.View, id string, port int) (keys []string) {
	for key := range issuers.Scan(v, tokenKey(id, port, ""), "") {
		keys = append(keys, key)
	}
	return keys
}

// tokensOf returns those that an actor was given, whose keys start with prefix.
func tokensOf(v *state.View, actor, prefix string) (keys []string) {
	for _, key := range issued.Scan(v, actor+"/"+prefix, "") {
		keys = append(keys, key)
	}
	return keys
}

func about(id string, payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: "port/" + id, Box: id, Payload: payload}
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	v, id := &tx.View, fact.Box
	switch p := fact.Payload.(type) {
	case *events.PortExposed:
		replace(tx, id, p.Port, exposed{PortExposed: *p, Position: fact.Position, Time: fact.Time, Actor: fact.Actor})
	case *events.PortClosed:
		if was, known := find(v, id, p.Port); known && p.Reason != events.ReasonRequested {
			was.Ended = true
			replace(tx, id, p.Port, was)
		} else {
			forget(tx, id, p.Port)
		}
	case *events.PortTokenIssued:
		key := tokenKey(id, p.Port, p.Hash)
		issuers.Put(tx, key, fact.Actor)
		issued.Put(tx, fact.Actor+"/"+key, key)
	case *events.PortTokensRevoked:
		dropTokens(tx, tokensOf(v, p.Principal, id+"/"))
	case *events.TokenRevoked:
		// With an event for each box, a revocation could outgrow its commit.
		dropTokens(tx, tokensOf(v, fact.Subject[len(access.Subject("")):], ""))
	case *events.BoxUndeleteRequested, *events.BoxAdopted, *events.BoxFound:
		all, _ := exposures.Get(v, id)
		for _, e := range all {
			forget(tx, id, e.Port)
		}
	}
}

// replace puts a row, or none, in the place of a port's.
func replace(tx *state.Tx, id string, port int, with ...exposed) {
	all, _ := exposures.Get(&tx.View, id)
	all = append(slices.DeleteFunc(slices.Clone(all), func(e exposed) bool { return e.Port == port }), with...)
	if slices.SortFunc(all, func(a, b exposed) int { return a.Port - b.Port }); len(all) == 0 {
		exposures.Delete(tx, id)
	} else {
		exposures.Put(tx, id, all)
	}
}

func forget(tx *state.Tx, id string, port int) {
	dropTokens(tx, tokensFor(&tx.View, id, port))
	replace(tx, id, port)
}

func dropTokens(tx *state.Tx, keys []string) {
	for _, key := range keys {
		actor, _ := issuers.Get(&tx.View, key)
		issued.Delete(tx, actor+"/"+key)
		issuers.Delete(tx, key)
	}
}

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) []rules.NewEvent {
	switch p := fact.Payload.(type) {
	case *events.BoxBootRequested, *events.BoxUndeleteRequested, *events.BoxAdopted, *events.BoxFound:
		return append(exposeFromBoot(v, fact.Box), exposeAll(v, fact)...)
	case *events.BoxRemoveRequested, *events.BoxGone:
		return closeAll(v, fact.Box, events.ReasonBoxEnded)
	case *events.BoxDisowned:
		// The backup may be older than the closing of a port.
		return closeAll(v, fact.Box, events.ReasonRestored)
	case *events.BoxShared:
		return revokeUnlessAllowed(v, fact.Box, p.Principal)
	case *events.BoxUnshared:
		return revokeUnlessAllowed(v, fact.Box, p.Principal)
	}
	return nil
}

func exposeFromBoot(v *state.View, id string) (newEvents []rules.NewEvent) {
	row, _ := box.Boxes.Get(v, id)
	if row.Leaving() {
		return nil
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(row.Spec.Ports))) {
		newEvents = append(newEvents, about(id, &events.PortExposed{Port: port}))
	}
	return newEvents
}

// exposeAll makes ports public only for a new box, and for a fork only while its source's are.
func exposeAll(v *state.View, fact rules.Fact) []rules.NewEvent {
	row, _ := box.Boxes.Get(v, fact.Box)
	if row.Spec.AllPorts == "" || row.Leaving() {
		return nil
	}
	_, public := fact.Payload.(*events.BoxBootRequested)
	if from := row.Spec.From; public && from != "" {
		if snapshot, _ := box.Snapshots.Get(v, from); snapshot.ForFork {
			source, _ := find(v, snapshot.Box, everyPort)
			public = source.Public
		}
	}
	return []rules.NewEvent{about(row.ID, &events.PortExposed{Port: everyPort, Public: public && row.Spec.AllPorts == events.AudiencePublic})}
}

func closeAll(v *state.View, id string, reason events.Reason) (newEvents []rules.NewEvent) {
	for _, e := range open(v, id) {
		newEvents = append(newEvents, about(id, &events.PortClosed{Port: e.Port, Reason: reason}))
	}
	return newEvents
}

func revokeUnlessAllowed(v *state.View, id, actor string) []rules.NewEvent {
	if row, _ := box.Boxes.Get(v, id); row.Allows(access.Of(v, actor), box.MayExpose) || len(tokensOf(v, actor, id+"/")) == 0 {
		return nil
	}
	return []rules.NewEvent{about(id, &events.PortTokensRevoked{Principal: actor})}
}
