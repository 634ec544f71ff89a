package berth_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/want"
)

func (n *node) backUp() ([]byte, protocol.Backup) {
	n.t.Helper()
	var file bytes.Buffer
	summary, err := n.Backup(n.ctx, &file)
	want.NoError(n.t, err)
	return file.Bytes(), summary
}

// restoredNode starts a server on a restored home.
func restoredNode(t *testing.T, config berth.Config, file []byte) (*node, protocol.Restored) {
	t.Helper()
	n := startNode(t, config)
	n.stop()
	want.NoError(t, hostfs.RemoveAll(filepath.Dir(n.config.Home), n.config.Home))
	report, err := berth.Restore(n.ctx, n.config.Home, bytes.NewReader(file))
	n.start()
	want.NoError(t, err)
	t.Cleanup(func() { n.dropAllSaved() })
	return n, report
}

func (n *node) dropAllSaved() {
	kept, err := n.Snapshots(n.ctx)
	want.NoError(n.t, err)
	for _, snapshot := range kept {
		_, err := n.DropSnapshot(n.ctx, snapshot.ID)
		want.NoError(n.t, err)
	}
}

func (n *node) wantEqualReplay() {
	n.t.Helper()
	replay, err := n.Replay(n.ctx)
	want.NoError(n.t, err)
	want.Equal(n.t, replay.Difference, "")
}

func (n *node) eventsThrough(position uint64) (all []protocol.Event) {
	for event, err := range n.Events(n.ctx, protocol.EventsRequest{}) {
		if want.NoError(n.t, err); event.Position <= position {
			all = append(all, event)
		}
	}
	return all
}

// everyKindOfFile leaves what a backup could get wrong, and describeFiles prints all that must survive of it.
const (
	everyKindOfFile = `mkdir -p d/e locked; head -c 300000 /dev/urandom > d/random; ln d/random d/e/again; ln -s ../nowhere d/link
		mkfifo pipe; : > empty; printf x > "$(printf 'not\377utf8\nname')"; echo secret > locked/file; chmod 000 locked/file locked
		echo tail | dd of=sparse bs=1 seek=50000000 2>/dev/null; truncate -s 90000000 sparse; echo '#!/bin/sh' > tool; chmod 4755 tool
		chown 1234:99 d/random 2>/dev/null; touch -d @1000000000.5 d/e empty`
	describeFiles = `find . -mindepth 1 \( -type d -printf '%p %m %U:%G %T@\n' -o -printf '%p %y %m %U:%G %T@ %s %l\n' \) | sort
		cksum d/random locked/file tool; tail -c +50000001 sparse | head -c 5; test d/random -ef d/e/again; test $(stat -c %b sparse) -lt 1000`
)

func TestABackupTakenUnderLoadRestoresWhole(t *testing.T) {
	original := startNode(t, berth.Config{})
	t.Cleanup(original.dropAllSaved)
	original.boot(protocol.BootRequest{Name: "kept", Env: []string{"LARGE=" + strings.Repeat("x", 20000)}})
	files := original.sh("kept", everyKindOfFile+"\n"+describeFiles)
	original.sh("kept", "echo mine > ~/note; rm /etc/group; mkdir /made")
	_, err := original.Snapshot(original.ctx, protocol.SnapshotRequest{Box: "kept", Name: "whole"})
	want.NoError(t, err)
	original.remove("kept")
	want.NoError(t, os.WriteFile(filepath.Join(original.config.Home, "keys", ".staged-1"), nil, 0o600))

	stopLoad := original.load(3)
	before, err := original.Status(original.ctx)
	want.NoError(t, err)
	var file bytes.Buffer
	summary, err := original.Backup(original.ctx, &file)
	stopLoad()
	want.NoError(t, err)
	want.Equal(t, summary.SHA256, fmt.Sprintf("%x", sha256.Sum256(file.Bytes())))
	if summary.Position <= before.Position || summary.Blobs < 4 || summary.Saved < 5 || len(summary.Missing) > 0 {
		t.Fatalf("after event %d: %+v", before.Position, summary)
	}

	restored, report := restoredNode(t, berth.Config{}, file.Bytes())
	want.Equal(t, report.Backup, summary)
	restored.wantEqualReplay()
	auditKey := func(n *node) [sha256.Size]byte {
		return readAll(t)(os.Open(filepath.Join(n.config.Home, home.AuditKey)))
	}
	want.Equal(t, auditKey(restored), auditKey(original))
	history := restored.eventsThrough(summary.Position)
	want.Equal(t, history, original.eventsThrough(summary.Position)) // with the command lines unsealed
	for _, event := range history {
		if id, isExec := strings.CutPrefix(event.Subject, "exec/"); isExec && event.Type == "exec.finished" {
			there, err := original.Exec(original.ctx, protocol.ExecQuery{Exec: id})
			want.NoError(t, err)
			here, err := restored.Exec(restored.ctx, protocol.ExecQuery{Exec: id})
			want.NoError(t, err)
			want.Equal(t, here, there)
		}
	}
	kept, err := restored.Snapshots(restored.ctx)
	want.NoError(t, err)
	want.Equal(t, len(kept), summary.Saved)
	for _, point := range kept[2:] {
		want.Equal(t, readAll(t)(restored.ReadWorkspace(restored.ctx, point.Box)), readAll(t)(original.ReadWorkspace(original.ctx, point.Box)))
		want.Equal(t, readAll(t)(restored.ReadStart(restored.ctx, point.Box)), readAll(t)(original.ReadStart(original.ctx, point.Box)))
	}
	_, err = restored.Undelete(restored.ctx, protocol.UndeleteRequest{Box: "kept"})
	want.NoError(t, err)
	want.Equal(t, restored.sh("kept", describeFiles+"; echo ${#LARGE}"), files+"20000\n")
	from := restored.boot(protocol.BootRequest{From: "whole"})
	want.Equal(t, restored.sh(from.ID, describeFiles+"; cat ~/note; test -d /made -a ! -e /etc/group"), files+"mine\n")
}

func readAll(t *testing.T) func(io.ReadCloser, error) [sha256.Size]byte {
	return func(content io.ReadCloser, err error) [sha256.Size]byte {
		t.Helper()
		want.NoError(t, err)
		defer content.Close()
		all, err := io.ReadAll(content)
		want.NoError(t, err)
		return sha256.Sum256(all)
	}
}

// load returns once each of its users has been through a box's whole life, and they go on until stop is called.
func (n *node) load(users int) (stop func()) {
	stopped, stopAll := context.WithCancel(context.Background())
	var running, warm sync.WaitGroup
	for range users {
		warm.Add(1)
		running.Go(func() {
			once := sync.OnceFunc(warm.Done)
			defer once()
			for ; stopped.Err() == nil; once() {
				if err := oneLife(n.ctx, n.Client); err != nil {
					n.t.Error(err)
					stopAll()
				}
			}
		})
	}
	warm.Wait()
	return func() {
		stopAll()
		running.Wait()
	}
}

func oneLife(ctx context.Context, c *client.Client) error {
	upload, err := c.Upload(ctx, "", bytes.NewReader(make([]byte, 2048)))
	if err != nil {
		return err
	}
	box, err := c.Boot(ctx, protocol.BootRequest{Upload: upload.ID})
	if err == nil {
		_, err = c.Run(ctx, shell(box.ID, "head -c 200000 /dev/urandom | tee work"))
	}
	if err == nil {
		_, err = c.Publish(ctx, protocol.PublishRequest{Type: "turn-end", Box: box.ID})
	}
	if err == nil {
		_, err = c.Remove(ctx, protocol.RemoveRequest{Box: box.ID})
	}
	return err
}

// stalled takes a backup's first bytes, and no more until meanwhile has returned.
type stalled struct {
	bytes.Buffer
	meanwhile func()
}

func (s *stalled) Write(p []byte) (int, error) {
	s.meanwhile()
	return s.Buffer.Write(p)
}

func TestASlowBackupHoldsUpNothingAndRecordsWhatWentMeanwhile(t *testing.T) {
	original := startNode(t, berth.Config{})
	for _, name := range []string{"purged", "undeleted"} {
		original.sh(original.boot(protocol.BootRequest{Name: name}).ID, "echo before > work")
		original.remove(name)
	}
	// Blobs come first, and these are more than the buffers between the server and its reader hold.
	original.boot(protocol.BootRequest{Name: "loud"})
	for range 6 {
		original.sh("loud", "head -c 1000000 /dev/zero")
	}
	file := &stalled{meanwhile: sync.OnceFunc(func() {
		_, err := original.Erase(original.ctx, protocol.EraseRequest{Classes: []events.Class{events.ClassOutput}})
		want.NoError(t, err)
		_, err = original.Remove(original.ctx, protocol.RemoveRequest{Box: "purged", Purge: true})
		want.NoError(t, err)
		_, err = original.Undelete(original.ctx, protocol.UndeleteRequest{Box: "undeleted"})
		want.NoError(t, err)
	})}
	summary, err := original.Backup(original.ctx, file)
	want.NoError(t, err)
	var kinds []string
	for _, missing := range summary.Missing {
		kinds = append(kinds, missing.Kind)
	}
	want.Equal(t, kinds, []string{"blobs", "saved", "saved"})

	restored, _ := restoredNode(t, berth.Config{}, file.Bytes())
	_, err = restored.Undelete(restored.ctx, protocol.UndeleteRequest{Box: "undeleted"})
	want.Contains(t, want.Code(t, err, protocol.CodeNoRestorePoint).Message, "backup")
	restored.wantEqualReplay()

	later, _ := original.backUp()
	if erased := summary.Missing[0].Name; bytes.Contains(later, []byte(`"name":"`+erased)) {
		t.Fatalf("a later backup holds key %s", erased)
	}
}
