package workflowfile

import (
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/berthworks/berth/internal/manifest"
	"github.com/berthworks/berth/internal/yamldoc"
)

//go:generate go test -run TestThePublishedSchemaIsCurrent -update

var format = yamldoc.Format{
	Name: "workflow", Part: "the workflow", Least: "steps: [{id: rest, sleep: 1s}]", Templates: true,
	WhyNoTags: "as a workflow has no tags", OfBraces: "an expression begins with ${{",
}

// grammar is built at its first use, since most runs of the program read no workflow.
var grammar = sync.OnceValue(func() *yamldoc.Shape { return newGrammar(boxGrammar()) })

// Schema returns the JSON Schema of a workflow file.
func Schema() map[string]any {
	schema := grammar().Schema()
	properties, _ := schema["properties"].(map[string]any)
	for _, key := range []string{"steps", "finally"} {
		list, _ := properties[key].(map[string]any)
		schema["$defs"], list["items"] = map[string]any{"step": list["items"]}, map[string]any{"$ref": "#/$defs/step"}
	}
	schema["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	schema["title"] = "A berth workflow"
	schema["description"] = "Steps over boxes. `berth workflow check` also finds cycles, unknown names, bad expressions and schedules, " +
		"and keys that a step's kind does not take."
	return schema
}

func newGrammar(box *yamldoc.Shape) *yamldoc.Shape {
	input := yamldoc.Mapping(
		yamldoc.Key("default", anyValue(), "Without one, the input must be given."),
		yamldoc.Key("description", spelt(someText("text")), "Only for people."),
	)
	input.Wants = "a mapping such as {default: main}"
	advising(input, map[string]string{"required": "an input without a default is required", "type": "an input has the type of its default, or is text"})
	triggers := yamldoc.Mapping(
		yamldoc.Key("event", eventType.shape(), "The type of a published event, or conversation.sent."),
		yamldoc.Key("if", spelt(someText("a condition")), "A condition on that event."),
		yamldoc.Key("cron", someText("a schedule such as 30 9 * * mon-fri"), "Five fields, or one of @hourly, @daily and their like."),
		yamldoc.Key("timezone", someText("a time zone such as Europe/Paris"), "The zone of cron. The default is UTC."),
	)
	steps := yamldoc.List("steps", stepGrammar())
	return advising(yamldoc.Mapping(
		yamldoc.Key("name", plainName.shape(), "The default is the file's name, up to its first dot."),
		yamldoc.Key("inputs", yamldoc.Named("a mapping from names to inputs", orNothing(input)), "The values that a run is started with."),
		yamldoc.Key("on", advising(triggers, map[string]string{"schedule": "write cron"}), "Starts runs, once the workflow is registered."),
		yamldoc.Key("timeout", duration(), "For all the steps, and not for finally."),
		yamldoc.Key("boxes", yamldoc.Named("a mapping from names to boxes", box), "Each is booted when a step first needs it."),
		yamldoc.Key("steps", steps, "Each follows the one above, unless it has needs.").Needed(),
		yamldoc.Key("finally", steps, "Run one by one after the steps, however those have ended."),
		yamldoc.Key("outputs", yamldoc.Named("a mapping from names to values", anyValue()), "Evaluated when a run has succeeded."),
	), map[string]string{
		"jobs": "a workflow has one list, steps, and needs lets them run side by side",
		"env":  "variables belong to a step, and a YAML anchor can share them",
	})
}

func boxGrammar() *yamldoc.Shape {
	filling := []yamldoc.Member{
		yamldoc.Key("copy", someText("a folder's path"), "The workspace starts as a copy of this folder, whose path starts at the file's."),
		yamldoc.Key("tools", yamldoc.List("programs' names", someText("a program's name")), "Programs of this machine, shown read-only."),
		yamldoc.Key("from", someText("a snapshot's name or id"), "The box starts with the files of this snapshot."),
	}
	used := yamldoc.Mapping(yamldoc.Key("use", someText("a box's name or id"), "A template for a box that is there already, and outlives the run.").Needed())
	referred := yamldoc.Mapping(append([]yamldoc.Member{
		yamldoc.Key("ref", someText("a relative path or an @owner/slug"), "A SANDBOX.md, by its path from this file's folder or its registered id.").Needed(),
	}, filling...)...)
	used.Mark, referred.Mark = "use", "ref"
	inline := *manifest.Grammar()
	inline.Members = slices.Concat(inline.Members, filling)
	advising(&inline, map[string]string{"name": "each run boots a box of its own; write use: NAME for one that is there already"})
	return yamldoc.Either("a mapping such as {provider: local}, {ref: ./SANDBOX.md} or {use: dev}", used, referred, &inline)
}

func stepGrammar() *yamldoc.Shape {
	var (
		id        = plainName.shape()
		condition = spelt(someText("a condition"))
		template  = someText("text")
		side      = someText("BOX:PATH or artifact:NAME")
		values    = yamldoc.Named("a mapping from names to values", anyValue())
	)
	retry := yamldoc.Mapping(
		yamldoc.Key("attempts", yamldoc.Integer("", 1, maxAttempts), "How many in all.").Needed(),
		yamldoc.Key("backoff", duration(), "The first wait, which doubles up to an hour. The default is 1s."),
	)
	retry.Wants = "a mapping such as {attempts: 3, backoff: 2s}"
	copying := yamldoc.Mapping(
		yamldoc.Key("from", side, "BOX:PATH or artifact:NAME, a template after the colon.").Needed(),
		yamldoc.Key("to", side, "BOX:PATH or artifact:NAME, a template after the colon.").Needed(),
	)
	wait := yamldoc.Mapping(
		yamldoc.Key("signal", dottedName.shape(), "The name that berth workflow signal is given."),
		yamldoc.Key("event", eventType.shape(), "The type of an event."),
		yamldoc.Key("if", condition, "A condition on that event."),
		yamldoc.Key("timeout", duration(), "The same as the step's timeout."),
	)
	wait.Wants = "a mapping such as {signal: approve} or {event: ci:done}"
	device := yamldoc.Mapping(
		yamldoc.Key("device", template, "A template for its name or id.").Needed(),
		yamldoc.Key("command", someText("a device command"), "One of "+strings.Join(deviceCommands, ", ")+".").Needed(),
		yamldoc.Key("port", yamldoc.Integer("", 1, math.MaxUint16), "For mirror-ignore and mirror-unignore."),
		yamldoc.Key("mode", yamldoc.Text("sync or mirror", `^(sync|mirror)$`), "For sync-install."),
		yamldoc.Key("localDir", template, "For sync-install: a template for the folder on the device."),
	)
	step := yamldoc.Mapping(
		yamldoc.Key("id", id, "Unique among steps and finally.").Needed(),
		yamldoc.Key("needs", yamldoc.Either("a step's id, or a list of them", id, yamldoc.List("steps' ids", id)), "The steps that come first. The default is the one above."),
		yamldoc.Key("if", condition, "The step is skipped unless this holds."),
		yamldoc.Key("matrix", yamldoc.Named("a mapping from keys to lists", anyValue()), "Runs the step for each combination. Each value is a list, or an expression that gives one."),
		yamldoc.Key("parallel", yamldoc.Integer("", 1, maxParallel), "How many combinations run at once. The default is 8."),
		yamldoc.Key("timeout", duration(), "For each attempt."),
		yamldoc.Key("retry", retry, "Tries again after a failure."),
		yamldoc.Key("optional", boolean(), "Its failure does not fail the run."),
		yamldoc.Key("box", someText("the name of one of the workflow's boxes"), "For run, snapshot, fork and hold, and if wanted for publish and device."),
		yamldoc.Key("run", spelt(someText("a script")), "A script for sh -e. Values reach it through env only."),
		yamldoc.Key("env", yamldoc.Named("a mapping from variables' names to values", spelt(yamldoc.Text("text, a number or a boolean", ``))), "The script's variables, each a template."),
		yamldoc.Key("cwd", template, "A template for the script's working folder."),
		yamldoc.Key("isolate", boolean(), "Each attempt runs in a fork of the box, which ends with it."),
		yamldoc.Key("outputs", values, "Templates over stdout and exitCode, for later steps."),
		yamldoc.Key("copy", copying, "Copies a file or a folder."),
		yamldoc.Key("snapshot", orNothing(short(yamldoc.Mapping(yamldoc.Key("name", someText("a snapshot's name"), "A template.")))), "Keeps a copy of the box's files."),
		yamldoc.Key("fork", id, "Forks the box. Later steps know the new one by this name."),
		yamldoc.Key("sleep", duration(), "Waits for so long."),
		yamldoc.Key("wait", wait, "Waits for a signal or an event."),
		yamldoc.Key("hold", yamldoc.Text("place or lift", `^(place|lift)$`), "Places or lifts a hold on the box's sync."),
		yamldoc.Key("device", device, "Gives a device a command."),
		yamldoc.Key("publish", short(yamldoc.Mapping(
			yamldoc.Key("type", eventType.shape(), "The event's type.").Needed(),
			yamldoc.Key("data", anyValue(), "Any value, whose texts are templates."),
		)), "Publishes an event."),
		yamldoc.Key("workflow", short(yamldoc.Mapping(
			yamldoc.Key("name", id, "A workflow that you have registered.").Needed(),
			yamldoc.Key("inputs", values, "Its inputs, whose texts are templates."),
		)), "Runs another workflow, and waits for it."),
		yamldoc.Key("task", short(yamldoc.Mapping(
			yamldoc.Key("name", dottedName.shape(), "The name under which workers serve it.").Needed(),
			yamldoc.Key("input", anyValue(), "Any value, whose texts are templates."),
		)), "Has an outside worker do something."),
	).And(checkTimeouts)
	step.Wants = "a mapping such as {id: test, box: ci, run: make}"
	return advising(step, map[string]string{
		"name":                                  "a step is named by its id",
		"depends_on depends-on dependsOn after": "write needs",
		"continue-on-error allow_failure":       "write optional: true",
		"working-directory workdir dir":         "write cwd",
		"script command cmd":                    "write run",
		"when condition":                        "write if",
		"strategy":                              "write matrix and parallel in the step itself",
		"uses":                                  "write workflow: NAME for a registered workflow, or task: NAME for a worker's",
		"retries":                               "write retry: {attempts: N}",
		"steps finally boxes inputs on":         "if the workflow's own is meant, it must not be indented",
	})
}

func checkTimeouts(r *yamldoc.Report, step *yamldoc.Node, field string) *yamldoc.Node {
	if inner := step.Get("wait", "timeout"); inner != nil && step.Get("timeout") != nil {
		r.Fail(field+".wait.timeout", inner.Line, "is the same as the step's timeout; keep one of them")
	}
	return step
}
