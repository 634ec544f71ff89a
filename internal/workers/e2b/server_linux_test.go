package e2b_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func onCloud(provider string) protocol.BootRequest {
	return protocol.BootRequest{Manifest: json.RawMessage(`{"provider":"` + provider + `","config":{"api_key_ref":"CLOUD","template":"` + withBerth + `"}}`)}
}

func (d door) server(t *testing.T) {
	cloud := d.standIn(t)
	n := testnode.Start(t, berth.Config{E2B: berth.E2BConfig{APIURL: cloud.URL, SandboxURL: cloud.URL}})
	setSecret := func(r protocol.SecretRequest) {
		_, err := n.SetSecret(n.Ctx, r)
		want.NoError(t, err)
	}
	refused := func(t *testing.T, r protocol.BootRequest, code protocol.Code) string {
		t.Helper()
		_, err := n.Boot(n.Ctx, r)
		return want.Code(t, err, code).Message
	}
	collect := func(t *testing.T) []protocol.Orphan {
		report, err := n.Collect(n.Ctx, protocol.CollectRequest{})
		want.NoError(t, err)
		want.Equal(t, len(report.Errors), 0)
		return report.Orphans
	}

	want.Contains(t, refused(t, protocol.BootRequest{Provider: "e2b"}, protocol.CodeSecretNotFound), "E2B_API_KEY")
	want.Equal(t, len(collect(t)), 0)
	want.Equal(t, cloud.count(reads), 0)
	setSecret(protocol.SecretRequest{Name: "CLOUD", Value: "e2b_0000"})
	want.Contains(t, refused(t, onCloud("e2b"), protocol.CodeProviderFailed), "CLOUD")
	setSecret(protocol.SecretRequest{Name: "CLOUD", Value: d.key})

	t.Run("a quota falls back", func(t *testing.T) {
		cloud.on(creates, fails(429, "the maximum of concurrent sandboxes is reached"))
		r := onCloud("e2b")
		r.Fallbacks = []string{"local"}
		box := n.Box(r)
		want.Equal(t, box.Provider, "local")
		want.Equal(t, len(d.sandboxesOf(t, box.ID)), 0)
	})

	t.Run("what the gateway would do is refused", func(t *testing.T) {
		setSecret(protocol.SecretRequest{Name: "BOUND", Value: "value", Hosts: []string{"a.test"}})
		r := onCloud("e2b")
		r.Secrets = []string{"BOUND"}
		refused(t, r, protocol.CodeCannotEnforce)
	})

	t.Run("work goes in and comes back", func(t *testing.T) {
		var seed bytes.Buffer
		packer := tar.NewWriter(&seed)
		want.NoError(t, packer.WriteHeader(&tar.Header{Name: "copied", Mode: 0o644}))
		want.NoError(t, packer.Close())
		upload, err := n.Upload(n.Ctx, "/project", &seed)
		want.NoError(t, err)
		r := onCloud("mastra-e2b")
		r.Upload, r.Allow = upload.ID, []string{"set:go"}
		box := n.Box(r)
		rules, err := d.EgressRules(d.Ctx, d.sandboxOf(t, box.ID).ID)
		want.NoError(t, err)
		want.Equal(t, []string{rules[0].Host, rules[1].Host}, []string{"proxy.golang.org", "sum.golang.org"})
		_, err = n.DenyEgress(n.Ctx, protocol.EgressRuleRequest{Box: box.ID, Hosts: []string{"*"}})
		want.Code(t, err, protocol.CodeCannotEnforce)
		_, err = n.Snapshot(n.Ctx, protocol.SnapshotRequest{Box: box.ID})
		want.Code(t, err, protocol.CodeCannotEnforce)

		want.Equal(t, sh(t, n, box.ID, "", "ls; echo precious > work; env | grep -c e2b_; :"), "copied\n0\n")
		_, err = n.Pause(n.Ctx, box.ID)
		want.NoError(t, err)
		want.Equal(t, d.sandboxOf(t, box.ID).State, protocol.BoxPaused)
		n.Restart()
		want.Equal(t, len(collect(t)), 0)
		want.Equal(t, sh(t, n, box.ID, "", "cat work"), "precious\n")

		_, err = n.Remove(n.Ctx, protocol.RemoveRequest{Box: box.ID})
		want.NoError(t, err)
		want.Equal(t, len(d.sandboxesOf(t, box.ID)), 0)
		archive, err := n.ReadWorkspace(n.Ctx, box.ID)
		want.NoError(t, err)
		defer archive.Close()
		content, err := io.ReadAll(archive)
		want.NoError(t, err)
		want.Contains(t, string(content), "precious")
		_, err = n.Undelete(n.Ctx, protocol.UndeleteRequest{Box: box.ID})
		want.NoError(t, err)
		want.Equal(t, sh(t, n, box.ID, "", "cat work"), "precious\n")
	})

	t.Run("gc collects an orphan", func(t *testing.T) {
		box := n.Box(onCloud("e2b"))
		marks := d.sandboxOf(t, box.ID).Metadata
		_, err := n.Remove(n.Ctx, protocol.RemoveRequest{Box: box.ID})
		want.NoError(t, err)
		d.createBehind(t, marks)
		_, err = d.Pause(d.Ctx, d.sandboxOf(t, box.ID).ID)
		want.NoError(t, err)
		n.Restart()
		orphans := collect(t)
		want.Equal(t, len(orphans), 1)
		want.Equal(t, []string{orphans[0].Box, orphans[0].Provider}, []string{box.ID, "e2b"})
		for len(d.sandboxesOf(t, box.ID)) > 0 { // gc waits only so long for a removal
			collect(t)
		}
	})

	want.NoError(t, filepath.WalkDir(n.Config.Home, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() && entry.Name() == "local" {
			return fs.SkipDir
		}
		if entry != nil && entry.Type().IsRegular() && entry.Name() != "reserve" {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(d.key)) { // one that has gone holds nothing
				t.Errorf("%s has the key", path)
			}
		}
		return nil
	}))
}

// fleet has a worker, which holds no secrets, keep a box. The leader sees its sandbox too, and collects its orphans.
func (d door) fleet(t *testing.T) {
	config := berth.Config{E2B: berth.E2BConfig{APIURL: d.Server.URL(), SandboxURL: d.Server.URL()}}
	n := testnode.Start(t, config)
	invitation, err := n.InviteNode(n.Ctx, protocol.InviteNodeRequest{Role: events.NodeWorker})
	want.NoError(t, err)
	config.Home, config.Fleet = t.TempDir(), berth.FleetConfig{Join: invitation.JoinURL, Name: "far"}
	worker, err := berth.Start(n.Ctx, config)
	want.NoError(t, err)
	defer worker.Close()
	defer testnode.RemoveBoxes(t, n.Client)
	_, err = n.SetSecret(n.Ctx, protocol.SecretRequest{Name: "CLOUD", Value: d.key})
	want.NoError(t, err)

	near, far := onCloud("e2b"), onCloud("e2b")
	near.Node, far.Node = ".", "far"
	first := n.Box(far)
	marks := d.sandboxOf(t, first.ID).Metadata
	_, err = n.Remove(n.Ctx, protocol.RemoveRequest{Box: first.ID, Purge: true})
	want.NoError(t, err)
	d.createBehind(t, marks)
	report, err := n.Collect(n.Ctx, protocol.CollectRequest{})
	want.NoError(t, err)
	want.Equal(t, []any{len(report.Errors), len(report.Orphans)}, []any{0, 1})
	want.Equal(t, []string{report.Orphans[0].Box, report.Orphans[0].Node}, []string{first.ID, "main"})
	for len(d.sandboxesOf(t, first.ID)) > 0 { // gc waits only so long for a removal
		_, err = n.Collect(n.Ctx, protocol.CollectRequest{})
		want.NoError(t, err)
	}

	boxes := []protocol.Box{n.Box(near), n.Box(far)}
	report, err = n.Collect(n.Ctx, protocol.CollectRequest{Force: true})
	want.NoError(t, err)
	want.Equal(t, len(report.Orphans)+len(report.Errors), 0)
	for _, box := range boxes {
		want.Equal(t, sh(t, n, box.ID, "", "echo alive"), "alive\n")
	}
}
