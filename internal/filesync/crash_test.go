//go:build crashpoints && unix

package filesync

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.ReadCloser.Close(), p.WriteCloser.Close()) }

func init() {
	roles["box"] = func([]string) error { return Serve(context.Background(), pipes{os.Stdin, os.Stdout}) }
	roles["device"] = func(args []string) error {
		session, err := Open(Config{Local: args[0], Remote: args[1], State: args[2]})
		if err != nil {
			return err
		}
		go session.Run(context.Background(), pipes{os.Stdin, os.Stdout}) //nolint:errcheck // the process ends first
		return session.Flush(context.Background())
	}
}

func TestAKillAtAnyStepDamagesNothing(t *testing.T) {
	for _, victim := range []string{"device", "box"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			for step := 1; ; step++ {
				p, u := newUpheaval(t)
				marks := place{t, t.TempDir()}
				marks.write(content{"armed": strconv.Itoa(step)})
				program, err := os.Executable()
				want.NoError(t, err)
				cmd := exec.CommandContext(p.ctx, program, p.cfg.Local, p.cfg.Remote, p.cfg.State)
				cmd.Env = append(os.Environ(), roleVariable+"="+victim, "BERTH_CRASHPOINTS="+marks.path, "GORACE=atexit_sleep_ms=0")
				in, _ := cmd.StdinPipe()
				out, _ := cmd.StdoutPipe()
				want.NoError(t, cmd.Start())
				if victim == "device" {
					_ = Serve(p.ctx, pipes{out, in})
				} else {
					_ = p.trySyncThrough(func(_ context.Context, conn io.ReadWriteCloser) error {
						go func() { _, _ = io.Copy(in, conn); _ = in.Close() }()
						_, err := io.Copy(conn, out)
						return err
					}, tap{})
				}
				_ = cmd.Wait()
				p.reopen()
				u.survives(p)
				if _, err := os.Stat(filepath.Join(marks.path, "crashed")); err != nil {
					want.Equal(t, step > 5, true)
					return
				}
			}
		})
	}
}
