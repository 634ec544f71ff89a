// Package workflowfile reads workflow files, and checks definitions wherever they come from.
//
//	file, err := workflowfile.Load("release.yaml", registry)
//	problems := workflowfile.Check(definition)
//
// All mistakes are reported at once, and the work on any input is bounded.
package workflowfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/schedule"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/spelling"
)

// lazyPattern compiles at the first use, as every start of the program would pay otherwise.
func lazyPattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// nameRule is how one sort of name is spelt.
type nameRule struct {
	pattern func() *regexp.Regexp
	wants   string // completes "must be …"
}

var (
	plainName    = nameRule{lazyPattern(`^[A-Za-z][A-Za-z0-9_-]{0,62}$`), "a name of up to 63 letters, digits, _ and - that begins with a letter"}
	dottedName   = nameRule{lazyPattern(`^[A-Za-z][A-Za-z0-9_.-]{0,62}$`), "a name of up to 63 letters, digits, _, . and - that begins with a letter"}
	variableName = nameRule{lazyPattern(`^[A-Za-z_][A-Za-z0-9_]*$`), "a variable's name, such as MY_VALUE"}
	eventType    = nameRule{lazyPattern(`^[A-Za-z0-9][A-Za-z0-9_:-]*(\.[A-Za-z0-9_:-]+)*$`), "the type of an event, such as ci:pushed"}
)

// checker collects the problems of one definition.
type checker struct {
	protocol.Workflow
	problems []protocol.Problem
	// order has the steps, and then those of finally.
	order []*placedStep
	byID  map[string]*placedStep
	// forks has the step that makes each box that is a fork.
	forks map[string]*placedStep
}

// Check returns what is wrong with a definition. It does no I/O, and its problems have no lines.
func Check(w protocol.Workflow) []protocol.Problem {
	c := checker{Workflow: w, byID: map[string]*placedStep{}, forks: map[string]*placedStep{}}
	if !c.withinLimits() {
		return c.problems
	}
	c.name("name", w.Name, plainName)
	c.duration("timeoutMs", w.TimeoutMs)
	c.placeSteps()
	c.inputs()
	c.triggers()
	c.boxes()
	for _, step := range c.order {
		c.step(step)
	}
	c.values("outputs", w.Outputs, place{steps: func(*placedStep) bool { return true }})
	return c.problems
}

func (c *checker) fail(field, format string, args ...any) {
	if len(c.problems) < maxProblems {
		c.problems = append(c.problems, protocol.Problem{Field: scrub.Line(scrub.Shorten(field, 300)), Message: scrub.Line(fmt.Sprintf(format, args...))})
	}
}

func (c *checker) publishable(field, name string) {
	if c.eventName(field, name) && events.IsReserved(name) {
		c.fail(field, "%q is kept for berth's own events, and cannot be published", name)
	}
}

// eventName refuses a type that nobody could publish.
func (c *checker) eventName(field, name string) bool {
	if len(name) > maxEventType {
		c.fail(field, "is longer than the limit of %d characters for the type of an event", maxEventType)
		return false
	}
	return c.name(field, name, eventType)
}

func (c *checker) name(field, name string, rule nameRule) bool {
	switch {
	case name == "":
		c.fail(field, "is missing; it must be %s", rule.wants)
	case !rule.pattern().MatchString(name):
		c.fail(field, "must be %s, not %.70q", rule.wants, name)
	default:
		return true
	}
	return false
}

// unknown reports a name that is none of those known, with the likeliest remedy.
func (c *checker) unknown(field, what, name string, known []string) {
	if len(c.problems) >= maxProblems {
		return
	}
	advice := "; there are none"
	known = slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !plainName.pattern().MatchString(name) })
	if meant, near := spelling.Nearest(name, known); near && meant != "" {
		advice = "; did you mean " + meant + "?"
	} else if len(known) > 0 {
		advice = "; choose from " + scrub.Shorten(strings.Join(known, ", "), 300)
	}
	c.fail(field, "unknown %s %.70q%s", what, name, advice)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (c *checker) inputs() {
	for _, name := range sortedKeys(c.Inputs) {
		field, fallback := "inputs."+name, c.Inputs[name].Default
		c.name(field, name, plainName)
		if _, err := expr.Encode(fallback); err != nil {
			c.fail(field+".default", "%v", err)
		}
		if c.On != nil && fallback == nil {
			c.fail(field, "needs a default, since a run that a trigger starts is given no inputs")
		}
	}
}

func (c *checker) triggers() {
	on := c.On
	if on == nil {
		return
	}
	switch {
	case on.Event != "":
		if sent := new(events.ConversationSent).EventType(); c.eventName("on.event", on.Event) && events.IsReserved(on.Event) && on.Event != sent {
			c.fail("on.event", "%q is kept for berth's own events, of which only %s can start a run; a wait step can hear the others", on.Event, sent)
		}
		c.condition("on.if", on.If, place{onlyEvent: true})
	case on.Cron == "":
		c.fail("on", "must have event, cron or both")
	case on.If != "":
		c.fail("on.if", "is a condition on an event, so it needs event beside it")
	}
	if _, err := schedule.Zone(on.Timezone); err != nil {
		c.fail("on.timezone", "%v", err)
	} else if on.Cron == "" && on.Timezone != "" {
		c.fail("on.timezone", "is the zone of a schedule, so it needs cron beside it")
	}
	if _, err := schedule.Parse(on.Cron, ""); on.Cron != "" && err != nil {
		c.fail("on.cron", "%v", err)
	}
}

func (c *checker) boxes() {
	for _, name := range sortedKeys(c.Boxes) {
		field, box := "boxes."+name, c.Boxes[name]
		c.newBoxName(field, name)
		if (box.Boot == nil) == (box.Use == "") {
			c.fail(field, "must have exactly one of: boot, use")
		}
		c.template(field+".use", box.Use, place{})
		if boot := box.Boot; boot != nil {
			for _, part := range []part{{"name", boot.Name != ""}, {"holder", boot.Holder != ""}, {"reuse", boot.Reuse}, {"noWait", boot.NoWait}} {
				if part.given {
					c.fail(field+".boot."+part.key, "cannot be set, since each run boots and attaches to a box of its own; remove it, or name a box that is there already with use")
				}
			}
		}
	}
	if count := len(c.Boxes) + len(c.forks); count > maxBoxes {
		c.fail("boxes", "there are %d with the forks, and the limit is %d; a step with isolate: true has a fork that does not count", count, maxBoxes)
	}
}

func (c *checker) newBoxName(field, name string) {
	if c.name(field, name, plainName) && name == artifactSide {
		c.fail(field, "a box cannot be called %s, which copy takes for what a run keeps; choose another name", artifactSide)
	}
}

// part is a field that may have been given.
type part struct {
	key   string
	given bool
}
