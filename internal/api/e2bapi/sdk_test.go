package e2bapi_test

import (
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
	n := testnode.Start(t, berth.Config{})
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
