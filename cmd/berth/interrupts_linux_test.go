package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/want"
)

// wantStatusOfSignal starts a command in an empty folder, and signals it once ready has returned.
func wantStatusOfSignal(t *testing.T, command *exec.Cmd, signal syscall.Signal, ready func()) {
	t.Helper()
	var stderr bytes.Buffer
	command.Dir, command.Stderr = t.TempDir(), &stderr
	want.NoError(t, command.Start())
	ready()
	want.NoError(t, command.Process.Signal(signal))
	_ = command.Wait()
	left, err := os.ReadDir(command.Dir)
	want.NoError(t, err)
	if status := command.ProcessState.ExitCode(); status != statusSignalBase+int(signal) || stderr.Len() > 0 || len(left) > 0 {
		t.Errorf("after signal %d, %q has the status %d, has said %q and left %v", signal, command.Args[1:], status, &stderr, left)
	}
}

func TestACommandThatWritesAFileEndsWithTheStatusOfItsSignal(t *testing.T) {
	for _, args := range [][]string{
		{"backup", "file"}, {"cp", "dev:file", "file"}, {"env", "export", "dev", "file"}, {"workflow", "artifact", "run", "file"}, {"audit", "export", "--output", "file"},
	} {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			asked := make(chan struct{}, 1)
			silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				select {
				case asked <- struct{}{}:
				default:
				}
				<-r.Context().Done()
			}))
			t.Cleanup(silent.Close)
			u := newUser(t)
			u.env = []string{"BERTH_URL=" + silent.URL, "BERTH_TOKEN=token"}
			wantStatusOfSignal(t, u.command(args...), signal, func() {
				select {
				case <-asked:
				case <-u.ctx.Done():
					t.Fatalf("%q has asked nothing", args)
				}
			})
		}
	}
}

func TestARestoreEndsWithTheStatusOfItsSignal(t *testing.T) {
	input, feed, err := os.Pipe()
	want.NoError(t, err)
	defer input.Close()
	defer feed.Close()
	_, err = feed.WriteString("b") // too little to be refused
	want.NoError(t, err)
	u := newUser(t)
	command := u.command("restore", "-")
	command.Stdin = input
	wantStatusOfSignal(t, command, syscall.SIGTERM, func() {
		for unread := uint32(1); unread > 0; time.Sleep(time.Millisecond) {
			unread, err = unix.IoctlGetUint32(int(input.Fd()), unix.TIOCINQ)
			want.NoError(t, err)
			want.NoError(t, u.ctx.Err())
		}
	})
	want.NoError(t, os.Remove(u.home)) // which is empty
}
