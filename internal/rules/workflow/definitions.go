package workflow

import (
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/schedule"
	"github.com/berthworks/berth/internal/state"
)

// Definition never changes, but for the key that its private part is sealed under.
type Definition struct {
	events.WorkflowDefined
	ID    string `json:"id"`
	Owner string `json:"owner"`
	// Needs has the indexes of the steps that come before each.
	Needs [][]int `json:"needs"`
}

type registration struct {
	Definition string    `json:"definition"`
	At         time.Time `json:"at"`
	NextAt     time.Time `json:"nextAt,omitzero"`
}

var (
	// Definitions holds them by id.
	Definitions = state.NewTable[Definition]("workflow")

	registered = state.NewTable[registration]("workflow-name") // by owner, a slash and name
	// users counts the registration and the live runs of each definition that has something private.
	users = state.NewTable[int]("workflow-users")
)

func (d Definition) event(payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: definitionPrefix + d.ID, Payload: payload}
}

func (d Definition) nameKey() string { return d.Owner + "/" + d.Workflow.Name }

// mainSteps is how many steps come before those of finally, which go on with their indexes.
func (d Definition) mainSteps() int { return len(d.Workflow.Steps) }

func (d Definition) step(i int) *events.Step {
	if i < d.mainSteps() {
		return &d.Workflow.Steps[i]
	}
	return &d.Workflow.Finally[i-d.mainSteps()]
}

func (d Definition) indexOf(id string) int {
	for i := range d.mainSteps() + len(d.Workflow.Finally) {
		if d.step(i).ID == id {
			return i
		}
	}
	return -1
}

func (d Definition) needs() [][]int {
	all := make([][]int, d.mainSteps()+len(d.Workflow.Finally))
	for i := range all {
		if d.step(i).Needs == nil && i != 0 && i != d.mainSteps() {
			all[i] = []int{i - 1}
		}
		for _, id := range d.step(i).Needs {
			all[i] = append(all[i], d.indexOf(id))
		}
	}
	return all
}

func (d Definition) triggers() events.Triggers {
	if d.Workflow.On == nil {
		return events.Triggers{}
	}
	return *d.Workflow.On
}

func evolveDefinition(tx *state.Tx, fact rules.Fact, id string) {
	d, known := Definitions.Get(&tx.View, id)
	if defined, ok := fact.Payload.(*events.WorkflowDefined); ok {
		d = Definition{WorkflowDefined: *defined, ID: id, Owner: fact.Actor}
		d.Needs = d.needs()
		Definitions.Put(tx, id, d)
		access.Owners.Put(tx, fact.Subject, d.Owner)
	}
	if !known {
		return
	}
	switch p := fact.Payload.(type) {
	case *events.ContentResealed:
		d.Private = &p.Content
		Definitions.Put(tx, id, d)
	case *events.WorkflowRegistered:
		registered.Put(tx, d.nameKey(), registration{Definition: id, At: fact.Time})
		d.countUser(tx, +1)
		d.schedule(tx, fact, p.NextAt)
		if on := d.triggers().Event; on != "" {
			rules.Enter(tx, triggers, on, id)
		}
	case *events.WorkflowFired:
		d.schedule(tx, fact, p.NextAt)
	case *events.WorkflowUnregistered:
		registered.Delete(tx, d.nameKey())
		d.countUser(tx, -1)
		rules.ClearTimer(tx, timerCron, id)
		rules.Strike(tx, triggers, d.triggers().Event, id)
	}
}

func (d Definition) schedule(tx *state.Tx, fact rules.Fact, next time.Time) {
	if rules.ClearTimer(tx, timerCron, d.ID); !next.IsZero() {
		rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerCron, Target: d.ID, Due: next, Cause: fact.Position})
	}
	row, _ := registered.Get(&tx.View, d.nameKey())
	row.NextAt = next
	registered.Put(tx, d.nameKey(), row)
}

func count(tx *state.Tx, table state.Table[int], key string, change int) {
	if n, _ := table.Get(&tx.View, key); n+change > 0 {
		table.Put(tx, key, n+change)
	} else {
		table.Delete(tx, key)
	}
}

func (d Definition) countUser(tx *state.Tx, change int) {
	if d.Private != nil {
		count(tx, users, d.ID, change)
	}
	for _, id := range d.Uploads {
		box.KeepUpload(tx, d.Owner, id, change)
	}
}

func (d Definition) releaseUploads(v *state.View) (newEvents []rules.NewEvent) {
	for _, id := range d.Uploads {
		newEvents = append(newEvents, box.ReleaseUpload(v, d.Owner, id)...)
	}
	return newEvents
}

// Uses returns the sealed content of the definitions that are registered or have live runs.
func Uses(v *state.View) (uses []rules.Use) {
	for id := range users.Scan(v, "", "") {
		if d, _ := Definitions.Get(v, id); d.Private != nil {
			uses = append(uses, rules.Use{Subject: definitionPrefix + id, Field: "private", Owner: d.Owner, Content: *d.Private})
		}
	}
	return uses
}

// Define is a definition that has been checked and sealed. Two with one id are the same.
type Define struct {
	ID string
	events.WorkflowDefined
}

func (c Define) decide(v *state.View, owner string) (Definition, []rules.NewEvent, error) {
	if d, known := Definitions.Get(v, c.ID); known {
		return d, nil, nil
	}
	d := Definition{WorkflowDefined: c.WorkflowDefined, ID: c.ID, Owner: owner}
	return d, []rules.NewEvent{d.event(&c.WorkflowDefined)}, retention.CheckKeys(v, c.Private)
}

func findRegistered(v *state.View, owner, name string) (Definition, error) {
	row, known := registered.Get(v, owner+"/"+name)
	if !known {
		return Definition{}, protocol.Errorf(protocol.CodeWorkflowNotFound, "`berth workflow registered` lists them, and `berth workflow add FILE` adds one",
			"%s has registered no workflow named %.70q", owner, name)
	}
	d, _ := Definitions.Get(v, row.Definition)
	return d, nil
}

func (r registration) describe(v *state.View) protocol.RegisteredWorkflow {
	d, _ := Definitions.Get(v, r.Definition)
	return protocol.RegisteredWorkflow{Name: d.Workflow.Name, Owner: d.Owner, Definition: d.ID, Inputs: d.Workflow.Inputs, On: d.Workflow.On, RegisteredAt: r.At, NextAt: r.NextAt}
}

// Registered lists those that an actor may see.
func Registered(v *state.View, actor string) []protocol.RegisteredWorkflow {
	prefix := actor + "/"
	if access.Of(v, actor).ReadsAll() {
		prefix = ""
	}
	all := []protocol.RegisteredWorkflow{}
	for _, row := range registered.Scan(v, prefix, "") {
		described := row.describe(v)
		described.Yours = described.Owner == actor
		all = append(all, described)
	}
	return all
}

// Register gives a definition its name, in the place of another.
type Register Define

// Decide implements rules.Command.
func (c Register) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	d, newEvents, err := Define(c).decide(v, call.Actor)
	if err != nil {
		return rules.Decision{}, err
	}
	decision := rules.Decision{Answer: func(v *state.View) any {
		row, _ := registered.Get(v, d.nameKey())
		return row.describe(v)
	}}
	old, _ := findRegistered(v, call.Actor, d.Workflow.Name)
	if old.ID == d.ID {
		return decision, nil
	}
	if err := d.checkRoom(v, old); err != nil {
		return rules.Decision{}, err
	}
	added := &events.WorkflowRegistered{}
	if on := d.triggers(); on.Cron != "" {
		// A firing that is due already belongs to the new one, if that has the same schedule.
		if was, _ := registered.Get(v, d.nameKey()); old.triggers().Cron == on.Cron && old.triggers().Timezone == on.Timezone {
			added.NextAt = was.NextAt
		} else if s, err := schedule.Parse(on.Cron, on.Timezone); err == nil {
			added.NextAt = s.Next(call.Now)
		}
	}
	if old.ID != "" {
		newEvents = append(newEvents, old.event(&events.WorkflowUnregistered{Reason: events.ReasonReplaced}))
	}
	newEvents = append(newEvents, d.event(added))
	decision.Events = newEvents
	return decision, nil
}

func (d Definition) checkRoom(v *state.View, replaced Definition) error {
	on, others := d.triggers().Event, 0
	for key := range registered.Scan(v, d.Owner+"/", "") {
		if key != d.nameKey() {
			others++
		}
	}
	listening, _ := triggers.Get(v, on)
	switch {
	case others >= maxRegistered:
		return protocol.Errorf(protocol.CodeLimitReached, "remove one with `berth workflow rm`", "%s already has %d registered workflows, the most allowed", d.Owner, maxRegistered)
	case len(rules.Without(listening, replaced.ID)) >= maxTriggers:
		return protocol.Errorf(protocol.CodeLimitReached, "let one of them start the others as children", "%d workflows already start on %s, the most allowed", maxTriggers, on)
	}
	return nil
}

// Unregister takes a workflow's name away. An admin can name another's as OWNER/NAME.
type Unregister protocol.WorkflowRequest

// Essential implements rules.Essential, since its runs may be what fills the disk.
func (Unregister) Essential() {}

// Decide implements rules.Command.
func (c Unregister) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	owner, name, ofAnother := strings.Cut(c.Name, "/")
	if !ofAnother || !access.Of(v, call.Actor).IsAdmin() {
		owner, name = call.Actor, c.Name
	}
	d, err := findRegistered(v, owner, name)
	if err != nil {
		return rules.Decision{}, err
	}
	row, _ := registered.Get(v, d.nameKey())
	was := row.describe(v)
	return rules.Decision{Events: []rules.NewEvent{d.event(&events.WorkflowUnregistered{Reason: events.ReasonRequested})}, Answer: func(*state.View) any { return was }}, nil
}
