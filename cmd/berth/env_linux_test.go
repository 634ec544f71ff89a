package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/envfile"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

const toolBlock = "WORKDIR /opt/bin\nRUN printf '#!/bin/sh\\necho tool\\n' > tool && chmod +x tool\nENV PATH=/opt/bin:$PATH\n"

func (u *user) propose(box, name, text string) {
	u.t.Helper()
	file := filepath.Join(u.t.TempDir(), "block")
	want.NoError(u.t, os.WriteFile(file, []byte(text), 0o600))
	u.must("env", "propose", box, name, file)
}

func (u *user) addBlock(box, name, text string) {
	u.t.Helper()
	u.propose(box, name, text)
	u.must("env", "approve", box, name, "--hash", envfile.Hash(text))
}

func (u *user) environment(args ...string) protocol.Environment {
	u.t.Helper()
	return decode[protocol.Environment](u.t, u.must(append([]string{"env", "--json"}, args...)...))
}

// awaitDeletedImages returns once the log has that many deletions.
func (u *user) awaitDeletedImages(count int) {
	u.t.Helper()
	u.must("ls")
	c := u.impatientClient()
	defer c.Close()
	for _, err := range c.Events(u.ctx, protocol.EventsRequest{Type: "environment.image_deleted", Wait: true}) {
		want.NoError(u.t, err)
		if count--; count == 0 {
			return
		}
	}
}

func TestAToolIsProposedApprovedBuiltRolledBackAndExported(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u := newUser(t)
	inBox := func(box, script string) string { return u.must("exec", box, "--", "sh", "-c", script) }
	u.must("up", "dev", "--image", testimage.Write(t, testimage.Busybox(t).Layout()), "--allow", "a.test")
	u.must("egress", "deny", "dev", "b.test")
	inBox("dev", "echo work > kept; echo home > ~/kept")
	want.Equal(t, u.must("env", "compose", "dev"), `{"compose":1,"overlay":null}`+"\n")

	u.propose("dev", "tool", "RUN true\n")
	u.propose("dev", "tool", "\ufeff"+strings.ReplaceAll(toolBlock, "\n", "\r\n"))
	u.refused(protocol.CodeInvalidRequest, "env", "approve", "dev", "tool")
	want.Contains(t, u.try("env", "approve", "dev", "tool", "--hash", envfile.Hash(toolBlock)[:12]).stderr, "--hash must be a whole SHA-256")
	u.refused(protocol.CodeBlockChanged, "env", "approve", "dev", "tool", "--hash", envfile.Hash("RUN true\n"))
	want.Equal(t, u.environment("status", "dev").Status, protocol.EnvironmentProposed)
	u.must("env", "approve", "dev", "tool", "--hash", envfile.Hash(toolBlock))
	hash := envfile.Hash(*decode[protocol.Composition](t, u.must("env", "compose", "dev")).Overlay)
	u.must("env", "pin", "dev")
	want.Equal(t, u.environment("prepare", "dev", "--unattended").Build, nil)
	u.must("env", "unpin", "dev")
	prepared := u.environment("prepare", "dev", "--unattended")
	want.Equal(t, []any{prepared.Status, prepared.PreparedHash, inBox("dev", "command -v tool || true")}, []any{protocol.EnvironmentPending, hash, ""})
	want.Contains(t, u.must("events", "--box", prepared.Build.Builder, "--type", "egress"), "allow=false host=b.test")

	wantBothImagesKept := func() {
		images := decode[[]protocol.Image](t, u.must("image", "ls", "--json"))
		want.Equal(t, len(images), 2)
		for _, image := range images {
			u.refused(protocol.CodeImageInUse, "image", "rm", image.Digest)
		}
	}
	wantBothImagesKept()

	// What is still in use outlasts an erasure.
	c := u.impatientClient()
	defer c.Close()
	_, err := c.Erase(u.ctx, protocol.EraseRequest{Classes: []events.Class{events.ClassManifests}})
	want.NoError(t, err)
	want.Equal(t, u.environment("rebuild", "dev").Status, protocol.EnvironmentApplied)
	want.Equal(t, inBox("dev", "tool; cat kept ~/kept; echo $SANDBOX_ENVIRONMENT_HASH; touch /by-hand"), "tool\nwork\nhome\n"+hash+"\n")

	wantBothImagesKept()

	u.addBlock("dev", "worse", "RUN true\nRUN echo it broke; exit 3\n")
	failed := u.try("env", "rebuild", "dev")
	want.Contains(t, failed.stderr, "it broke\n")
	want.Contains(t, failed.stderr, "line 2 of block worse failed")
	want.Contains(t, u.must("env", "logs", "dev"), "it broke\n")
	want.Equal(t, inBox("dev", "tool; ls /by-hand"), "tool\n/by-hand\n")
	want.Contains(t, u.must("env", "status", "dev"), "failed: line 2")
	u.must("env", "rm", "dev", "worse")
	want.Equal(t, strings.Contains(u.must("env", "status", "dev"), "failed"), false)
	u.must("fork", "dev", "twin")

	inBox("dev", "echo later > kept; echo KEY=hidden-value > .env; mkdir .git; echo 'url = https://me:hidden-value@a.test/r' > .git/config")
	u.must("env", "rollback", "dev")
	want.Equal(t, inBox("dev", "command -v tool; cat kept; echo $SANDBOX_ENVIRONMENT_HASH"), "later\n\n")
	u.refused(protocol.CodeNoRollback, "env", "rollback", "dev")
	want.Equal(t, u.environment("prepare", "dev", "--unattended").RolledBack, true)

	file := filepath.Join(t.TempDir(), "dev.tar.gz")
	want.Contains(t, u.must("env", "export", "dev", file), "left out: file .env")
	zipped, err := os.ReadFile(file)
	want.NoError(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(zipped))
	want.NoError(t, err)
	all, err := io.ReadAll(unzipped)
	want.Equal(t, []any{bytes.Contains(all, []byte("hidden-value")), err}, []any{false, nil})
	want.Contains(t, u.try("env", "import", file).stderr, "berth env import FILE NAME")
	want.Contains(t, u.try("env", "import", file, "copy").stderr, "not carried: network rule a.test")
	want.Equal(t, inBox("copy", "cat kept .git/config; grep -c box.swapped ~/imported-history.jsonl"), "later\nurl = https://a.test/r\n2\n")
	want.Equal(t, u.environment("status", "copy").Status, protocol.EnvironmentProposed)
	want.NoError(t, os.WriteFile(file, zipped[:len(zipped)-4], 0o600))
	u.refused(protocol.CodeFileRefused, "env", "import", file, "cut")

	u.must("rm", "--purge", "dev")
	want.Equal(t, []any{inBox("twin", "tool"), u.environment("status", "twin").Status}, []any{"tool\n", protocol.EnvironmentApplied})
	u.must("rm", "--purge", "twin")
	u.awaitDeletedImages(1)
	want.Equal(t, len(decode[[]protocol.Image](t, u.must("image", "ls", "--json"))), 1)
	u.must("replay")
}

func TestABoxWhoseNewSystemDoesNotBootHasItsOldOne(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u := newUser(t)
	u.must("up", "dev", "--image", testimage.Write(t, testimage.Busybox(t).Layout()), "--user", "user")
	u.must("exec", "dev", "--user", "root", "--", "touch", "/by-hand", "kept")
	u.addBlock("dev", "clash", "RUN echo user:x:77:77::/:/bin/sh > /etc/passwd\n")
	want.Contains(t, u.try("env", "rebuild", "dev").stderr, "the box keeps the system that it had: the image has a user named user")
	want.Equal(t, u.must("exec", "dev", "--", "sh", "-c", "id -u; ls /by-hand kept"), "1000\n/by-hand\nkept\n")
	u.refused(protocol.CodeNoRollback, "env", "rollback", "dev")
}

func TestARebuildRidesOutCrashes(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u, marks := newUser(t), t.TempDir()
	u.env = append(u.env, "BERTH_CRASHPOINTS="+marks)
	u.must("up", "dev", "--image", testimage.Write(t, testimage.Busybox(t).Layout()))
	steps := []string{"build.advanced", "build.committed", "worker.swap.performed"}
	for _, step := range steps {
		u.addBlock("dev", "step", "RUN echo "+step+" >> /built\n")
		want.NoError(t, os.WriteFile(filepath.Join(marks, "armed"), []byte(step), 0o600))
		u.must("env", "rebuild", "dev")
		crashed, _ := os.ReadFile(filepath.Join(marks, "crashed"))
		want.Equal(t, []string{string(crashed), u.must("exec", "dev", "--", "cat", "/built")}, []string{step, step + "\n"})
	}
	u.must("rm", "--purge", "dev")
	u.awaitDeletedImages(len(steps))
	want.Equal(t, len(decode[[]protocol.Image](t, u.must("image", "ls", "--json"))), 1)
	u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
}
