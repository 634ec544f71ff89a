// Package draft keeps what each person has typed and not yet sent, and every revision that it has had.
//
// Drafts belong to a token and not to its name, since any admin can revoke a token and take the name over.
package draft

import (
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "draft"

	subjectPrefix = "draft/"
)

// Rules is the rules.Set of drafts.
type Rules struct{ rules.Passive }

// Version is one revision of a draft.
type Version struct {
	ID       string        `json:"id"`
	Revision uint64        `json:"revision"`
	Since    int64         `json:"since"`
	Written  int64         `json:"written"`
	Content  events.Sealed `json:"content,omitzero"`
}

// head is what a write needs to know of the draft that it replaces.
type head struct {
	Revision uint64 `json:"revision"`
	Since    int64  `json:"since"`
}

// shelf sums up one token's drafts.
type shelf struct {
	Count   int    `json:"count"`
	Changed uint64 `json:"changed"` // the counter at the latest write or clear
}

var (
	counter  = state.NewTable[uint64]("draft-counter")
	gaps     = state.NewIndex[uint64]("draft-gap") // where the counter leapt to, by where from
	shelves  = state.NewTable[shelf]("draft-shelf")
	heads    = state.NewTable[head]("draft")
	versions = state.NewIndex[Version]("draft-version")
)

// Owner is a token: its name, and its access.Token.ID.
type Owner struct{ Name, Token string }

func ownerNamed(v *state.View, name string) Owner {
	if name == access.Admin {
		return Owner{name, access.Admin}
	}
	token, _ := access.Tokens.Get(v, name)
	return Owner{name, token.ID()}
}

func (o Owner) isActive(v *state.View) bool {
	return o == ownerNamed(v, o.Name) && access.Of(v, o.Name).Role != ""
}

// Subject returns the subject of the events of all the owner's drafts.
func (o Owner) Subject() string { return subjectPrefix + o.Name }

func (o Owner) key(id string) string { return o.Name + "/" + o.Token + "/" + id }

func (o Owner) versionKey(id string, revision uint64) string {
	return o.key(id) + "/" + rules.NewestFirst(revision)
}

// Counter returns the latest revision that was given out, to anyone.
func Counter(v *state.View) uint64 {
	revision, _ := counter.Get(v, "")
	return revision
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	switch fact.Payload.(type) {
	case *events.LogRestored, *events.LogRepaired:
		// Clients may hold revisions that this log has lost. None was given out faster than one a microsecond.
		from := Counter(&tx.View)
		to := max(from, uint64(max(fact.Time.UnixMicro(), 0)))
		counter.Put(tx, "", to)
		gaps.Put(tx, state.NumberKey(from), to)
	}
	name, ours := strings.CutPrefix(fact.Subject, subjectPrefix)
	if !ours {
		return
	}
	owner := ownerNamed(&tx.View, name)
	switch p := fact.Payload.(type) {
	case *events.DraftWritten:
		owner.count(tx, p.Conversation, p.Revision, 1)
		heads.Put(tx, owner.key(p.Conversation), head{p.Revision, p.Since})
		versions.Put(tx, owner.versionKey(p.Conversation, p.Revision), Version{p.Conversation, p.Revision, p.Since, fact.Time.UnixMilli(), p.Content})
	case *events.DraftCleared:
		owner.count(tx, p.Conversation, p.Revision, 0)
		heads.Delete(tx, owner.key(p.Conversation))
	case *events.ContentResealed:
		if current := owner.Current(&tx.View, p.Field); current != nil {
			current.Content = p.Content
			versions.Put(tx, owner.versionKey(current.ID, current.Revision), *current)
		}
	}
}

// count moves the counter, for a change that leaves that many drafts under the id.
func (o Owner) count(tx *state.Tx, id string, revision uint64, left int) {
	sum, _ := shelves.Get(&tx.View, o.key(""))
	if _, existed := heads.Get(&tx.View, o.key(id)); existed {
		sum.Count--
	}
	shelves.Put(tx, o.key(""), shelf{sum.Count + left, revision})
	counter.Put(tx, "", max(Counter(&tx.View), revision))
}

// Uses returns the drafts that someone can still read. What they replaced is of no more use.
func Uses(v *state.View) (uses []rules.Use) {
	for key := range heads.Scan(v, "", "") {
		parts := strings.Split(key, "/")
		if owner := (Owner{parts[0], parts[1]}); owner.isActive(v) {
			uses = append(uses, rules.Use{Subject: owner.Subject(), Field: parts[2], Owner: owner.Name, Content: owner.Current(v, parts[2]).Content})
		}
	}
	return uses
}

// Replaced reports whether a use is that of a draft which has been written or cleared since.
func Replaced(v *state.View, use rules.Use) bool {
	name, ours := strings.CutPrefix(use.Subject, subjectPrefix)
	if !ours {
		return false
	}
	current := ownerNamed(v, name).Current(v, use.Field)
	return current == nil || !use.IsOf(&current.Content)
}
