//go:build amd64 || arm64

package relay_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	_ "github.com/berthworks/berth/internal/workers/guest"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/workers/provider"
)

func command(t *testing.T, key string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", args...)
	cmd.Env, cmd.Stderr = []string{hosted.KeyVariable + "=" + key}, os.Stderr
	return cmd
}

func start(t *testing.T, cmd *exec.Cmd) {
	want.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
}

func connect(t *testing.T, address, key string) (*relay.Link, *client.Box) {
	cmd := command(t, key, relay.Args(address))
	ours, theirs := net.Pipe()
	cmd.Stdin, cmd.Stdout = theirs, theirs
	start(t, cmd)
	link := relay.New(ours)
	t.Cleanup(func() { _ = link.Close() })
	return link, client.New(link.Dial)
}

func TestAHostedGuestIsReachedThroughOnePipe(t *testing.T) {
	ctx, dir, config := t.Context(), t.TempDir(), hosted.Config{Address: "@berth-test-" + rand.Text(), Boot: "first"}
	link, box := connect(t, config.Address, "right")
	start(t, command(t, "right", config.Args()))
	sh := func(id, script string) {
		want.NoError(t, box.Start(ctx, provider.Command{ID: id, Boot: "first", Dir: dir, Args: []string{"sh", "-c", script}}))
	}
	output := func(id string) string {
		result, err := box.Wait(ctx, id)
		want.NoError(t, err)
		return strings.TrimSpace(string(result.Stdout.Head))
	}
	sh("prepare", `mkfifo gate ready; echo "${`+hosted.KeyVariable+`-hidden}"`)
	want.Equal(t, output("prepare"), "hidden")
	want.NoError(t, command(t, "right", config.Args()).Run())

	sh("outlives", "cat gate")
	want.NoError(t, link.Close())
	_, box = connect(t, config.Address, "right")
	sh("opens", "echo through > gate")
	want.Equal(t, output("outlives"), "through")

	sh("tree", `(setsid sh -c 'echo $$ > ready; exec sleep 1000' &); sleep 1000`)
	sh("orphan", "cat ready")
	orphan := output("orphan")
	want.NoError(t, box.Cancel(ctx, "tree", provider.Cancellation{}))
	sh("survivor", "kill -0 "+orphan+" 2>/dev/null || echo gone")
	want.Equal(t, output("survivor"), "gone")

	content, path := make([]byte, 3<<20), filepath.Join(dir, "file")
	_, _ = rand.Read(content)
	want.NoError(t, box.WriteFile(ctx, path, 0o600, bytes.NewReader(content)))
	want.Equal(t, protocol.CodeOf(box.WriteFile(ctx, path+"/below", 0o600, bytes.NewReader(content))), protocol.CodeFileRefused)
	file, err := box.ReadFile(ctx, path)
	want.NoError(t, err)
	read, err := io.ReadAll(file)
	want.NoError(t, err)
	want.Equal(t, bytes.Equal(read, content), true)

	_, stranger := connect(t, config.Address, "wrong")
	if _, err := stranger.Hello(ctx); err == nil {
		t.Error("the guest answered without its key")
	}
}
