package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/want"
)

// wrapped returns berth's command line as the last arguments of another program.
func (u *user) wrapped(wrapper []string, args ...string) *exec.Cmd {
	command := u.command(args...)
	command.Args = append(wrapper, command.Args...)
	command.Path, command.Err = exec.LookPath(wrapper[0])
	return command
}

// serveUnder runs the user's server under another program, and returns once it takes requests.
func (u *user) serveUnder(wrapper []string, flags ...string) (status protocol.ServerStatus, stop func()) {
	u.t.Helper()
	server := u.wrapped(wrapper, append([]string{"serve", "--json"}, flags...)...)
	server.Stderr = u.t.Output()
	server.Env = append(server.Env, "DOCKER_HOST=unix://"+filepath.Join(u.home, "no-docker.sock"))
	announcement, err := server.StdoutPipe()
	want.NoError(u.t, err)
	want.NoError(u.t, server.Start())
	stop = func() {
		if server.ProcessState == nil {
			u.leave()
			want.NoError(u.t, server.Wait())
		}
	}
	u.t.Cleanup(stop)
	want.NoError(u.t, json.NewDecoder(announcement).Decode(&status))
	return status, stop
}

func (u *user) adminToken() string {
	token, err := os.ReadFile(filepath.Join(u.home, home.AdminToken))
	want.NoError(u.t, err)
	return strings.TrimSpace(string(token))
}

func TestNobodyHearsOfAnEventBeforeItsSyncHasEnded(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("strace"); err != nil {
		testenv.Missing(t, "strace", "install the package strace")
	}
	u, output := newUser(t), filepath.Join(t.TempDir(), "trace")
	status, stop := u.serveUnder([]string{
		"strace", "-f", "--seccomp-bpf", "-y", "-qq", "-s", "65536", "-o", output, "-e", "signal=none",
		"-e", "trace=/write,/rename,mkdirat,fsync,fdatasync",
	})
	overHTTP := u.impatientClient()
	defer overHTTP.Close()
	overNATS, err := nats.Connect(status.NATSURL, nats.Token(u.adminToken()), nats.Timeout(patience))
	want.NoError(t, err)
	defer overNATS.Close()
	follower, err := overNATS.SubscribeSync("berth.events.published.>")
	want.NoError(t, err)
	want.NoError(t, overNATS.FlushWithContext(u.ctx))

	// They are under way together, so that commits are shared, and one is decided while another is being synced.
	const publishers, each = 8, 4
	answers, failures := make([]string, publishers*each), make([]error, publishers*each)
	mark := func(i int) string { return fmt.Sprintf("mark-%03d", i) }
	var publishing sync.WaitGroup
	for publisher := range publishers {
		publishing.Go(func() {
			for i := publisher * each; i < (publisher+1)*each; i++ {
				data := []byte(`"` + mark(i) + `"`)
				if publisher%2 == 0 {
					published, err := overHTTP.Publish(u.ctx, protocol.PublishRequest{Type: "traced", Data: data})
					answers[i], failures[i] = fmt.Sprintf(`{"position":%d}`, published.Position), err
				} else if reply, err := overNATS.RequestWithContext(u.ctx, "berth.publish.traced", data); err == nil {
					answers[i] = string(reply.Data)
				} else {
					failures[i] = err
				}
			}
		})
	}
	const draft = "sealed-mark"
	_, err = overHTTP.WriteDraft(u.ctx, protocol.WriteDraftRequest{ID: draft, Text: new(strings.Repeat("x", vault.InlineLimit+1))})
	publishing.Wait()
	want.NoError(t, err)
	for _, failure := range failures {
		want.NoError(t, failure)
		_, err := follower.NextMsgWithContext(u.ctx)
		want.NoError(t, err)
	}
	stop()

	traced, err := os.ReadFile(output)
	want.NoError(t, err)
	calls := readTrace(string(traced))
	for i, answer := range answers {
		want.NoError(t, calls.checkAnswer(mark(i), answer))
	}
	want.NoError(t, calls.checkAnswer(draft, `"id":"`+draft+`"`))
	dir, err := filepath.EvalSymlinks(u.home)
	want.NoError(t, err)
	want.NoError(t, calls.checkNamedFile(draft, filepath.Join(dir, home.Keys)))
	want.NoError(t, calls.checkNamedFile(draft, filepath.Join(dir, home.Blobs)))
}
