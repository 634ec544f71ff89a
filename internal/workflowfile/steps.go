package workflowfile

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/spelling"
)

// artifactSide stands in the place of a box, on one side of a copy.
const artifactSide = "artifact"

var (
	stepKinds = []string{"run", "copy", "snapshot", "fork", "sleep", "wait", "hold", "device", "publish", "workflow", "task"}
	// kindsInBox need a box, and kindsAboutBox may have one.
	kindsInBox    = []string{"run", "snapshot", "fork", "hold"}
	kindsAboutBox = []string{"publish", "device"}

	deviceCommands = []string{
		protocol.CommandMirrorOn, protocol.CommandMirrorOff, protocol.CommandMirrorIgnore, protocol.CommandMirrorUnignore,
		protocol.CommandSyncPause, protocol.CommandSyncResume, protocol.CommandSyncInstall, protocol.CommandSyncUnpair, protocol.CommandSyncClean,
		protocol.CommandDevRestart, protocol.CommandDevRebuild, protocol.CommandDevRebuildLog,
	}
)

func kindsOf(s events.Step) (kinds []string) {
	for i, given := range []bool{
		s.Run != "", s.Copy != nil, s.Snapshot != nil, s.Fork != "", s.SleepMs != 0, s.Wait != nil,
		s.Hold != "", s.Device != nil, s.Publish != nil, s.Workflow != nil, s.Task != nil,
	} {
		if given {
			kinds = append(kinds, stepKinds[i])
		}
	}
	return kinds
}

func (c *checker) step(s *placedStep) {
	switch kinds := kindsOf(s.Step); len(kinds) {
	case 0:
		c.fail(s.field, "does nothing; give it one of: %s", strings.Join(stepKinds, ", "))
	case 1:
		c.fieldsOfKind(s, kinds[0])
	default:
		c.fail(s.field, "has %s, and a step does one thing; make a step of each", strings.Join(kinds, " and "))
	}
	before := place{step: s, steps: s.follows}
	c.condition(s.field+".if", s.If, before)
	c.matrix(s, before)
	c.duration(s.field+".timeoutMs", s.TimeoutMs)
	if s.Retry != nil {
		if s.Retry.Attempts < 1 || s.Retry.Attempts > maxAttempts {
			c.fail(s.field+".retry.attempts", "must be from 1 to %d, counting the first", maxAttempts)
		}
		c.duration(s.field+".retry.backoffMs", s.Retry.BackoffMs)
	}
	during := before
	during.matrix = true
	c.command(s, during)
	c.action(s, during)
}

func (c *checker) fieldsOfKind(s *placedStep, kind string) {
	switch needed := slices.Contains(kindsInBox, kind); {
	case s.Box == "" && needed:
		c.fail(s.field+".box", "is missing; a %s step needs one of the workflow's boxes", kind)
	case s.Box == "":
	case needed || slices.Contains(kindsAboutBox, kind):
		c.knownBox(s.field+".box", s.Box, s)
	default:
		c.fail(s.field+".box", "a %s step takes no box; remove it", kind)
	}
	var refused []part
	if kind != "run" {
		refused = []part{{"env", len(s.Env) > 0}, {"cwd", s.Cwd != ""}, {"isolate", s.Isolate}, {"outputs", len(s.Outputs) > 0}}
	}
	switch kind {
	case "fork", "hold":
		refused = append(refused, part{"matrix", len(s.Matrix) > 0})
	case "sleep":
		refused = append(refused, part{"retry", s.Retry != nil}, part{"timeoutMs", s.TimeoutMs != 0})
	}
	for _, part := range refused {
		if part.given {
			c.fail(s.field+"."+part.key, "a %s step takes no %s; remove it", kind, strings.TrimSuffix(part.key, "Ms"))
		}
	}
}

func (c *checker) matrix(s *placedStep, at place) {
	if s.Parallel < 0 || s.Parallel > maxParallel {
		c.fail(s.field+".parallel", "must be from 1 to %d", maxParallel)
	} else if s.Parallel > 0 && len(s.Matrix) == 0 {
		c.fail(s.field+".parallel", "says how many combinations run at once, so it needs matrix beside it; steps run side by side through needs")
	}
	if len(s.Matrix) > maxMatrixKeys {
		c.fail(s.field+".matrix", "has %d keys, and the limit is %d; a value can be a mapping", len(s.Matrix), maxMatrixKeys)
		return
	}
	combinations := int64(1)
	for _, key := range sortedKeys(s.Matrix) {
		field := s.field + ".matrix." + key
		c.name(field, key, plainName)
		text, _ := s.Matrix[key].(string)
		if list, _ := s.Matrix[key].([]any); len(list) > 0 {
			combinations = min(combinations*int64(len(list)), maxCombinations+1)
		} else if !strings.HasPrefix(text, "${{") || !strings.HasSuffix(text, "}}") {
			c.fail(field, "must be a list of at least one value, or one ${{ expression }} that gives a list")
			continue
		}
		c.value(field, s.Matrix[key], at)
	}
	if combinations > maxCombinations {
		c.fail(s.field+".matrix", "has more than the limit of %d combinations; do more in each", maxCombinations)
	}
}

func (c *checker) command(s *placedStep, at place) {
	if expr.IsTemplate(s.Run) {
		c.fail(s.field+".run", `a script cannot hold ${{ }}, as the value would be run as code; set it under env, such as REF: "${{ inputs.ref }}", and write "$REF"`)
	}
	c.withoutNUL(s.field+".run", s.Run)
	for _, name := range sortedKeys(s.Env) {
		field := s.field + ".env." + name
		c.name(field, name, variableName)
		c.withoutNUL(field, s.Env[name])
		c.template(field, s.Env[name], at)
	}
	c.withoutNUL(s.field+".cwd", s.Cwd)
	c.template(s.field+".cwd", s.Cwd, at)
	at.result = true
	c.values(s.field+".outputs", s.Outputs, at)
}

func (c *checker) withoutNUL(field, text string) {
	if strings.ContainsRune(text, 0) {
		c.fail(field, "holds a NUL character, which no command can be given; remove it")
	}
}

// action checks the kinds other than run.
func (c *checker) action(s *placedStep, at place) {
	c.duration(s.field+".sleepMs", s.SleepMs)
	if s.Copy != nil {
		from, to := c.copySide(s.field+".copy.from", s.Copy.From, at), c.copySide(s.field+".copy.to", s.Copy.To, at)
		if from == artifactSide && to == artifactSide {
			c.fail(s.field+".copy", "has an artifact on both sides; one must be BOX:PATH")
		}
	}
	if s.Snapshot != nil {
		c.template(s.field+".snapshot.name", s.Snapshot.Name, at)
	}
	if s.Fork != "" {
		c.newBoxName(s.field+".fork", s.Fork)
	}
	if s.Wait != nil {
		c.wait(s.field+".wait", *s.Wait, at)
	}
	if s.Hold != "" && s.Hold != "place" && s.Hold != "lift" {
		c.fail(s.field+".hold", "must be place or lift, not %.70q", s.Hold)
	}
	if s.Device != nil {
		c.device(s.field+".device", *s.Device, at)
	}
	if s.Publish != nil {
		c.publishable(s.field+".publish.type", s.Publish.Type)
		c.value(s.field+".publish.data", s.Publish.Data, at)
	}
	if s.Workflow != nil {
		c.name(s.field+".workflow.name", s.Workflow.Name, plainName)
		for _, name := range sortedKeys(s.Workflow.Inputs) {
			c.name(s.field+".workflow.inputs."+name, name, plainName)
		}
		c.values(s.field+".workflow.inputs", s.Workflow.Inputs, at)
	}
	if s.Task != nil {
		c.name(s.field+".task.name", s.Task.Name, dottedName)
		c.value(s.field+".task.input", s.Task.Input, at)
	}
}

func (c *checker) copySide(field, side string, at place) (box string) {
	box, rest, _ := strings.Cut(side, ":")
	switch {
	case box == "" || rest == "":
		c.fail(field, "must be BOX:PATH or artifact:NAME, not %.70q", side)
		return ""
	case box != artifactSide:
		c.knownBox(field, box, at.step)
	case !expr.IsTemplate(rest):
		c.name(field, rest, dottedName)
	}
	c.template(field, rest, at)
	return box
}

func (c *checker) wait(field string, wait events.WaitStep, at place) {
	switch family, _, dotted := strings.Cut(wait.Event, "."); {
	case (wait.Signal == "") == (wait.Event == ""):
		c.fail(field, "must have exactly one of: signal, event")
	case wait.Signal != "":
		c.name(field+".signal", wait.Signal, dottedName)
		if wait.If != "" {
			c.fail(field+".if", "is a condition on an event, and a signal takes none; test the signal's data in the if of a later step")
		}
	case dotted && slices.Contains([]string{"run", "workflow", "action"}, family):
		c.fail(field+".event", "no step can wait for %s.* events; have the other run publish an event, or run it as a child workflow", family)
	case events.IsReserved(wait.Event) && !slices.Contains(events.Types(), wait.Event):
		meant, _ := spelling.Nearest(wait.Event, events.Types())
		c.fail(field+".event", "%.70q would never come, since berth has no such event and nobody can publish it; the nearest is %s", wait.Event, meant)
	default:
		c.eventName(field+".event", wait.Event)
		c.condition(field+".if", wait.If, at)
	}
}

func (c *checker) device(field string, d events.DeviceStep, at place) {
	if d.Device == "" {
		c.fail(field+".device", "is missing; it must be a device's name or id")
	}
	if !slices.Contains(deviceCommands, d.Command) {
		c.unknown(field+".command", "device command", d.Command, deviceCommands)
	}
	ofPort := d.Command == protocol.CommandMirrorIgnore || d.Command == protocol.CommandMirrorUnignore
	if d.Port < 0 || d.Port > math.MaxUint16 || d.Port == 0 && ofPort {
		c.fail(field+".port", "must be the port that the program in the box listens on, from 1 to %d", math.MaxUint16)
	}
	if at.step.Box == "" && (ofPort || d.Command == protocol.CommandSyncUnpair) {
		c.fail(at.step.field+".box", "is missing; %s needs one of the workflow's boxes", d.Command)
	}
	if mode := cmp.Or(d.Mode, events.ModeSync); mode != events.ModeSync && mode != events.ModeMirror {
		c.fail(field+".mode", "must be sync or mirror, not %.70q", mode)
	}
	c.template(field+".device", d.Device, at)
	c.template(field+".localDir", d.LocalDir, at)
}
