package console_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) {
	berth.Init()
	os.Exit(m.Run())
}

// TestInChromium runs each file of fixtures/clients/console, one after the other on the same server.
func TestInChromium(t *testing.T) {
	project := testenv.NodeProject(t, "fixtures/clients")
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Missing(t, "Chromium", "install it, so that `chromium` is on PATH")
	}
	n := testnode.Start(t, berth.Config{})
	n.Box(protocol.BootRequest{}) // or skip
	token, err := os.ReadFile(filepath.Join(n.Config.Home, string(home.AdminToken)))
	want.NoError(t, err)
	restarter := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { n.Restart() }))
	defer restarter.Close()
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "CHROMIUM=" + chromium,
		"SCREENSHOTS=" + os.Getenv("SCREENSHOTS"), "PATIENCE_MS=" + os.Getenv("PATIENCE_MS"),
		"BERTH_URL=" + n.Server.URL(), "BERTH_TOKEN=" + strings.TrimSpace(string(token)), "RESTART_URL=" + restarter.URL,
	}

	files, err := filepath.Glob(filepath.Join(project, "console", "*.test.js"))
	want.NoError(t, err)
	want.Equal(t, len(files) > 0, true)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".test.js"), func(t *testing.T) {
			testnode.RemoveBoxes(t, n.Client)
			node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", file)
			node.Dir, node.Env = project, env
			if filepath.Base(file) == "pairings.test.js" {
				node.Env = append(runDevice(t, n), env...)
			}
			output, err := node.CombinedOutput()
			t.Logf("%s", output)
			want.NoError(t, err)
		})
	}
}
