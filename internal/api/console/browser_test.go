package console_test

import (
	"cmp"
	"crypto/tls"
	"io"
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

// TestInChromium runs the tests of fixtures/clients/console, one after the other in the same browser.
func TestInChromium(t *testing.T) {
	project := testenv.NodeProject(t, "fixtures/clients")
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Missing(t, "Chromium", "install it, so that `chromium` is on PATH")
	}
	n, secure := testnode.Start(t, berth.Config{}), testnode.Start(t, berth.Config{TLS: selfSigned()})
	n.Ctx, secure.Ctx = t.Context(), t.Context() // each step in the browser has its own limit
	secure.Box(protocol.BootRequest{Name: "secure"})
	token, err := os.ReadFile(filepath.Join(n.Config.Home, string(home.AdminToken)))
	want.NoError(t, err)

	routes := http.NewServeMux()
	routes.HandleFunc("/restart", func(http.ResponseWriter, *http.Request) { n.Restart() })
	routes.HandleFunc("/secure-ticket", func(w http.ResponseWriter, r *http.Request) {
		ticket, err := secure.ConsoleTicket(r.Context())
		if err != nil {
			t.Error(err)
		}
		_, _ = io.WriteString(w, ticket.URL)
	})
	arranger := httptest.NewServer(routes)
	defer arranger.Close()

	node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "--input-type=module", "--eval", importsOfTests(t, project))
	node.Dir, node.Env = project, append(runDevice(t, n),
		"PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "CHROMIUM="+chromium,
		"SCREENSHOTS="+os.Getenv("SCREENSHOTS"), "PATIENCE_MS="+os.Getenv("PATIENCE_MS"),
		"BERTH_URL="+n.Server.URL(), "BERTH_TOKEN="+strings.TrimSpace(string(token)), "ARRANGE_URL="+arranger.URL)
	output, err := node.CombinedOutput()
	t.Logf("%s", output)
	want.NoError(t, err)
}

// importsOfTests returns a module that runs the test files. The fleet's go first, as they count all boxes.
func importsOfTests(t *testing.T, project string) (module string) {
	files, err := filepath.Glob(filepath.Join(project, "console", cmp.Or(os.Getenv("ONLY"), "*")+".test.js"))
	want.NoError(t, err)
	want.Equal(t, len(files) > 0, true)
	for _, file := range files {
		name := filepath.Base(file)
		if line := `import "./console/` + name + `";`; name == "pages.test.js" {
			module = line + module
		} else {
			module += line
		}
	}
	return module
}

// selfSigned borrows the certificate that httptest has for loopback.
func selfSigned() *tls.Config {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return &tls.Config{Certificates: server.TLS.Certificates}
}
