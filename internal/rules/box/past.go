package box

import (
	"cmp"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// moment is all of a box's description that can change. One is kept for each time at which the box did, so that the past
// is one seek away however long the log is.
type moment struct {
	Name         string            `json:"n,omitzero"`
	State        protocol.BoxState `json:"s"`
	Provider     string            `json:"p"`
	Node         string            `json:"o"`
	Shape        events.Shape      `json:"z,omitzero"`
	NextShape    *SavedShape       `json:"x,omitzero"`
	ExpiresMs    int64             `json:"t,omitzero"`
	Attachments  []pastHolder      `json:"a,omitempty"`
	Execs        []string          `json:"e,omitempty"`
	Shares       []events.Grant    `json:"g,omitempty"`
	Error        *events.Failure   `json:"f,omitzero"`
	EndReason    events.Reason     `json:"r,omitzero"`
	Ended        rules.EventRef    `json:"d,omitzero"`
	RestorePoint string            `json:"k,omitzero"`
}

// pastHolder is an attachment in few bytes, as each renewal leaves one.
type pastHolder struct {
	Holder    string `json:"h"`
	Actor     string `json:"a"`
	SinceMs   int64  `json:"s"`
	LeaseMs   int64  `json:"l,omitzero"`
	ExpiresMs int64  `json:"t,omitzero"`
	Run       string `json:"r,omitzero"`
}

func millisOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// life is one that has ended.
type life struct {
	Box     string         `json:"box"`
	Created rules.EventRef `json:"created"`
}

var (
	moments    = state.NewIndex[moment]("box-at")      // by box, then latest first
	namings    = state.NewIndex[string]("box-name-at") // each box to bear a name: by name, then latest first
	endedLives = state.NewIndex[life]("box-ended")     // by the time of the end
)

func timeKey(t time.Time) string { return state.NumberKey(uint64(max(t.UnixMilli(), 0))) }

func (e *evolution) recordMoment() {
	b := &e.box
	now := moment{
		Name: b.Spec.Name, State: b.State, Provider: b.Spec.Provider, Node: b.Spec.Node, Shape: b.Shape(), NextShape: b.NextShape, Execs: b.Execs,
		Shares: b.Shares, Error: b.Error, EndReason: b.EndReason, Ended: b.Ended, RestorePoint: b.RestorePoint, ExpiresMs: millisOf(b.Spec.ExpiresAt),
	}
	for _, a := range b.Attachments {
		now.Attachments = append(now.Attachments, pastHolder{a.Holder, a.Actor, millisOf(a.Since), a.LeaseMs, millisOf(a.ExpiresAt), a.Run})
	}
	moments.Put(e.tx, b.ID+"\x00"+rules.LatestFirst(e.fact.Time), now)
}

func (e *evolution) recordNaming() {
	ownNames.Put(e.tx, e.box.Owner+"/"+e.box.Spec.Name, e.box.ID)
	namings.Put(e.tx, e.box.Spec.Name+"\x00"+rules.LatestFirst(e.fact.Time)+rules.NewestFirst(e.fact.Position), e.box.ID)
}

func (e *evolution) recordEnd() {
	endedLives.Put(e.tx, timeKey(e.fact.Time)+state.NumberKey(e.fact.Position), life{e.box.ID, e.box.Created})
}

// DescribeAt returns the box as it stood at a time, or false if it had not been asked for yet.
func (b Box) DescribeAt(v *state.View, at time.Time) (protocol.Box, bool) {
	for _, then := range moments.Scan(v, b.ID+"\x00", rules.LatestFirst(at)) {
		b.Spec.Name, b.Spec.Provider, b.Spec.CPUs, b.Spec.MemoryMB = then.Name, then.Provider, then.Shape.CPUs, then.Shape.MemoryMB
		b.State, b.NextShape, b.Execs, b.Shares, b.Error = then.State, then.NextShape, then.Execs, then.Shares, then.Error
		b.Due = rules.EventRef{} // which moments do not keep
		b.EndReason, b.Ended, b.Step, b.RestorePoint, b.Spec.ExpiresAt = then.EndReason, then.Ended, 0, "", timeOf(then.ExpiresMs)
		if then.State == protocol.BoxBooting {
			b.Notes = nil
		}
		b.Spec.Node = then.Node
		described := b.describeOn(v, node.Node{Name: then.Node, SilentSince: node.SilentAt(v, then.Node, at)})
		described.Attachments = make([]protocol.Attachment, len(then.Attachments))
		for i, a := range then.Attachments {
			described.Attachments[i] = protocol.Attachment{
				Holder: a.Holder, Actor: a.Actor, Since: timeOf(a.SinceMs), LeaseMs: a.LeaseMs, ExpiresAt: timeOf(a.ExpiresMs), Run: a.Run,
			}
		}
		if point, ok := Snapshots.Get(v, then.RestorePoint); ok && (point.Dropped == nil || point.Dropped.Time.After(at)) {
			described.RestorePoint = point.ID
		}
		return described, true
	}
	return protocol.Box{}, false
}

// ShowAt describes a box as it stood at a time. A name means the box that had it then, or else last before then.
func ShowAt(v *state.View, actor, ref string, at time.Time) (protocol.Box, error) {
	who := access.Of(v, actor)
	sees := func(box Box) bool { return box.Allows(who, MayShow) }
	box, isID := Boxes.Get(v, ref)
	if !isID || !sees(box) {
		var found bool
		if box, found = lastNamed(v, ref, rules.LatestFirst(at), sees); !found {
			var err error
			if box, err = resolve(v, actor, ref, sees); err != nil {
				return protocol.Box{}, err
			}
			if box.Spec.Name == ref {
				box = Box{} // it took that name later
			}
		}
	}
	described, existed := box.DescribeAt(v, at)
	if !existed {
		return described, protocol.Errorf(protocol.CodeBoxNotFound, "`berth ls --all --at TIME` lists the boxes of that time",
			"no box had the name or id %q by %s", ref, stamp(at))
	}
	return described, nil
}

// MayHaveLived returns the ids of all the boxes that were live at a time, and of some more, oldest first. It leaves out
// those created up to a position. Its cost follows the number of boxes that have ended since that time.
func MayHaveLived(v *state.View, at time.Time, after uint64) []string {
	var lives []life
	for key, id := range Live.Scan(v, "", state.NumberKey(after+1)) {
		lives = append(lives, life{id, rules.EventRef{Position: state.KeyNumber(key)}})
	}
	for _, ended := range endedLives.Scan(v, "", timeKey(at)) {
		if ended.Created.Position > after && !ended.Created.Time.After(at) {
			lives = append(lives, ended)
		}
	}
	slices.SortFunc(lives, func(a, b life) int { return cmp.Compare(a.Created.Position, b.Created.Position) })
	ids := make([]string, len(lives))
	for i, one := range lives {
		ids[i] = one.Box
	}
	return slices.Compact(ids)
}
