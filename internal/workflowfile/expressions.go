package workflowfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/internal/expr"
)

var (
	runMembers   = []string{"id", "workflow", "state"}
	stepMembers  = []string{"state", "outputs"}
	eventMembers = []string{"type", "position", "time", "actor", "box", "subject", "data"}
	// dashedMember finds a name that CEL would read as a subtraction.
	dashedMember = lazyPattern(`\b(inputs|steps|matrix)\.(\w+(?:-\w+)+)`)
)

// place says what an expression can name, beyond inputs, run and event.
type place struct {
	onlyEvent bool
	step      *placedStep
	steps     func(*placedStep) bool // those that have ended; nil where none can be named
	matrix    bool                   // a combination of the step's has been chosen
	result    bool                   // the step's command has ended
}

func (c *checker) condition(field, condition string, at place) {
	if condition != "" {
		c.expressions(field, condition, at, expr.CheckCondition)
	}
}

func (c *checker) template(field, template string, at place) {
	c.expressions(field, template, at, expr.Check)
}

func (c *checker) values(field string, values map[string]any, at place) {
	if len(values) > 0 {
		c.value(field, values, at)
	}
}

func (c *checker) value(field string, value any, at place) {
	if !c.nested(field, value, at, 0) {
		c.fail(field, "nests deeper than the limit of %d levels", maxNesting)
	}
}

// nested checks each text in a value, and reports whether that is shallow enough.
func (c *checker) nested(field string, value any, at place, depth int) bool {
	switch value := value.(type) {
	case string:
		c.template(field, value, at)
	case []any:
		for i := 0; depth < maxNesting && i < len(value); i++ {
			if !c.nested(field+"."+strconv.Itoa(i), value[i], at, depth+1) {
				return false
			}
		}
		return depth < maxNesting
	case map[string]any:
		return depth < maxNesting && !slices.ContainsFunc(sortedKeys(value), func(key string) bool {
			return !c.nested(fmt.Sprintf("%s.%.64s", field, key), value[key], at, depth+1)
		})
	}
	return true
}

func (c *checker) expressions(field, text string, at place, compile func(string) ([]expr.Use, error)) {
	uses, err := compile(text)
	for _, dashed := range dashedMember().FindAllStringSubmatch(text, maxProblems) {
		variable, name := dashed[1], dashed[2]
		start, _, _ := strings.Cut(name, "-")
		if c.declares(variable, name, at) && (err != nil || slices.Contains(uses, expr.Use{Variable: variable, Member: start})) {
			c.fail(field, "a name with a dash is written %s['%.70s'], or it is read as a subtraction", variable, name)
			return
		}
	}
	if err != nil {
		c.fail(field, "%v", err)
	}
	seen := map[expr.Use]bool{}
	for _, use := range uses {
		if !seen[use] {
			seen[use] = true
			c.use(field, use, at)
		}
	}
}

func (c *checker) declares(variable, name string, at place) (declared bool) {
	switch {
	case variable == "inputs":
		_, declared = c.Inputs[name]
	case variable == "steps":
		_, declared = c.byID[name]
	case at.step != nil:
		_, declared = at.step.Matrix[name]
	}
	return declared
}

func (c *checker) use(field string, use expr.Use, at place) {
	among := func(what string, known []string) {
		if use.Member != "" && !slices.Contains(known, use.Member) {
			c.unknown(field, what, use.Member, known)
		}
	}
	if at.onlyEvent && use.Variable != "event" {
		c.fail(field, "cannot use %s, since no run has begun; only event is known here", use.Variable)
		return
	}
	switch use.Variable {
	case "inputs":
		among("input", sortedKeys(c.Inputs))
	case "run":
		among("member of run", runMembers)
	case "event":
		among("member of event", eventMembers)
	case "steps":
		c.useOfStep(field, use, at)
	case "matrix":
		switch {
		case at.step == nil || len(at.step.Matrix) == 0:
			c.fail(field, "cannot use matrix, which is known only in a step that has one")
		case !at.matrix:
			c.fail(field, "cannot use matrix, since this is evaluated once, before the combinations are made")
		default:
			among("matrix key", sortedKeys(at.step.Matrix))
		}
	default:
		if !at.result {
			c.fail(field, "cannot use %s, which is known only in the outputs of a run step; name it there, and use steps.ID.outputs here", use.Variable)
		}
	}
}

func (c *checker) useOfStep(field string, use expr.Use, at place) {
	id := use.Member
	switch other := c.byID[id]; {
	case at.steps == nil:
		c.fail(field, "cannot use steps; only inputs, run and event are known here")
	case id == "":
	case other == nil:
		c.unknown(field, "step", id, sortedKeys(c.byID))
	case !at.steps(other):
		c.fail(field, "the step %.70q does not come before this one; %s", id, at.step.howToFollow(other))
	case use.Field != "" && !slices.Contains(stepMembers, use.Field):
		c.unknown(field, "member of a step", use.Field, stepMembers)
	case use.Field != "outputs" || use.Key == "" || other.Run == "" || len(other.Matrix) > 0:
	case len(other.Outputs) == 0:
		c.fail(field, `the step %.70q declares no outputs; give it some, such as outputs: {text: "${{ stdout }}"}`, id)
	case !slices.Contains(sortedKeys(other.Outputs), use.Key):
		c.unknown(field, "output", use.Key, sortedKeys(other.Outputs))
	}
}
