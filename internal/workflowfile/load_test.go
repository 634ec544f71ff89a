package workflowfile

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/yamldoc"
)

var update = flag.Bool("update", false, "write the schema into docs")

const schemaPath = "../../docs/workflow.schema.json"

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	want.NoError(t, err)
	return string(data)
}

func marshal(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	want.NoError(t, err)
	return string(data)
}

// loadIn writes text as flow.yaml, beside files that are given as names and contents.
func loadIn(t *testing.T, dir, text string, others ...string) (File, error) {
	t.Helper()
	for files := append([]string{"flow.yaml", text}, others...); len(files) > 0; files = files[2:] {
		want.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, files[0])), 0o700))
		want.NoError(t, os.WriteFile(filepath.Join(dir, files[0]), []byte(files[1]), 0o600))
	}
	return Load(filepath.Join(dir, "flow.yaml"), nil)
}

func listed(problems []protocol.Problem) (lines string) {
	for _, p := range problems {
		lines += yamldoc.Describe("", p) + "\n"
	}
	return lines
}

func wantProblems(t *testing.T, problems []protocol.Problem, causes ...string) {
	t.Helper()
	for _, cause := range causes {
		want.Contains(t, listed(problems), cause)
	}
	if len(problems) != len(causes) {
		t.Fatalf("wanted %d problems, and got:\n%s", len(causes), listed(problems))
	}
}

func TestEveryKeyReachesTheDefinition(t *testing.T) {
	file, err := Load("testdata/everything.yaml", nil)
	want.NoError(t, err)
	var wanted protocol.Workflow
	want.NoError(t, json.Unmarshal([]byte(contents(t, "testdata/everything.json")), &wanted))
	want.Equal(t, marshal(t, file.Workflow), marshal(t, wanted))
}

func TestMistakesNameTheirLineFieldAndRemedy(t *testing.T) {
	const head = "boxes: {ci: {provider: local}}\ninputs: {ref: {default: main}, dry-run: {default: true}}\nsteps:\n"
	for steps, causes := range map[string][]string{
		"- id: a\n  bx: ci\n  rnu: make\n- id: b\n  needs: [a, c]\n  sleep: 5": {
			":5: steps.0.bx: unknown key; did you mean box?", ":6: steps.0.rnu: unknown key; did you mean run?",
			`:8: steps.1.needs.1: unknown step "c"`, ":9: steps.1.sleep: must be a duration from 1ms to 365d",
		},
		"- 5\n- {id: b, needs: x, task: t}":                         {":4: steps.0: must be a mapping such as", `:5: steps.1.needs: unknown step "x"`},
		"- {id: a, bx: ci, run: make}":                              {"steps.0.bx: unknown key"},
		"- {id: a, name: A, task: t, attempts: 3}":                  {"a step is named by its id", "did you mean retry.attempts?"},
		"- {id: a, box: cj, run: make, cwd: 5}":                     {`steps.0.box: unknown box "cj"; did you mean ci?`, "put it in quotes"},
		"- {id: a, run: make}":                                      {":4: steps.0.box: is missing"},
		"- {id: a}":                                                 {":4: steps.0: does nothing"},
		"- {id: a, task: t, sleep: 1s}":                             {"has sleep and task"},
		"- {id: a, sleep: 366d}":                                    {"steps.0.sleep: must be a duration"},
		"- id: a\n  sleep: 1s\n  timeout: 1m":                       {":6: steps.0.timeout: a sleep step takes no timeout"},
		"- {id: a, timeout: 1m, wait: {signal: s, timeout: 1d}}":    {"keep one of them"},
		"- {id: a, wait: {signl: s}}":                               {"did you mean signal?"},
		"- {id: a, wait: {event: run.finished}}":                    {"no step can wait for run.* events"},
		"- {id: a, wait: {signal: s, if: 'true'}}":                  {"a signal takes none"},
		"- {id: a, task: t}\n- {id: a, task: t}":                    {":5: steps.1.id: \"a\" is the id of steps.0 too"},
		"- {id: a, needs: b, task: t}\n- {id: b, task: t}":          {":4: steps.0.needs: the steps form a cycle: a needs b needs a; a step without needs"},
		"- {id: a, needs: a, task: t}":                              {"a needs a"},
		"- id: a\n  box: ci\n  run: echo ${{ inputs.ref }}":         {":6: steps.0.run: a script cannot hold ${{ }}"},
		"- {id: a, box: ci, run: x, env: {A: ${{ inputs.ref }}}}":   {"goes in quotes"},
		"- {id: a, box: ci, run: x, env: {a-b: 1, C: [1]}}":         {"env.a-b: must be a variable's name", "env.C: must be text, a number or a boolean"},
		"- {id: a, task: t, if: inputs.reff == 1}":                  {`unknown input "reff"; did you mean ref?`},
		"- {id: a, task: t, if: inputs.dry-run}":                    {"is written inputs['dry-run']"},
		"- {id: a, task: t, if: '1'}":                               {"must give true or false"},
		"- {id: a, task: t, if: size(inputs.ref)}":                  {"must give true or false"},
		"- {id: a, task: t, if: 1 +}":                               {"is no valid expression: it ends too soon"},
		"- {id: a, task: t, if: run.name == stdout}":                {"unknown member of run", "only in the outputs of a run step"},
		"- {id: a, task: t, matrix: {x: [1]}, if: matrix.x == 1}":   {"evaluated once"},
		"- {id: a, task: t, matrix: {go: [1.20, 1.21], x: []}}":     {"1.20 would be read as the number 1.2", "matrix.x: must be a list"},
		"- {id: a, task: {name: t, input: 12345678901234567890}}":   {"too large to be kept exactly"},
		"- {id: a, task: t, parallel: 2, env: {A: b}}":              {"needs matrix", "a task step takes no env"},
		"- {id: a, copy: {from: 'artifact:x', to: 'artifact:y'}}":   {"an artifact on both sides"},
		"- {id: a, copy: {from: /x, to: '${{ inputs.ref }}:/y'}}":   {"must be BOX:PATH", "must be the plain name"},
		"- {id: a, box: ci, fork: ci, matrix: {x: [1]}}":            {"already", "a fork step takes no matrix"},
		"- {id: a, device: {device: d, command: sync-paus}}":        {"did you mean sync-pause?"},
		"- {id: a, device: {device: d, command: mirror-ignore}}":    {"device.port: must be", "steps.0.box: is missing"},
		"- {id: a, task: t}\non: {cron: '61 * * * *', if: 'true'}":  {":5: on.cron:", "needs event"},
		"- {id: a, task: t}\non: {event: x, if: inputs.ref == 1}":   {"only event is known here"},
		"- {id: a, task: t}\non: {cron: '@daily', timezone: Mars}":  {"on.timezone: \"Mars\" is no time zone"},
		"- {id: a, task: t}\nfinally: [{id: b, needs: a, task: t}]": {":5: finally.0.needs: the steps of finally run one by one"},

		"- {id: a, task: t}\non: {event: box.removed}":                                                                       {"only conversation.sent can start a run"},
		"- {id: a, wait: {event: box.remved}}":                                                                               {`:4: steps.0.wait.event: "box.remved" would never come`},
		"- {id: a, box: ci, run: x}\n- {id: b, task: t, if: steps.a.output.x == steps.a.outputs.stdout}":                     {"did you mean outputs?", `"a" declares no outputs`},
		"- {id: a, box: ci, run: x, outputs: {tag: v}}\n- {id: b, task: t, if: steps.a.outputs.tags == steps.a.outputs.tag}": {`:5: steps.1.if: unknown output "tags"; did you mean tag?`},

		"- {id: a, box: ci, fork: twin}\n- {id: b, needs: [], box: twin, run: x, if: steps.a.state == 1}": {
			`steps.1.box: the box "twin" is made by the step "a"`, `steps.1.if: the step "a" does not come before this one; add it to needs`,
		},
	} {
		t.Run(steps, func(t *testing.T) {
			_, err := loadIn(t, t.TempDir(), head+steps)
			wantProblems(t, want.Code(t, err, protocol.CodeWorkflowInvalid).Problems, causes...)
		})
	}
}

func TestAFileThatIsNoWorkflowIsExplained(t *testing.T) {
	for text, cause := range map[string]string{
		"": ":1: the workflow is empty", "- a": "must be keys with values", "name: a": "steps: is missing", "steps: []": "at least one step",
		"name: a\n---\nname: b": ":3: a second YAML document", "name: Zo\xeb": "not UTF-8", strings.Repeat("x", 2<<20): "limit of 1 MiB",
	} {
		_, err := loadIn(t, t.TempDir(), text)
		wantProblems(t, want.Code(t, err, protocol.CodeWorkflowInvalid).Problems, cause)
	}
}

func TestAFileWhoseNameWillNotDoIsToldSo(t *testing.T) {
	name := filepath.Join(t.TempDir(), "01-build.yaml")
	want.NoError(t, os.WriteFile(name, []byte("steps: [{id: a, task: t}]"), 0o600))
	_, err := Load(name, nil)
	wantProblems(t, want.Code(t, err, protocol.CodeWorkflowInvalid).Problems, `name: is needed, since the file's own, "01-build", is not a name`)
}

func TestBoxesAreFoundFromTheFilesFolder(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	want.NoError(t, err)
	file, err := loadIn(t, dir, "boxes:\n  a: {ref: ./sub/SANDBOX.md, copy: sub}\n  b: {provider: local, from: base, limits: {cpus: 2}}\nsteps: [{id: a, task: t}]",
		"sub/SANDBOX.md", "---\nprovider: local\nenv: {passthrough: [TOKEN]}\nlifecycle: {destroy_on: turn_end}\n---\n")
	want.NoError(t, err)
	a, b := file.Workflow.Boxes["a"].Boot, file.Workflow.Boxes["b"].Boot
	want.Equal(t, []string{file.Workflow.Name, a.ManifestDir, file.Boots["a"].Copy, b.ManifestDir, b.From}, []string{"flow", filepath.Join(dir, "sub"), filepath.Join(dir, "sub"), dir, "base"})
	want.Equal(t, file.Boots["a"].Spec.CallerEnv(func(string) (string, bool) { return "x", true }), []string{"TOKEN=x"})
	want.Contains(t, string(b.Manifest), `"limits":{"cpus":2}`)
	wantProblems(t, file.Warnings, ":2: boxes.a.ref: ./sub/SANDBOX.md:4: lifecycle.destroy_on")
}

func TestAProviderThatIsNotBuiltInGetsAWarning(t *testing.T) {
	file, err := loadIn(t, t.TempDir(), "boxes:\n  a: {provider: dokcer}\n  b: {provider: my-cloud}\n  c: {provider: 'device:laptop'}\nsteps: [{id: a, task: t}]")
	want.NoError(t, err)
	wantProblems(t, file.Warnings, "did you mean docker?", `:3: boxes.b: the provider "my-cloud" is not built in`)
}

func TestMistakesInBoxesComeWithTheOthers(t *testing.T) {
	_, err := loadIn(t, t.TempDir(), `boxes:
  a: {ref: bad.md}
  b: {ref: none.md, copy: none}
  c: {provider: local, memory_mb: 5, tools: [no-such-program]}
  d: {provider: local, policy: {ref: "@acme/strict"}, copy: ., from: base}
  e: {use: "${{ steps.a.state }}", copy: .}
  artifact: local
steps: [{id: a, box: z, run: x}]`, "bad.md", "---\nprovider: local\nlimit: {}\n---\n")
	wantProblems(t, want.Code(t, err, protocol.CodeWorkflowInvalid).Problems,
		":2: boxes.a.ref: bad.md:3: limit: unknown key", ":3: boxes.b.ref: there is no file", ":3: boxes.b.copy: there is no folder",
		":4: boxes.c.memory_mb: unknown key; did you mean limits.memory_mb?", ":4: boxes.c.tools.0:", ":5: boxes.d: the manifest asks for what berth cannot give",
		":5: boxes.d.copy: a box starts from a folder or from a snapshot", ":6: boxes.e.copy: unknown key", ":6: boxes.e.use: cannot use steps",
		":7: boxes.artifact: must be a mapping", ":8: steps.0.box: unknown box")
}

func TestInputsTakeTheirTypesFromTheirDefaults(t *testing.T) {
	declared := map[string]events.Input{"ref": {}, "tag": {Default: ""}, "count": {Default: 1}, "list": {Default: []any{}}}
	values, err := Inputs(declared, map[string]string{"ref": "007", "tag": "true", "count": "\ufeff3\r\n", "list": `["a"]`})
	want.NoError(t, err)
	want.Equal(t, marshal(t, values), `{"count":3,"list":["a"],"ref":"007","tag":"true"}`)
	_, err = Inputs(declared, map[string]string{"tga": "", "count": "three"})
	for _, cause := range []string{"did you mean tag?", "count must be JSON", "ref has no default"} {
		want.Contains(t, want.Code(t, err, protocol.CodeInvalidRequest).Message, cause)
	}
}

func TestMutatedFilesAreReadOrExplained(t *testing.T) {
	const seed = 7
	random, sample, dir := rand.New(rand.NewPCG(seed, seed)), contents(t, "testdata/everything.yaml"), t.TempDir()
	pieces := strings.Split("[|]|{|}|,|: |- |&a |*a|<<: |!!str |\n|\n  |\"|'|#|${{|}}|\x1b|\u202e|~|1e999|.|x", "|")
	var read, refused int
	for range 1500 {
		at := random.IntN(len(sample))
		text := sample[:at] + pieces[random.IntN(len(pieces))] + sample[min(at+random.IntN(4), len(sample)):]
		file, err := loadIn(t, dir, text)
		if err == nil {
			read++
			wantProblems(t, Check(file.Workflow))
			continue
		}
		refused++
		for _, p := range want.Code(t, err, protocol.CodeWorkflowInvalid).Problems {
			if p.Line < 1 || p.Line > strings.Count(text, "\n")+1 || p.Message != scrub.Line(p.Message) {
				t.Fatalf("seed %d: %q gave %+v", seed, text, p)
			}
		}
	}
	want.Equal(t, read > 50 && refused > 50, true)
}

func TestThePublishedSchemaIsCurrent(t *testing.T) {
	derived, err := json.MarshalIndent(Schema(), "", "  ")
	want.NoError(t, err)
	if derived = append(derived, '\n'); *update {
		want.NoError(t, os.WriteFile(schemaPath, derived, 0o644))
	}
	if contents(t, schemaPath) != string(derived) {
		t.Fatal("docs/workflow.schema.json is out of date: run go generate ./... in the root")
	}
}

func TestTheSchemaAgreesWithTheReader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	want.NoError(t, err)
	valid := func(text string) bool {
		r := yamldoc.Report{Format: format}
		return schema.Validate(valueOf(r.ReadFile([]byte(text)))) == nil
	}
	want.Equal(t, valid(contents(t, "testdata/everything.yaml")), true)
	want.Equal(t, valid("boxes: {a: {ref: x, copy: .}, b: {provider: local, tools: [go]}}\nsteps: []"), true)
	for _, text := range []string{"steps: [{id: a, sleep: 5}]", "steps: []\nfinally: [{id: a, rnu: x}]", "steps: []\nboxes: {a: {use: x, copy: .}}"} {
		want.Equal(t, valid(text), false)
	}
}

func TestTheManualHasEveryKeyAndValidExamples(t *testing.T) {
	manual := contents(t, "../../docs/workflow-file.md")
	for _, key := range append(grammar().Keys(), stepGrammar().Keys()...) {
		want.Contains(t, manual, "`"+key)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	want.Equal(t, len(examples) > 0, true)
	for _, example := range examples {
		if _, err := loadIn(t, t.TempDir(), example[1]); err != nil {
			t.Fatal(listed(want.Code(t, err, protocol.CodeWorkflowInvalid).Problems))
		}
	}
}
