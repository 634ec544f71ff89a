package main

import (
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestARepairShowsInEveryLaterExport(t *testing.T) {
	t.Parallel()
	u, dir := newUser(t), t.TempDir()
	before, after := filepath.Join(dir, "before.jsonl"), filepath.Join(dir, "after.jsonl")
	u.must("publish", "unlucky") // commit 3, event 3
	u.must("publish", "lucky-enough")
	u.must("audit", "export", "-o", before)
	u.must("server", "stop")
	u.flipByteAt("unlucky")
	u.must("repair")

	u.must("audit", "export", "-o", after)
	want.Contains(t, u.must("audit", "verify", after), "commit 3, with event 3\n")
	want.Contains(t, u.must("replay", "--from", after), "lost: commit 3, with event 3\n")
	u.refused(protocol.CodeHistoryDiffers, "audit", "verify", after, "--extends", before)
	u.refused(protocol.CodeHistoryDiffers, "audit", "export", "--extends", before)
	u.must("audit", "verify", before)
}
