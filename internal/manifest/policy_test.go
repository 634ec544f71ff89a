package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestAPolicyIsTheSameInEachOfItsForms(t *testing.T) {
	const grants = "grants:\n  - principal: ci\n    actions: [exec]\n"
	wanted := &protocol.Policy{Grants: []protocol.Grant{{Principal: "*", Actions: []string{"show"}}, {Principal: "ci", Actions: []string{"exec"}}}}
	dir := t.TempDir()
	loaded := Loaded{Dir: dir, Spec: valid(t, local(`policy: [{inline: {grants: [{principal: "*", actions: [show]}]}}, {file: p}]`))}
	_, err := loaded.WithPolicyFiles()
	want.Code(t, err, protocol.CodeRefUnresolvable)
	for _, text := range []string{
		grants, "---\n" + grants, "---\nid: ci\n" + grants + "---\nText.\n", "\ufeff\r\n" + strings.ReplaceAll(grants, "\n", "\r\n"),
		"# --- for ci ---\n" + grants, "---\n# --- for ci ---\n" + grants, `{"grants": [{"principal": "ci", "actions": ["exec"]}]}`,
	} {
		want.NoError(t, os.WriteFile(filepath.Join(dir, "p"), []byte(text), 0o600))
		spec, err := loaded.WithPolicyFiles()
		want.NoError(t, err)
		spec, err = FromJSON([]byte(marshal(t, spec)))
		want.NoError(t, err)
		var r protocol.BootRequest
		want.NoError(t, spec.Apply("", &r))
		want.Equal(t, r.Policy, wanted)
	}
	for _, text := range []string{"", "default: allow\n" + grants, "grants: [{principal: ci}]", grants + "---\ndeny: [exec]\n"} {
		want.NoError(t, os.WriteFile(filepath.Join(dir, "p"), []byte(text), 0o600))
		_, err = loaded.WithPolicyFiles()
		want.Equal(t, len(want.Code(t, err, protocol.CodeManifestInvalid).Problems), 1)
	}
}

func TestAnEmptyPolicyIsOneThatGrantsNothing(t *testing.T) {
	for _, policy := range []string{"[]", "{grants: []}"} {
		var r protocol.BootRequest
		want.NoError(t, valid(t, local("policy: "+policy)).Apply("", &r))
		want.Equal(t, r.Policy, &protocol.Policy{Grants: []protocol.Grant{}})
	}
}
