package main

import (
	"bufio"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// addServer returns once the new one has joined. It is stopped after the first, which needs it to remove its boxes.
func (u *user) addServer(t *testing.T) {
	invitation := decode[protocol.NodeInvitation](u.t, u.must("node", "invite", "--role", "server", "--json"))
	joining := &user{t: t, ctx: t.Context(), home: t.TempDir()}
	server := joining.command("serve", "--join", invitation.JoinURL)
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	announcement, err := server.StdoutPipe()
	want.NoError(u.t, err)
	want.NoError(u.t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	line, _ := bufio.NewReader(announcement).ReadString('\n')
	want.Contains(u.t, line, "is serving")
}

func TestGrowingIntoAFleetRidesOutACrashAtTheSwitch(t *testing.T) {
	needBoxes(t)
	for _, step := range []string{"fleet.copied", "fleet.switched"} {
		t.Run(step, func(outer *testing.T) {
			outer.Parallel()
			outer.Run("first", func(t *testing.T) {
				u, points := newUser(t), t.TempDir()
				u.env = []string{"BERTH_CRASHPOINTS=" + points}
				want.NoError(t, os.WriteFile(filepath.Join(points, "armed"), []byte(step), 0o600))
				u.must("up", "old", "--env", "WORD=kept")
				u.addServer(outer)
				u.addServer(outer)
				want.NoError(t, backoff.Retry(func() error {
					_, err := os.Stat(filepath.Join(points, "crashed"))
					return err
				}, backoff.WithContext(backoff.NewConstantBackOff(20*time.Millisecond), u.ctx)))
				want.NoError(t, backoff.Retry(func() error {
					if u.try("ls"); decode[protocol.ServerStatus](t, u.must("server", "status", "--json")).Replicas < 3 {
						return os.ErrNotExist
					}
					return nil
				}, backoff.WithContext(backoff.NewConstantBackOff(200*time.Millisecond), u.ctx)))
				want.Equal(t, u.must("exec", "old", "--", "sh", "-c", "echo $WORD"), "kept\n")
				want.Equal(t, decode[protocol.Replay](t, u.must("replay", "--json")).Equal, true)
			})
		})
	}
}
