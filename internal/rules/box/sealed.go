package box

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// The sealed fields that can be in use.
const (
	fieldEnv      = "env"
	fieldManifest = "manifest"
	fieldHeaders  = "values"
	fieldCommand  = "command"
	fieldInput    = "input"
)

// Uses returns the sealed content of commands that have not ended, and of boxes that live, can be undeleted or have marks.
func Uses(v *state.View) (uses []rules.Use) {
	add := func(where rules.Use, field string, content *events.Sealed) {
		if content != nil {
			where.Field, where.Content = field, *content
			uses = append(uses, where)
		}
	}
	added := map[string]bool{}
	addBox := func(id string) {
		if added[id] {
			return
		}
		added[id] = true
		box, _ := Boxes.Get(v, id)
		where := rules.Use{Subject: Subject(id), Box: id, Owner: box.Owner}
		add(where, fieldEnv, box.Spec.Env)
		add(where, fieldManifest, box.Spec.Manifest)
		add(where, fieldHeaders, headerValues(box.Spec.Headers))
		for _, execID := range box.Execs {
			exec, _ := Execs.Get(v, execID)
			where := rules.Use{Subject: ExecSubject(execID), Box: id, Owner: exec.Actor}
			add(where, fieldCommand, &exec.Request.Command)
			add(where, fieldEnv, exec.Request.Env)
			add(where, fieldInput, exec.Request.Input)
		}
	}
	for _, id := range Live.Scan(v, "", "") {
		addBox(id)
	}
	for _, id := range Kept.Scan(v, "", "") {
		if snapshot, _ := Snapshots.Get(v, id); snapshot.RestorePoint || snapshot.isMark() {
			addBox(snapshot.Box)
		}
	}
	return uses
}

func (b *Box) reseal(p *events.ContentResealed) {
	switch p.Field {
	case fieldEnv:
		b.Spec.Env = &p.Content
	case fieldManifest:
		b.Spec.Manifest = &p.Content
	case fieldHeaders:
		b.Spec.Headers = &events.Headers{Hosts: b.Spec.Headers.Hosts, Values: &p.Content}
	}
}

func headerValues(headers *events.Headers) *events.Sealed {
	if headers == nil {
		return nil
	}
	return headers.Values
}

// Replaced reports whether a use is of headers that the box no longer has.
func Replaced(v *state.View, use rules.Use) bool {
	if use.Field != fieldHeaders || use.Subject != Subject(use.Box) {
		return false
	}
	box, _ := Boxes.Get(v, use.Box)
	return !use.IsOf(headerValues(box.Spec.Headers))
}

func (e *Exec) reseal(p *events.ContentResealed) {
	switch p.Field {
	case fieldCommand:
		e.Request.Command = p.Content
	case fieldEnv:
		e.Request.Env = &p.Content
	case fieldInput:
		e.Request.Input = &p.Content
	}
}
