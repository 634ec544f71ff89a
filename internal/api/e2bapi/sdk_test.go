package e2bapi_test

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) {
	berth.Init()
	os.Exit(m.Run())
}

// TestTheSDK runs files of fixtures/clients/e2b against one server. A POST to RESTART_URL restarts it.
func TestTheSDK(t *testing.T) {
	if _, err := exec.LookPath("script"); err != nil {
		testenv.Missing(t, "script", "install the package bsdutils or util-linux")
	}
	s := startSuite(t, berth.Config{Egress: berth.EgressConfig{HostAliases: startHosts(t)}})
	restarter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.Restart()
		_, _ = io.WriteString(w, "restarted")
	}))
	defer restarter.Close()
	s.env = append(s.env, "RESTART_URL="+restarter.URL)
	for _, name := range []string{"cli", "control", "files", "process"} {
		t.Run(name, func(t *testing.T) { s.run(t, name, s.Server.URL()) })
	}
}

// TestAFleet asks both doors of a server that does not lead for boxes on a worker.
func TestAFleet(t *testing.T) {
	s := startSuite(t, berth.Config{})
	_, err := s.Remove(s.Ctx, protocol.RemoveRequest{Box: "native", Purge: true})
	want.NoError(t, err)
	follower := s.Join(events.NodeServer, "follower")
	s.Join(events.NodeWorker, "worker")
	for _, name := range []string{"main", "follower"} {
		_, err := s.DrainNode(s.Ctx, protocol.DrainNodeRequest{Node: name})
		want.NoError(t, err)
	}
	s.run(t, "fleet", follower.URL())
}

type suite struct {
	*testnode.Node
	project string
	env     []string
}

// startSuite starts a server with the box native, which shows what the machine can do.
func startSuite(t *testing.T, config berth.Config) *suite {
	s := &suite{project: testenv.NodeProject(t, "fixtures/clients"), Node: testnode.Start(t, config)}
	s.Box(protocol.BootRequest{Name: "native", User: "user"})
	if _, err := s.Usage(s.Ctx, "native"); protocol.CodeOf(err) == protocol.CodeCannotEnforce {
		t.Run("metrics", testenv.MissingCgroups)
		s.env = append(s.env, "NO_CGROUPS=1")
	}
	adminToken, err := os.ReadFile(filepath.Join(s.Config.Home, "admin.token"))
	want.NoError(t, err)
	s.env = append(s.env, "ADMIN_TOKEN="+strings.TrimSpace(string(adminToken)))
	return s
}

// run runs a file as a member who has its name.
func (s *suite) run(t *testing.T, name, url string) {
	node := exec.CommandContext(s.Ctx, "node", "--test-reporter=spec", filepath.Join("e2b", name+".test.js"))
	node.Dir, node.Env = s.project, append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "NO_COLOR=1", "NO_UPDATE_NOTIFIER=1",
		"E2B_API_URL=" + url, "E2B_SANDBOX_URL=" + url, "E2B_DOMAIN=localhost", "E2B_API_KEY=" + s.Token(name, events.RoleMember),
	}, s.env...)
	node.WaitDelay = time.Minute // for a child of a Node that was killed
	output, err := node.CombinedOutput()
	t.Logf("%s", output)
	want.NoError(t, err)
}

// startHosts returns aliases for https://example.com and http://plain.test, which answer with a hash of the header X-Key.
func startHosts(t *testing.T) []string {
	hash := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "%x", sha256.Sum256([]byte(strings.Join(r.Header.Values("X-Key"), ","))))
	})
	secure, plain := httptest.NewTLSServer(hash), httptest.NewServer(hash)
	t.Cleanup(secure.Close)
	t.Cleanup(plain.Close)
	roots := filepath.Join(t.TempDir(), "roots.pem")
	want.NoError(t, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	t.Setenv("SSL_CERT_FILE", roots)
	return []string{"example.com=" + secure.Listener.Addr().String(), "plain.test=" + plain.Listener.Addr().String()}
}
