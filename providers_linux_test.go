package berth_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/internal/workers/winbox"
	"github.com/berthworks/berth/workers/provider"
)

func refsOn(t *testing.T, p provider.Provider) []provider.Ref {
	t.Helper()
	refs, err := p.List(t.Context())
	want.NoError(t, err)
	return refs
}

// orphanBeside returns a box of the same server as the provider's only one, of which that server knows nothing.
func orphanBeside(t *testing.T, p provider.Provider) provider.Spec {
	ref := refsOn(t, p)[0]
	ref.Box = "orphan"
	return provider.Spec{Ref: ref}
}

func collectOrphan(t *testing.T, n *testnode.Node, p provider.Provider, orphan provider.Spec) {
	t.Helper()
	report, err := n.Collect(n.Ctx, protocol.CollectRequest{Force: true})
	want.NoError(t, err)
	want.Equal(t, len(report.Orphans), 1)
	want.Equal(t, []string{report.Orphans[0].Box, report.Orphans[0].Provider}, []string{orphan.Box, p.ID()})
	// The answer waits only so long for a removal.
	for ask := time.Tick(5 * time.Millisecond); slices.Contains(refsOn(t, p), orphan.Ref); <-ask {
		want.NoError(t, n.Ctx.Err())
	}
}

func TestAFullNodePermissionFallsBackAndItsOrphanIsCollected(t *testing.T) {
	if _, err := os.Stat("/usr/bin/node"); err != nil {
		testenv.Missing(t, "Node.js in /usr/bin", "install the package nodejs, version 20 or later")
	}
	n := testnode.Start(t, berth.Config{Capacity: protocol.Capacity{Boxes: 1}})
	either := protocol.BootRequest{Provider: "node-permission", Fallbacks: []string{"local"}}
	want.Equal(t, []string{n.Box(either).Provider, n.Box(either).Provider}, []string{"node-permission", "local"})

	behind, err := workers.NodePermission(home.Dir(n.Config.Home).Path(home.NodePermission), n.Config.Home, nil)
	want.NoError(t, err)
	defer behind.Close()
	spared, orphan := refsOn(t, behind), orphanBeside(t, behind)
	defer behind.Remove(n.Ctx, orphan.Ref) //nolint:errcheck // only a failed test leaves it
	_, err = behind.Boot(n.Ctx, orphan)
	want.NoError(t, err)
	collectOrphan(t, n, behind, orphan)
	want.Equal(t, refsOn(t, behind), spared)
}

// losingLauncher stands in for wsb.exe. Its sandbox starts, but the answer is lost.
const losingLauncher = `#!/bin/sh
case $1 in
list) cat "$0.running" 2>/dev/null || true ;;
start) echo "$3" > "$0.running"; exit 1 ;;
stop) grep -qx "$3" "$0.running" && rm "$0.running" ;;
esac`

// The provider's host side runs on any system. Its guest is tested under wine.
func TestAFullWindowsSandboxFallsBackAndItsOrphanIsCollected(t *testing.T) {
	launcher, dir := filepath.Join(t.TempDir(), "wsb.exe"), t.TempDir()
	want.NoError(t, os.WriteFile(launcher, []byte(losingLauncher), 0o700))
	t.Setenv("PATH", filepath.Dir(launcher)+":"+os.Getenv("PATH"))
	windows := winbox.New(dir, dir)
	n := testnode.Start(t, berth.Config{Providers: []provider.Provider{windows}})
	n.Box(protocol.BootRequest{})
	local, err := workers.Local(home.Dir(n.Config.Home).Path(home.Local), n.Config.Home, nil)
	want.NoError(t, err)
	defer local.Close()
	orphan := orphanBeside(t, local)
	_, _ = windows.Boot(n.Ctx, orphan) // the next line shows what that has left
	want.Equal(t, refsOn(t, windows), []provider.Ref{orphan.Ref})

	want.Equal(t, n.Box(protocol.BootRequest{Provider: winbox.ID, Fallbacks: []string{"local"}}).Provider, "local")
	_, err = n.Boot(n.Ctx, protocol.BootRequest{Provider: winbox.ID})
	want.Code(t, err, protocol.CodeQuotaExceeded)

	collectOrphan(t, n, windows, orphan)
	_, err = os.Stat(launcher + ".running")
	want.Equal(t, os.IsNotExist(err), true)
	want.Equal(t, len(refsOn(t, local)), 2)
}
