package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestTheExamplesLoadAndApply(t *testing.T) {
	for name, dir := range map[string]string{"build": "build", "agent/AGENT.md": "agent", "agent/TOOL.md": "build"} {
		loaded, err := Load("../../fixtures/examples/"+name, nil)
		want.NoError(t, err)
		want.Equal(t, loaded.Warnings, nil)
		want.Equal(t, filepath.IsAbs(loaded.Dir) && filepath.Base(loaded.Dir) == dir, true)
		want.NoError(t, loaded.Spec.Apply(loaded.Dir, &protocol.BootRequest{}))
	}
}

func TestReferences(t *testing.T) {
	t.Chdir(t.TempDir())
	refer := func(name, to string) {
		want.NoError(t, os.WriteFile(name, fmt.Appendf(nil, "---\nprovider: a-model\nsandbox:\n  ref: %q\n---\n", to), 0o600))
	}
	load := func(ref string) (Loaded, error) {
		refer("host", ref)
		return Load("host", func(id string) (protocol.Spec, error) {
			if id != "@a/b" {
				return protocol.Spec{}, unresolvable("%s is not registered", id)
			}
			return protocol.Spec{ID: id, FrontMatter: []byte(`{"id":"@a/b","provider":"local"}`), Dir: "/there"}, nil
		})
	}
	for i := range maxFiles {
		refer(fmt.Sprint(i), fmt.Sprint(i+1))
	}
	for ref, cause := range map[string]string{"./host": "cycle", "0": "limit of 8", "absent": "no file", "/abs": "neither", "@A/b": "neither", "@a/c": "not registered"} {
		_, err := load(ref)
		problems := listed(want.Code(t, err, protocol.CodeRefUnresolvable).Problems)
		want.Contains(t, problems, ":4: sandbox.ref: ")
		want.Contains(t, problems, cause)
	}

	loaded, err := load("@a/b")
	want.NoError(t, err)
	want.Equal(t, [2]string{loaded.Spec.ID, loaded.Dir}, [2]string{"@a/b", "/there"})

	want.NoError(t, os.WriteFile("bad", []byte(local("ids: 1")), 0o600))
	_, err = load("bad")
	want.Contains(t, listed(want.Code(t, err, protocol.CodeManifestInvalid).Problems), ":4: sandbox.ref: bad:3: ids: unknown key")
}
