package workflowfile

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
)

const (
	maxSteps        = 256
	maxBoxes        = 16
	maxInputs       = 64
	maxMatrixKeys   = 8
	maxCombinations = 100_000
	maxParallel     = 256
	maxAttempts     = 100
	maxMillis       = 365 * 24 * 3600 * 1000
	maxNesting      = 32
	maxEventType    = 128
	maxBytes        = 1 << 20
	// maxOutlineBytes bounds the part of a definition that the log holds in the clear.
	maxOutlineBytes = 48 << 10
	// maxExpressions bounds the time that compiling takes.
	maxExpressions = 4096
	maxProblems    = 200
)

// withinLimits reports whether the definition is small enough to be looked at in detail.
func (c *checker) withinLimits() bool {
	if count := len(c.Steps) + len(c.Finally); count > maxSteps {
		c.fail("steps", "there are %d with those of finally, and the limit is %d; use a matrix, or move some to a child workflow", count, maxSteps)
	}
	if len(c.Inputs) > maxInputs {
		c.fail("inputs", "there are %d, and the limit is %d; one input can hold a mapping", len(c.Inputs), maxInputs)
	}
	if len(c.Boxes) > maxBoxes {
		c.fail("boxes", "there are %d, and the limit is %d; a step with isolate: true has a fork that does not count", len(c.Boxes), maxBoxes)
	}
	if len(c.problems) > 0 {
		return false
	}
	whole, err := json.Marshal(c.Workflow, jsontext.AllowInvalidUTF8(true))
	switch {
	case err != nil:
		c.fail("", "the workflow holds a value that JSON cannot: %.200s", err.Error())
	case len(whole) > maxBytes:
		c.fail("", "the workflow is larger than the limit of 1 MiB as JSON; keep long scripts in files of a box")
	case bytes.Count(whole, []byte("${{")) > maxExpressions:
		c.fail("", "the workflow has more than the limit of %d expressions; move some steps to a child workflow", maxExpressions)
	default:
		c.outlineSize()
		return true
	}
	return false
}

func (c *checker) outlineSize() {
	outline := c.Workflow.Workflow
	outline.Steps, outline.Finally = withoutScripts(outline.Steps), withoutScripts(outline.Finally)
	encoded, _ := json.Marshal(outline, jsontext.AllowInvalidUTF8(true)) // the whole had a JSON form
	size := len(encoded)
	for name, box := range c.Boxes {
		size += len(name) + len(box.Use)
	}
	if size > maxOutlineBytes {
		c.fail("", "without its scripts, env, cwd and boxes the workflow takes %d bytes as JSON, and the limit is 48 KiB; move some steps to a child workflow", size)
	}
}

func withoutScripts(steps []events.Step) []events.Step {
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].Run, steps[i].Env, steps[i].Cwd = "", nil, ""
	}
	return steps
}

// duration takes 0 for one that is not given.
func (c *checker) duration(field string, millis int64) {
	if millis < 0 || millis > maxMillis {
		c.fail(field, "must be from 1 ms to 365 days")
	}
}
