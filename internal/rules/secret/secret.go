// Package secret keeps which secrets each actor has, and to which hosts they are bound. It never sees a value.
package secret

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "secret"

	subjectPrefix = "secret/"
	maxPerOwner   = 256
	maxPerBox     = 64
)

// Rules is the rules.Set of secrets.
type Rules struct{ rules.Passive }

// Secret is one that is stored.
type Secret struct {
	events.SecretSet
	Owner string    `json:"owner"`
	SetAt time.Time `json:"setAt"`
	// IsHeaders marks the one that stands for a box's own headers, and is no variable.
	IsHeaders bool `json:"-"`
}

var secrets = state.NewTable[Secret]("secret")

func keyOf(owner, name string) string { return owner + "/" + name }

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.SecretSet:
		secrets.Put(tx, keyOf(fact.Actor, p.Name), Secret{SecretSet: *p, Owner: fact.Actor, SetAt: fact.Time})
	case *events.SecretRemoved:
		secrets.Delete(tx, strings.TrimPrefix(fact.Subject, subjectPrefix))
	}
}

// Vet implements rules.Guard. A box gets its owner's secrets, so a fork by someone else needs theirs.
func (Rules) Vet(v *state.View, call rules.Call, newEvent rules.NewEvent) error {
	boot, ok := newEvent.Payload.(*events.BoxBootRequested)
	if !ok {
		return nil
	}
	if len(boot.Secrets) > maxPerBox {
		return protocol.Errorf(protocol.CodeRequestTooLarge, "give it only those that it needs", "a box may have %d secrets, not %d", maxPerBox, len(boot.Secrets))
	}
	missing := slices.DeleteFunc(slices.Clone(boot.Secrets), func(name string) bool {
		_, stored := secrets.Get(v, keyOf(call.Actor, name))
		return stored
	})
	for _, name := range missing {
		if err := checkName(name); err != nil {
			return err
		}
	}
	if len(missing) > 0 {
		return notFound(call.Actor, missing...)
	}
	return nil
}

func notFound(owner string, names ...string) error {
	return protocol.Errorf(protocol.CodeSecretNotFound, "`berth secret ls` lists the secrets, and `berth secret set "+names[0]+"` stores one",
		"%s has no secret named %s", owner, strings.Join(names, " or "))
}

// Of returns the secrets that a box has now. One that has been removed since its boot is left out.
func Of(v *state.View, id string) (found []Secret) {
	row, _ := box.Boxes.Get(v, id)
	for _, name := range row.Spec.Secrets {
		if secret, ok := secrets.Get(v, keyOf(row.Owner, name)); ok {
			found = append(found, secret)
		}
	}
	return append(found, ofHeaders(row.Spec.Headers)...)
}

// Named returns one of an owner's secrets.
func Named(v *state.View, owner, name string) (Secret, error) {
	if checkName(name) != nil { // and it is not quoted, as it may be a value in the wrong place
		return Secret{}, protocol.Errorf(protocol.CodeSecretNotFound, "give the name of one that `berth secret ls` lists", "no secret can have the name that was given")
	}
	secret, ok := secrets.Get(v, keyOf(owner, name))
	if !ok {
		return secret, notFound(owner, name)
	}
	return secret, nil
}

// UsesKey reports whether a stored secret is sealed under that key.
func UsesKey(v *state.View, key string) bool {
	for _, secret := range secrets.Scan(v, "", "") {
		if secret.Value.Key == key {
			return true
		}
	}
	return false
}

// Visible returns an actor's own secrets, or everyone's for one who may read all history.
func Visible(v *state.View, actor string) (found []Secret) {
	prefix := keyOf(actor, "")
	if access.Of(v, actor).ReadsAll() {
		prefix = ""
	}
	for _, secret := range secrets.Scan(v, prefix, "") {
		found = append(found, secret)
	}
	return found
}

// Describe returns the secret as callers see it.
func (s Secret) Describe() protocol.Secret {
	described := protocol.Secret{Name: s.Name, Owner: s.Owner, Hosts: []string{}, SetAt: s.SetAt}
	for _, binding := range s.Hosts {
		described.Hosts = append(described.Hosts, formatBinding(binding))
	}
	return described
}

// Set stores a secret that has passed Check.
type Set events.SecretSet

// Decide implements rules.Command.
func (c Set) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	key, count := keyOf(call.Actor, c.Name), 0
	if access.Of(v, call.Actor).Role == "" {
		return rules.Decision{}, protocol.Errorf(protocol.CodeForbidden, "use the token of a member", "%s may not store secrets", call.Actor)
	}
	for other := range secrets.Scan(v, keyOf(call.Actor, ""), "") {
		if other != key {
			count++
		}
	}
	if count >= maxPerOwner {
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "remove one with `berth secret rm`", "%s already has %d secrets, the most allowed", call.Actor, maxPerOwner)
	}
	return rules.Decision{
		Events: []rules.NewEvent{{Subject: subjectPrefix + key, Payload: (*events.SecretSet)(&c)}},
		Answer: func(*state.View) any {
			return Secret{SecretSet: events.SecretSet(c), Owner: call.Actor, SetAt: call.Now}.Describe()
		},
	}, nil
}

// Remove gives a secret up.
type Remove protocol.RemoveSecretRequest

// Essential implements rules.Essential.
func (Remove) Essential() {}

// Decide implements rules.Command.
func (c Remove) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	owner := cmp.Or(c.Owner, call.Actor)
	err := cmp.Or(checkName(c.Name), access.CheckName(owner))
	if err == nil && owner != call.Actor {
		err = access.RequireAdmin(v, call.Actor, "remove another's secret")
	}
	if err != nil {
		return rules.Decision{}, err
	}
	secret, ok := secrets.Get(v, keyOf(owner, c.Name))
	if !ok {
		return rules.Decision{}, notFound(owner, c.Name)
	}
	return rules.Decision{
		Events: []rules.NewEvent{{Subject: subjectPrefix + keyOf(owner, c.Name), Payload: &events.SecretRemoved{Name: c.Name}}},
		Answer: func(*state.View) any { return secret.Describe() },
	}, nil
}
