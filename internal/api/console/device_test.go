package console_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

// runDevice runs an agent until the test ends, and returns the variables that pairings.test.js describes.
func runDevice(t *testing.T, n *testnode.Node) (env []string) {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	want.NoError(t, err)
	device, folder, full := deviceagent.Home{Dir: home.Dir(filepath.Join(root, "home"))}, filepath.Join(root, "site"), filepath.Join(root, "full")
	_, err = device.ChangeSettings(n.Ctx, func(s *deviceagent.Settings) error { s.Allow(folder); return nil })
	want.NoError(t, err)
	invitation, err := n.PairDevice(n.Ctx, protocol.PairRequest{})
	want.NoError(t, err)
	server, token, err := deviceagent.SplitJoinURL(invitation.JoinURL)
	want.NoError(t, err)
	_, err = device.Enrol(n.Ctx, server, token, "desk")
	want.NoError(t, err)

	space := func(string) (free, total uint64, _ error) {
		if _, err := os.Stat(full); err == nil {
			return 1 << 30, 100 << 30, nil
		}
		return 50 << 30, 100 << 30, nil
	}
	ctx, cancel := context.WithCancel(n.Ctx)
	ended := make(chan error)
	go func() {
		ended <- deviceagent.Run(ctx, deviceagent.Config{Home: device, Logger: slog.New(slog.DiscardHandler), Space: space})
	}()
	t.Cleanup(func() {
		cancel()
		<-ended
	})
	return []string{"DEVICE_FOLDER=" + folder, "DEVICE_FULL=" + full}
}
