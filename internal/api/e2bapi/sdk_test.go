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

// TestTheSDK runs each file of fixtures/clients/e2b against one server, as a member. A POST to RESTART_URL restarts it.
func TestTheSDK(t *testing.T) {
	project := testenv.NodeProject(t, "fixtures/clients")
	if _, err := exec.LookPath("script"); err != nil {
		testenv.Missing(t, "script", "install the package bsdutils or util-linux")
	}
	n := testnode.Start(t, berth.Config{Egress: berth.EgressConfig{HostAliases: startHosts(t)}})
	n.Box(protocol.BootRequest{Name: "native"})
	restarter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n.Restart()
		_, _ = io.WriteString(w, "restarted")
	}))
	defer restarter.Close()
	adminToken, err := os.ReadFile(filepath.Join(n.Config.Home, "admin.token"))
	want.NoError(t, err)
	url := n.Server.URL()

	files, err := filepath.Glob(filepath.Join(project, "e2b", "*.test.js"))
	want.NoError(t, err)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".test.js")
		t.Run(name, func(t *testing.T) {
			node := exec.CommandContext(n.Ctx, "node", "--test-reporter=spec", file)
			node.Dir, node.Env = project, []string{
				"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "NO_COLOR=1", "NO_UPDATE_NOTIFIER=1",
				"E2B_API_URL=" + url, "E2B_SANDBOX_URL=" + url, "E2B_DOMAIN=localhost", "E2B_API_KEY=" + n.Token(name, events.RoleMember),
				"ADMIN_TOKEN=" + strings.TrimSpace(string(adminToken)), "RESTART_URL=" + restarter.URL,
			}
			output, err := node.CombinedOutput()
			t.Logf("%s", output)
			want.NoError(t, err)
		})
	}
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
