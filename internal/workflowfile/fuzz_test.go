package workflowfile

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/yamldoc"
)

const richWorkflow = `inputs: {ref: {default: main}, n: {default: 2}}
boxes: {a: {}, b: {use: dev}}
steps:
  - {id: one, box: a, run: echo, env: {A: "${{ inputs.ref }}"}, retry: {attempts: 2}, timeout: 1m}
  - id: two
    needs: [one]
    if: inputs.n > 1
    matrix: {k: [1, 2]}
    sleep: 1s
`

// FuzzFile wants a file that is accepted here to be accepted by the server too, and to read the same as Windows saves it.
func FuzzFile(f *testing.F) {
	everything, err := os.ReadFile("testdata/everything.yaml")
	want.NoError(f, err)
	for _, seed := range []string{"name: w\n" + richWorkflow, string(everything), "name: w\nsteps: {a: {sleep: 1s}}", "name: w\nsteps: &s [*s]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		testfuzz.Frugal(t, len(data))
		file, err := ParsePlain(data)
		if testfuzz.Refused(t, err) {
			return
		}
		var sent protocol.Workflow
		want.NoError(t, json.Unmarshal([]byte(marshal(t, file.Workflow)), &sent))
		want.Equal(t, listed(Check(sent)), "")
		saved, err := ParsePlain(testfuzz.AsWindowsSaves(yamldoc.Decode(data)))
		want.NoError(t, err)
		want.Equal(t, marshal(t, saved.Workflow), marshal(t, file.Workflow))
	})
}

// FuzzDefinition is the server's side, which gets JSON that no grammar has seen.
func FuzzDefinition(f *testing.F) {
	file, err := ParsePlain([]byte("name: w\n" + richWorkflow))
	want.NoError(f, err)
	seed, err := json.Marshal(file.Workflow)
	want.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		testfuzz.Frugal(t, len(data))
		var definition protocol.Workflow
		if json.Unmarshal(data, &definition) != nil {
			return
		}
		problems := Check(definition)
		want.Equal(t, listed(Check(definition)), listed(problems))
		for _, p := range file.Locate(problems) {
			want.Equal(t, p.Message != "" && p.Line > 0, true)
		}
	})
}
