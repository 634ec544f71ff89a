package manifest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/yamldoc"
)

// local is a manifest whose third line begins the given ones.
func local(lines string) string { return "---\nprovider: local\n" + lines + "\n---\n" }

func valid(t *testing.T, text string) Spec {
	t.Helper()
	doc, r := parse([]byte(text))
	want.Equal(t, r.Errors, nil)
	return doc.spec
}

func marshal(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	want.NoError(t, err)
	return string(data)
}

func listed(problems []protocol.Problem) (lines string) {
	for _, p := range yamldoc.ByLine(problems) {
		lines += yamldoc.Describe("", p) + "\n"
	}
	return lines
}

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile("../../" + path)
	want.NoError(t, err)
	return string(data)
}

func wantRoundTrip(t *testing.T, spec Spec) {
	t.Helper()
	again, err := FromJSON([]byte(marshal(t, spec)))
	want.NoError(t, err)
	want.Equal(t, marshal(t, again), marshal(t, spec))
}

func TestVectorsManifests(t *testing.T) {
	type verdict struct {
		Valid       bool
		FrontMatter any
		Body, Field string
	}
	vectors.Run(t, "manifests", func(t *testing.T, input struct{ Text string }, wanted verdict) {
		doc, r := parse([]byte(input.Text))
		if len(r.Errors) > 0 {
			want.Equal(t, verdict{Field: r.Errors[0].Field}, wanted)
			want.Equal(t, len(r.Errors), 1)
			return
		}
		got := verdict{Valid: true, Body: doc.body}
		want.NoError(t, json.Unmarshal([]byte(marshal(t, doc.spec)), &got.FrontMatter))
		want.Equal(t, got, wanted)
		wantRoundTrip(t, doc.spec)
	})
}

func TestErrorsNameTheirLineFieldAndCause(t *testing.T) {
	for lines, causes := range map[string][]string{
		"readOnly: true\nlimits:\n  memory: 5\n  cpus: 0\nmounts:\n  - at: x": {
			":3: readOnly: unknown key; did you mean read_only?", ":5: limits.memory: unknown key; did you mean memory_mb?",
			":6: limits.cpus: must be", ":8: mounts.0.source: is missing", ":8: mounts.0.at: must be an absolute path",
		},
		"metadata:\n  a: |\n    one\n\n    two\n  b: \"x\n    y\"\n  c: x\n    y\n# note\nids: 1": {":13: ids: unknown key"},

		"memory_mb: 5":                           {":3: memory_mb: unknown key; did you mean limits.memory_mb?"},
		"provider: b\nschema: 1":                 {`:3: "provider" is set twice, here and on line 2`, ":4: schema"},
		"limits:\n\tcpus: 1":                     {":4: this line is indented with a tab"},
		"limits:\n  \tcpus: 1":                   {":4: this line is indented with a tab"},
		"config:\n  cwd: /a\tb":                  {":4: there is a tab"},
		"config:\n\u00a0\u00a0cwd: /a":           {":4: this line is not what it seems; it holds a non-breaking space"},
		"read_only:\u00a0true":                   {"non-breaking space"},
		"config: {cwd: “/a”}":                    {":3: config.cwd: the quotes would be part of the value; it holds a curly quote"},
		"metadata:\n  a:\n  -\n  b: 1":           {":5: this dash has no entry"},
		"metadata: {a: \"x\ty\", b: 1}":          {":3: there is a tab between double quotes"},
		"id: @a/b":                               {"put the value in quotes"},
		"network:\n  egress:\n    - *.a.org":     {":5: network.egress.0: \"*.a.org\" is read as an alias"},
		"metadata: &m {a: *m}":                   {"no anchor of that name is complete"},
		"config: {cwd: !env HOME}":               {"nothing in a manifest is evaluated"},
		"config: {a: {apiKey: hunter2}}":         {":3: config.a.apiKey: a credential must not"},
		"config: {url: 'x://u:hunter2@h/'}":      {":3: config.url: a credential must not"},
		"env: {passthrough: [KEY=hunter2]}":      {":3: env.passthrough.0: must be a variable's name"},
		"identity: {name: A}":                    {":3: identity.email: is missing"},
		"identity: [{ref: a, file: b}]":          {":3: identity.0: must have exactly one of"},
		"read_only: yes":                         {`must be true or false, not "yes"`},
		"sandbox: {inline: {provider: a, x: 1}}": {":3: sandbox.inline.x: unknown key"},

		"mounts: [{source: workspace, at: /a}, {source: workspace, at: /a/}]": {"mounts.1.at: an earlier mount"},
		"lifecycle: {pause_after_idle: idle-99999999999999999999}":            {"100 years"},
		"lifecycle: {pause_after_idle: idle-5, pause_after_idle_ms: 1000}":    {"disagrees"},
	} {
		t.Run(lines, func(t *testing.T) {
			_, r := parse([]byte(local(lines)))
			got := listed(r.Errors)
			for _, cause := range causes {
				want.Contains(t, got, cause)
			}
			want.Equal(t, len(r.Errors), len(causes))
			want.Equal(t, strings.Contains(got, "hunter2"), false)
		})
	}
}

func TestWhatIsUnambiguousIsRead(t *testing.T) {
	for lines, wanted := range map[string][2]string{
		"limits: {memory_mb: 0512, cpu_ms: 1e3}":                       {`"limits":{"memory_mb":512,"cpu_ms":1000}`},
		"network: {egressIp: 007}":                                     {`"egressIp":"007"`},
		"read_only:\ttrue\t# why":                                      {`"read_only":true`},
		"metadata:\n  a: &a {x: 1, y: no}\n  b:\n    x: 2\n    <<: *a": {`"b":{"x":2,"y":"no"}`},
		"metadata:\n  a: |\n    x\n    \ty\n  b: !!str 1.0":            {`{"a":"x\n\ty\n","b":"1.0"}`},
		"config: {max_tokens: 5, token_ref: A}":                        {`"token_ref":"A"`},
		"config: {read_only: true}":                                    {`"read_only":false`, ":3: config.read_only: is only passed to the provider"},
		"lifecycle: {pause_after_idle_ms: 1500}":                       {`"idle-2"`, ":3: lifecycle.pause_after_idle_ms: is an older key"},
		"lifecycle: {destroy_on_workspace_close: true}":                {`{"destroy_on":"workspace-close"}`, "is an older key"},
		"lifecycle: {pause_after_idle: idle-5m}":                       {`"idle-5m"`, "at close it is destroyed"},
		"lifecycle: {destroy_on: turn_end}":                            {`"turn_end"`, "the nearest is turn-end"},
	} {
		t.Run(lines, func(t *testing.T) {
			want.Contains(t, marshal(t, valid(t, local(lines))), wanted[0])
			_, r := parse([]byte(local(lines)))
			want.Contains(t, listed(r.Warnings), wanted[1])
			want.Equal(t, len(r.Warnings) > 0, wanted[1] != "")
		})
	}
}

func TestOtherEncodingsReadTheSame(t *testing.T) {
	text := contents(t, "fixtures/examples/build/SANDBOX.md")
	variants := []string{strings.ReplaceAll(text, "\n", "\r")}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, mark := range []string{"", yamldoc.ByteOrderMark} {
			for _, units := range []any{[]rune(mark + text), utf16.Encode([]rune(mark + text))} {
				data, err := binary.Append(nil, order, units)
				want.NoError(t, err)
				variants = append(variants, string(data))
			}
		}
	}
	for _, variant := range variants {
		want.Equal(t, marshal(t, valid(t, variant)), marshal(t, valid(t, text)))
	}
	_, r := parse([]byte(local("identity: {name: Zo\xeb}")))
	want.Contains(t, listed(r.Errors), ":3: this line is not UTF-8")
}

func TestRunawayTextsAreRefusedCheaply(t *testing.T) {
	aliases, merges, keys := "a0: &a0 [x, x]\n", "a0: &a0 {x: 1}\n", ""
	for i := 1; i < 25; i++ {
		aliases += fmt.Sprintf("a%d: &a%d [*a%d, *a%[3]d, *a%[3]d]\n", i, i, i-1)
		merges += fmt.Sprintf("a%d: &a%d {<<: [%s]}\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 500))
	}
	for i := range 12_000 {
		keys += fmt.Sprintf("k%d: 1\n", i)
	}
	for name, lines := range map[string]string{
		"size": strings.Repeat("x", yamldoc.MaxBytes), "aliases": aliases, "merges": merges, "keys": keys,
		"repeated text": "a: &a " + strings.Repeat("x", 500_000) + "\nb: [*a, *a, *a]",
		"brackets":      "a: " + strings.Repeat("[", 1_000_000),
		"angles":        "a: " + strings.Repeat("<", 900_000),
		"tabs":          `a: "` + strings.Repeat("\t          ", 50_000) + `x"`,
		"fewer":         "a: " + strings.Repeat("[", 20_000),
		"dashes":        "a:\n" + strings.Repeat("- ", 20_000),
		"long key":      strings.Repeat("k", 500_000) + ": [" + strings.Repeat("1,", 9000) + "]",
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			began := time.Now()
			_, r := parse([]byte(local(lines)))
			took := time.Since(began)
			runtime.ReadMemStats(&after)
			want.Contains(t, listed(r.Errors), "the limit of")
			if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 100 || took > 5*time.Second {
				t.Fatalf("it took %v and %d MiB", took, used)
			}
		})
	}
}

func TestJSONIsCheckedLikeYAML(t *testing.T) {
	for data, cause := range map[string]string{
		``: "cannot be read", `[]`: "must be a mapping", `{"provider":"a"} 1`: "goes on", `{"provider":"a","provider":"b"}`: "twice",
		`{"provider":"a","limits":{"cpus":1e999}}`: "limits.cpus", strings.Repeat("[", 5000): "32 levels",
	} {
		_, err := FromJSON([]byte(data))
		want.Contains(t, listed(want.Code(t, err, protocol.CodeManifestInvalid).Problems), cause)
	}
}

func TestMutatedManifestsAreReadOrExplained(t *testing.T) {
	const seed = 36
	random := rand.New(rand.NewPCG(seed, seed))
	samples := []string{contents(t, "fixtures/examples/build/SANDBOX.md"), contents(t, "fixtures/examples/agent/AGENT.md")}
	pieces := strings.Split("[|]|{|}|,|: |- |? |&a |*a|<<: |!!str |!|\n|\n  |\t|\"|'|#|>|%|...|---|\x1b|\u202e|\u00a0|\xff|~|.inf|1e9|\\", "|")
	var read, refused int
	for range 5000 {
		text := samples[random.IntN(len(samples))]
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[min(at+random.IntN(4), len(text)):]
		}
		doc, r := parse([]byte(text))
		for _, p := range append(r.Errors, r.Warnings...) {
			if p.Line < 1 || p.Line > strings.Count(text, "\n")+1 || p.Message != scrub.Line(p.Message) {
				t.Fatalf("seed %d: %q gave %+v", seed, text, p)
			}
		}
		if len(r.Errors) > 0 {
			refused++
			continue
		}
		read++
		wantRoundTrip(t, doc.spec)
	}
	want.Equal(t, read > 100 && refused > 100, true)
}

func TestTheManualAndSchemaMatchTheGrammar(t *testing.T) {
	var published, derived any
	want.NoError(t, json.Unmarshal([]byte(contents(t, "docs/sandbox.schema.json")), &published))
	want.NoError(t, json.Unmarshal([]byte(marshal(t, Schema())), &derived))
	if marshal(t, published) != marshal(t, derived) {
		t.Fatal("run: berth spec schema > docs/sandbox.schema.json")
	}
	manual := contents(t, "docs/manifest.md")
	want.Contains(t, manual, contents(t, "fixtures/examples/build/SANDBOX.md"))
	for _, name := range append(Grammar().Keys(), strings.Fields(modelKeys)...) {
		want.Contains(t, manual, "`"+name)
	}
}
