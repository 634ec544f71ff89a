package workflow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/state"
)

// The most that an expression can read of the outputs of steps, and of a matrix's items.
const maxReadBytes, maxReadItems = 256 << 10, 1000

// Scope gives expressions the values of a place.
func (p Place) Scope(v *state.View) expr.Scope {
	return func(variable string, members []string) (any, error) {
		switch variable {
		case "inputs":
			with, _ := givens.Get(v, p.Run.ID)
			if with.Inputs == nil {
				return map[string]any{}, nil
			}
			return expr.Decode(with.Inputs)
		case "event":
			with, _ := givens.Get(v, p.Run.ID)
			return expr.Decode(with.Event)
		case "run":
			return map[string]any{"id": p.Run.ID, "workflow": p.Definition.Workflow.Name, "state": string(p.Definition.outcome(p.Run))}, nil
		case "steps":
			return p.steps(v, members)
		case "matrix":
			if p.Ref.Item > 0 {
				return p.item(v)
			}
		}
		return nil, fmt.Errorf("%s has no value here", variable)
	}
}

// With returns a scope that has one more value.
func With(scope expr.Scope, name string, value func() (any, error)) expr.Scope {
	return func(variable string, members []string) (any, error) {
		if variable == name {
			return value()
		}
		return scope(variable, members)
	}
}

func (p Place) steps(v *state.View, named []string) (any, error) {
	all, room := map[string]any{}, maxReadBytes
	read := func(ref events.StepRef) (any, error) {
		attempt, _ := attempts.Get(v, keyOf(p.Run.ID, ref))
		if room -= len(attempt.Outputs); room < 0 || ref.Item > maxReadItems {
			return nil, fmt.Errorf("an expression can read %d KiB of outputs, and those of %d items", maxReadBytes>>10, maxReadItems)
		}
		return expr.Decode(attempt.Outputs)
	}
	for i, progress := range p.Run.Steps {
		step := p.Definition.step(i)
		if named != nil && !slices.Contains(named, step.ID) {
			continue
		}
		var outputs any
		var err error
		if ran := progress.State.Ended() && progress.State != events.StepSkipped; ran && len(step.Matrix) == 0 {
			outputs, err = read(events.StepRef{Step: step.ID})
		} else if ran {
			items := []any{}
			for item := 1; item <= progress.Count && err == nil; item++ {
				outputs, err = read(events.StepRef{Step: step.ID, Item: item})
				items = append(items, outputs)
			}
			outputs = items
		}
		if err != nil {
			outputs = expr.Failure(err) // so that its state can still be read
		} else if outputs == nil {
			outputs = map[string]any{}
		}
		all[step.ID] = map[string]any{"state": string(progress.State), "outputs": outputs}
	}
	return all, nil
}

// dimension returns the values of one key of the matrix, and whether they are still to be rendered.
func (p Place) dimension(v *state.View, key string) (values []any, templates bool, err error) {
	if values, written := p.Step.Matrix[key].([]any); written {
		return values, true, nil
	}
	p.Ref.Item = 0
	value, err := expr.Render(p.Step.Matrix[key], p.Scope(v))
	values, isList := value.([]any)
	if err == nil && !isList {
		err = fmt.Errorf("the matrix's %s is no list", key)
	}
	return values, false, err
}

func (p Place) countItems(v *state.View) (int, error) {
	items := 1
	for _, key := range slices.Sorted(maps.Keys(p.Step.Matrix)) {
		values, _, err := p.dimension(v, key)
		if items *= len(values); err == nil && items > maxItems {
			err = fmt.Errorf("the matrix has more than %d combinations", maxItems)
		}
		if err != nil {
			return 0, err
		}
	}
	return items, nil
}

// item works a combination out from its number, in which the last key in alphabetical order changes fastest.
func (p Place) item(v *state.View) (any, error) {
	item, rest := map[string]any{}, p.Ref.Item-1
	whole := p
	whole.Ref.Item = 0
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(p.Step.Matrix))) {
		values, templates, err := p.dimension(v, key)
		if err != nil || len(values) == 0 {
			return nil, err
		}
		if item[key], rest = values[rest%len(values)], rest/len(values); templates {
			if item[key], err = expr.Render(item[key], whole.Scope(v)); err != nil {
				return nil, err
			}
		}
	}
	return item, nil
}
