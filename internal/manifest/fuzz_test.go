package manifest

import (
	"bytes"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/yamldoc"
)

const richFrontMatter = `limits: &l {timeout_ms: 0x10, cpus: 1.5}
config:
  <<: *l
  note: |-
    a
     b
  list: [no, "a\tb", 'it''s', ~, -1e3, {? a: b}]
env: {passthrough: [CI]}
mounts:
- {source: workspace, at: /src}
policy: {grants: [{principal: a, actions: [exec]}]}`

// FuzzFile wants a manifest to survive its way to the server as JSON, and to read the same as Windows saves it.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{local(richFrontMatter) + "body", local("limits:\n\tcpus: 1"), local("a: &a [*a]"), local("a: !!x >\n b"), "---\nsandbox: {ref: ./a}\n---", "\xff\xfe-\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		testfuzz.Frugal(t, len(data))
		doc, r := parse(data)
		if testfuzz.Refused(t, failureOf(r, "it")) || doc.spec.front == nil {
			return
		}
		wantRoundTrip(t, doc.spec)
		testfuzz.Refused(t, doc.spec.Apply("/", new(protocol.BootRequest)))
		saved, r := parse(testfuzz.AsWindowsSaves(yamldoc.Decode(data)))
		want.NoError(t, failureOf(r, "the file from Windows"))
		want.Equal(t, marshal(t, saved.spec), marshal(t, doc.spec))
	})
}

func FuzzFromJSON(f *testing.F) {
	for _, seed := range []string{`{"provider":"local","limits":{"memory_mb":1e3},"config":{"a":[null,"\u0000"]}}`, `{"provider":"a","provider":"b"}`, `[[`, `{"provider":1e999}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		testfuzz.Frugal(t, len(data))
		if spec, err := FromJSON(data); !testfuzz.Refused(t, err) {
			wantRoundTrip(t, spec)
			testfuzz.Refused(t, spec.Apply("/", new(protocol.BootRequest)))
		}
	})
}

// FuzzPolicy wants each problem to name a line that the file has, although fences are added around it.
func FuzzPolicy(f *testing.F) {
	for _, seed := range []string{"grants:\n- principal: a\n  actions: [exec]\n", `{"grants": []}`, "---\ngrants: []\n---\ntext", "grants: []\n---\ndeny: a", "grants: [", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		testfuzz.Frugal(t, len(data))
		r := newReport()
		root := readPolicy(r, data)
		if root != nil {
			r.Check(policyFile(), root, "")
		}
		want.Equal(t, root != nil || len(r.Errors) > 0, true)
		for _, p := range r.Errors {
			if p.Line < 0 || p.Line > bytes.Count(data, []byte("\n"))+bytes.Count(data, []byte("\r"))+2 || p.Message == "" {
				t.Fatalf("%+v", p)
			}
		}
	})
}
