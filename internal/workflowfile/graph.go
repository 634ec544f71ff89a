package workflowfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
)

// placedStep is a step with its place in the graph.
type placedStep struct {
	events.Step
	field   string
	index   int
	finally bool
	needs   []*placedStep
	// after marks, by index, the steps that have ended when this one starts.
	after [maxSteps]bool
}

func (s *placedStep) follows(other *placedStep) bool { return s.after[other.index] }

func (c *checker) placeSteps() {
	if len(c.Steps) == 0 {
		c.fail("steps", "must have at least one step")
	}
	for i, step := range slices.Concat(c.Steps, c.Finally) {
		s := &placedStep{Step: step, field: fmt.Sprintf("steps.%d", i), index: i, finally: i >= len(c.Steps)}
		if s.finally {
			s.field = fmt.Sprintf("finally.%d", i-len(c.Steps))
		}
		c.order = append(c.order, s)
		c.name(s.field+".id", s.ID, plainName)
		if first := c.byID[s.ID]; first != nil {
			c.fail(s.field+".id", "%.70q is the id of %s too; give each step its own", s.ID, first.field)
		} else if s.ID != "" {
			c.byID[s.ID] = s
		}
		if _, declared := c.Boxes[s.Fork]; s.Fork != "" && (declared || c.forks[s.Fork] != nil) {
			c.fail(s.field+".fork", "there is a box called %.70q already; give the fork a name of its own", s.Fork)
		} else if s.Fork != "" {
			c.forks[s.Fork] = s
		}
	}
	for _, s := range c.order {
		c.link(s)
	}
	for _, s := range c.order {
		s.markEarlier(s)
	}
	c.cycles()
}

func (c *checker) link(s *placedStep) {
	switch {
	case s.finally:
		if s.Needs != nil {
			c.fail(s.field+".needs", "the steps of finally run one by one, in their order; remove it")
		}
		for i := range s.index {
			s.after[i] = true
		}
	case s.Needs == nil && s.index > 0:
		s.needs = []*placedStep{c.order[s.index-1]}
	default:
		for i, id := range s.Needs {
			switch field, needed := fmt.Sprintf("%s.needs.%d", s.field, i), c.byID[id]; {
			case needed == nil:
				c.unknown(field, "step", id, slices.DeleteFunc(sortedKeys(c.byID), func(id string) bool { return id == s.ID }))
			case needed.finally:
				c.fail(field, "%.70q is a step of finally, which runs after all others; remove it here", id)
			case slices.Contains(s.needs, needed):
				c.fail(field, "%.70q is named twice; remove one", id)
			default:
				s.needs = append(s.needs, needed)
			}
		}
	}
}

func (s *placedStep) markEarlier(from *placedStep) {
	for _, needed := range from.needs {
		if !s.after[needed.index] {
			s.after[needed.index] = true
			s.markEarlier(needed)
		}
	}
}

// cycles reports each knot once, at its first step, which cannot have got into it by following the step above.
func (c *checker) cycles() {
	for _, s := range c.order {
		tiedTo := func(other *placedStep) bool { return s.follows(other) && other.follows(s) }
		if !s.follows(s) || slices.ContainsFunc(c.order[:s.index], tiedTo) {
			continue
		}
		ids, advice := []string{s.ID}, "remove one of these needs"
		for _, member := range s.pathTo(s, map[*placedStep]bool{}) {
			if ids = append(ids, member.ID); member.Needs == nil {
				advice = "a step without needs follows the one above, and needs: [] frees it"
			}
		}
		c.fail(s.field+".needs", "the steps form a cycle: %.400s; %s", strings.Join(ids, " needs "), advice)
	}
}

// pathTo returns a chain of needs that ends with goal.
func (s *placedStep) pathTo(goal *placedStep, seen map[*placedStep]bool) []*placedStep {
	if slices.Contains(s.needs, goal) {
		return []*placedStep{goal}
	}
	seen[s] = true
	for _, needed := range s.needs {
		if seen[needed] {
			continue
		}
		if rest := needed.pathTo(goal, seen); rest != nil {
			return append([]*placedStep{needed}, rest...)
		}
	}
	return nil
}

// knownBox checks that a box is there by the time that a step starts.
func (c *checker) knownBox(field, name string, s *placedStep) {
	_, declared := c.Boxes[name]
	switch fork := c.forks[name]; {
	case declared:
	case strings.Contains(name, "${{"):
		c.fail(field, "must be the plain name of one of the workflow's boxes; to choose a box by an input, declare one with use")
	case fork == nil && len(c.Boxes) == 0:
		c.fail(field, "unknown box %.70q; declare it under boxes", name)
	case fork == nil:
		c.unknown(field, "box", name, slices.Concat(sortedKeys(c.Boxes), sortedKeys(c.forks)))
	case !s.follows(fork):
		c.fail(field, "the box %.70q is made by the step %.70q, which does not come before this one; %s", name, fork.ID, s.howToFollow(fork))
	}
}

func (s *placedStep) howToFollow(other *placedStep) string {
	if s == other || other.finally || other.follows(s) {
		return "only what an earlier step has made can be used"
	}
	return "add it to needs"
}
