package workers_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
)

func TestWhatAnAttemptSavesAfterItsSnapshotWasDeletedGoesWithoutItsReport(t *testing.T) {
	t.Parallel()
	rig, local := testrig.New(t), openLocal(t)
	host := workers.NewHost(workers.HostConfig{Providers: []provider.Provider{local}, Scratch: filepath.Join(rig.Dir, "scratch")})
	t.Cleanup(func() { want.NoError(t, host.Close()) })
	boxes := workers.NewBoxes(workers.BoxesConfig{Node: testrig.Node, Host: host, Patience: workers.DefaultPatience, Logger: testrig.Quiet})
	work := func(kind string) {
		t.Helper()
		claim := rig.Workers.Take(t, kind)
		outcome := boxes.Perform(t.Context(), claim)
		if outcome.Err != nil && outcome.Err.Code == protocol.CodeIsolationUnavailable {
			testenv.Missing(t, "a machine that can isolate boxes", outcome.Err.Error())
		}
		want.Equal(t, outcome.Err, nil)
		rig.Finish(claim, outcome.Result)
	}
	onDisk := func() bool {
		archive, err := local.(provider.Keeper).ReadSaved(t.Context(), "s")
		if errors.Is(err, provider.ErrNoSaved) {
			return false
		}
		want.NoError(t, err)
		return archive.Close() == nil
	}

	rig.Must(box.Boot{ID: "b", Node: testrig.Node, Request: protocol.BootRequest{Provider: local.ID(), TTLMs: protocol.NoTTL}})
	work(box.ActionBoot)
	rig.Must(box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "b"}})
	stray := rig.Workers.Take(t, box.ActionSnapshot)
	rig.Restart()
	work(box.ActionSnapshot)
	rig.Must(box.DropSnapshot{Snapshot: "s"})
	work(box.ActionCleanup)
	want.Equal(t, onDisk(), false)

	boxes.Perform(t.Context(), stray)
	want.Equal(t, onDisk(), true)
	rig.Clock.Advance(24 * time.Hour)
	rig.Restart()
	work(box.ActionCleanup)
	want.Equal(t, onDisk(), false)
}
