package box

import (
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// maxRemembered bounds the boxes that a Reader knows its rights on.
const maxRemembered = 4096

// lastShared is the position of the latest change to any box's shares. Owners and policies never change.
var lastShared = state.NewTable[uint64]("box-shared")

// Reader says which events and which private content one actor may read. It is for one goroutine.
type Reader struct {
	v      *state.View
	who    access.Principal
	shared uint64
	boxes  map[string]readable
}

type readable struct{ events, content bool }

// ReaderFor returns an actor's Reader.
func ReaderFor(v *state.View, actor string) *Reader {
	r := &Reader{who: access.Principal{Name: actor}, boxes: map[string]readable{}}
	r.MoveTo(v)
	return r
}

// MoveTo has the Reader use a later view. It keeps what it knows, unless rights have changed since.
func (r *Reader) MoveTo(v *state.View) {
	who, shared := access.Of(v, r.who.Name), uint64(0)
	if !who.ReadsAll() {
		shared, _ = lastShared.Get(v, "")
	}
	if who != r.who || shared != r.shared {
		clear(r.boxes)
	}
	r.v, r.who, r.shared = v, who, shared
}

// Sees reports whether the actor brought an event about, owns its subject, or may see the box that it concerns.
func (r *Reader) Sees(event *events.Event) bool {
	if r.isOwn(event.Actor) || r.on(event.Box).events {
		return true
	} else if event.Box != "" {
		return false
	}
	owner, _ := access.Owners.Get(r.v, event.Subject)
	return r.isOwn(owner)
}

// Unseals reports whether the actor may read a command line, a path or output that is someone's, in a box.
func (r *Reader) Unseals(box, actor string) bool { return r.isOwn(actor) || r.on(box).content }

// isOwn includes the actor's devices, which act as the owner's name, a slash and their own.
func (r *Reader) isOwn(actor string) bool {
	owner, _, _ := strings.Cut(actor, "/")
	return r.who.Role != "" && owner == r.who.Name
}

func (r *Reader) on(id string) readable {
	if all := r.who.ReadsAll(); all || id == "" {
		return readable{all, all}
	}
	rights, known := r.boxes[id]
	if !known {
		box, exists := Boxes.Get(r.v, id)
		if rights = (readable{box.Allows(r.who, MayShow), box.Allows(r.who, MayLogs)}); len(r.boxes) == maxRemembered {
			clear(r.boxes)
		}
		if exists {
			r.boxes[id] = rights
		}
	}
	return rights
}
