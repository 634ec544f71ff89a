package docker_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/docker"
	"github.com/berthworks/berth/workers/provider"
)

func sh(t *testing.T, n *testnode.Node, box, script string) string {
	t.Helper()
	exec, err := n.Run(n.Ctx, protocol.ExecRequest{Box: box, Args: []string{"sh", "-c", script}})
	want.NoError(t, err)
	return string(exec.Stdout.Data) + string(exec.Stderr.Data)
}

func TestOnARealDaemon(t *testing.T) {
	daemon := testenv.StartDocker(t)
	t.Setenv("DOCKER_HOST", daemon.Host)
	t.Run("server", func(t *testing.T) {
		t.Parallel()
		throughAServer(t, daemon)
	})
	docker.TryProvider(t, daemon)
}

func listed(t *testing.T, n *testnode.Node) protocol.Provider {
	all, err := n.Providers(n.Ctx)
	want.NoError(t, err)
	return all[slices.IndexFunc(all, func(p protocol.Provider) bool { return p.ID == docker.ID })]
}

func TestAProviderWithoutItsDaemonIsListedAsUnavailable(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/absent")
	p := listed(t, testnode.Start(t, berth.Config{}))
	want.Equal(t, p.State, protocol.ProviderUnavailable)
	want.Contains(t, p.Problem, "the Docker daemon cannot be reached")
}

func throughAServer(t *testing.T, daemon *testenv.Docker) {
	large := bytes.Repeat([]byte("0123456789"), 400_000)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body) // a part gives another sum
			_, _ = w.Write(body)
		}
		_, _ = io.WriteString(w, strings.ToUpper(r.Header.Get("Key")))
	}))
	defer site.Close()
	address := site.Listener.Addr().String()
	n := testnode.Start(t, berth.Config{Egress: berth.EgressConfig{HostAliases: []string{"site.test=" + address, "keyed.test=" + address}}})
	_, err := n.SetSecret(n.Ctx, protocol.SecretRequest{Name: "KEY", Value: "sesame-sesame", Hosts: []string{"http://keyed.test"}})
	want.NoError(t, err)
	n.Box(protocol.BootRequest{Name: "dev", Provider: "docker", Allow: []string{"site.test", "keyed.test"}, Secrets: []string{"KEY"}})
	want.Equal(t, listed(t, n).State, protocol.NodeReady)

	t.Run("egress", func(t *testing.T) {
		want.Equal(t, sh(t, n, "dev", `echo "$KEY" | grep -c sesame; curl -sS -H "Key: $KEY" http://keyed.test/; curl -s http://other.test/; echo " $?"`), "0\nSESAME-SESAME 6\n")
		want.Equal(t, sh(t, n, "dev", `yes 0123456789 | tr -d '\n' | head -c 4000000 | curl -sS --data-binary @- http://site.test/ | sha256sum`), fmt.Sprintf("%x  -\n", sha256.Sum256(large)))
		n.Restart()
		want.Equal(t, sh(t, n, "dev", `curl -sS -H "Key: again" http://site.test/`), "AGAIN")
		decisions, err := n.EgressLog(n.Ctx, protocol.EgressLogRequest{Box: "dev"})
		want.NoError(t, err)
		want.Contains(t, fmt.Sprint(decisions), "other.test")
	})
	t.Run("terminal", func(t *testing.T) {
		terminal, err := n.OpenTerminal(n.Ctx, protocol.TerminalRequest{Box: "dev", Args: []string{"sh", "-c", "read word; echo $word $(stty size) > typed"}})
		want.NoError(t, err)
		_, err = n.View(n.Ctx, terminal, client.Viewer{Input: strings.NewReader("hello\r"), Output: io.Discard})
		want.NoError(t, err)
		want.Equal(t, sh(t, n, "dev", "cat typed"), "hello 24 80\n")
	})
	t.Run("sync", func(t *testing.T) {
		folder := startDevice(t, n)
		want.NoError(t, os.WriteFile(filepath.Join(folder, "in"), []byte("device"), 0o600))
		sh(t, n, "dev", "printf box > out")
		_, err := n.StartSync(n.Ctx, protocol.StartSyncRequest{Device: "laptop", Box: "dev", LocalDir: folder})
		want.NoError(t, err)
		_, err = n.FlushSync(n.Ctx, protocol.PairingRequest{Box: "dev"})
		want.NoError(t, err)
		out, _ := os.ReadFile(filepath.Join(folder, "out"))
		want.Equal(t, sh(t, n, "dev", "cat in")+string(out), "devicebox")
	})
	t.Run("environments", func(t *testing.T) {
		image, err := n.Upload(n.Ctx, "", bytes.NewReader(testimage.Busybox(t).Saved()))
		want.NoError(t, err)
		n.Box(protocol.BootRequest{Name: "built", Provider: "docker", ImageUpload: image.ID})
		rebuild := func(name, text string) error {
			_, err := n.ProposeBlock(n.Ctx, protocol.ProposeRequest{Box: "built", Name: name, Text: text})
			want.NoError(t, err)
			_, err = n.ApproveBlock(n.Ctx, protocol.ApproveRequest{Box: "built", Name: name, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))})
			want.NoError(t, err)
			_, err = n.Rebuild(n.Ctx, "built")
			return err
		}
		sh(t, n, "built", "printf work > kept")
		want.NoError(t, rebuild("tool", "RUN printf tool > /tool\n"))
		want.Equal(t, protocol.CodeOf(rebuild("worse", "RUN exit 1\n")), protocol.CodeBuildFailed)
		want.Equal(t, sh(t, n, "built", "cat /tool kept"), "toolwork")
		_, err = n.Rollback(n.Ctx, "built")
		want.NoError(t, err)
		want.Equal(t, sh(t, n, "built", "cat /tool kept 2>/dev/null"), "work")
	})
	t.Run("images", func(t *testing.T) {
		registry := testimage.StartRegistry(t)
		front := &http.Server{Handler: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host}), ReadHeaderTimeout: time.Minute}
		go front.Serve(daemon.Listen(t, registry.Host)) //nolint:errcheck // it ends with the test
		defer front.Close()
		image := testimage.Busybox(t).With(testimage.File("etc/version", "pulled"))
		image.Layers[0] = slices.DeleteFunc(image.Layers[0], func(e testimage.Entry) bool { return e.Name == "tmp" })
		box := n.Box(protocol.BootRequest{Provider: "docker", Image: registry.Push("app:1", image)})
		want.Contains(t, box.PinnedImage, registry.Host+"/app@sha256:")
		want.Equal(t, sh(t, n, box.ID, "stat -c %a /tmp; cat /etc/version"), "1777\npulled")
		_, err := n.Boot(n.Ctx, protocol.BootRequest{Provider: "docker", Image: registry.Host + "/app:2"})
		want.Equal(t, protocol.CodeOf(err), protocol.CodeImageNotFound)

		upload, err := n.Upload(n.Ctx, "", bytes.NewReader(image.With(testimage.File("etc/version", "loaded")).Saved()))
		want.NoError(t, err)
		box = n.Box(protocol.BootRequest{Provider: "docker", ImageUpload: upload.ID, Mounts: []protocol.Mount{{At: "/tmp/below", Host: t.TempDir()}}})
		want.Equal(t, sh(t, n, box.ID, "stat -c %a /tmp; cat /etc/version"), "1777\nloaded")
	})
	t.Run("a full first provider falls back, and gc collects an orphan", func(t *testing.T) {
		testnode.RemoveBoxes(t, n.Client)
		n.Config.Capacity.Boxes = 1
		n.Restart()
		either := protocol.BootRequest{Provider: "docker", Fallbacks: []string{"local"}}
		box := n.Box(either)
		want.Equal(t, []string{box.Provider, n.Box(either).Provider}, []string{"docker", "local"})

		var container []struct{ Labels map[string]string }
		want.NoError(t, daemon.Do(`GET /containers/json?filters={"label":["berth.box=`+box.ID+`"]}`, nil, &container))
		marks := container[0].Labels
		orphan := provider.Ref{Box: "orphan", Installation: marks["berth.installation"], Incarnation: marks["berth.incarnation"]}
		behind := docker.New(docker.Config{Dir: home.Dir(n.Config.Home).Path(home.Docker), Host: daemon.Host})
		defer behind.Close()
		_, err := behind.Boot(n.Ctx, provider.Spec{Ref: orphan})
		want.NoError(t, err)
		report, err := n.Collect(n.Ctx, protocol.CollectRequest{Force: true})
		want.NoError(t, err)
		want.Equal(t, len(report.Orphans), 1)
		want.Equal(t, []string{report.Orphans[0].Box, report.Orphans[0].Provider}, []string{"orphan", "docker"})
		// The answer waits only so long for a removal.
		for ask := time.Tick(20 * time.Millisecond); !errors.Is(err, provider.ErrNoBox); <-ask {
			want.NoError(t, err)
			_, err = behind.Probe(n.Ctx, orphan)
			if errors.Is(err, provider.ErrAsleep) {
				err = nil
			}
		}
		want.Equal(t, sh(t, n, box.ID, "echo spared"), "spared\n")
	})
}

// startDevice returns the folder that it may sync.
func startDevice(t *testing.T, n *testnode.Node) string {
	folder, device := t.TempDir(), deviceagent.Home{Dir: home.Dir(t.TempDir())}
	_, err := device.ChangeSettings(n.Ctx, func(s *deviceagent.Settings) error { s.Allow(folder); return nil })
	want.NoError(t, err)
	invitation, err := n.PairDevice(n.Ctx, protocol.PairRequest{})
	want.NoError(t, err)
	server, token, err := deviceagent.SplitJoinURL(invitation.JoinURL)
	want.NoError(t, err)
	_, err = device.Enrol(n.Ctx, server, token, "laptop")
	want.NoError(t, err)
	ctx, cancel := context.WithCancel(n.Ctx)
	ended := make(chan error)
	go func() {
		roomy := func(string) (uint64, uint64, error) { return 1 << 40, 1 << 41, nil }
		ended <- deviceagent.Run(ctx, deviceagent.Config{Home: device, Logger: slog.New(slog.DiscardHandler), Space: roomy})
	}()
	t.Cleanup(func() { cancel(); <-ended })
	for ask := time.Tick(5 * time.Millisecond); ; <-ask {
		devices, err := n.Devices(n.Ctx)
		if want.NoError(t, err); devices[0].Online {
			return folder
		}
	}
}
