package main

import (
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// serveWorkspace returns once a child of its own listens.
const serveWorkspace = `
import http.server as h, os
server = h.HTTPServer(("127.0.0.1", 8000), h.SimpleHTTPRequestHandler)
open("index.html", "w").write("from the box")
os.fork() or server.serve_forever()`

// curl takes every host for loopback, so it resolves no name.
func (u *user) curl(address string, args ...string) string {
	u.t.Helper()
	parsed, err := url.Parse(address)
	want.NoError(u.t, err)
	got := outcomeOf(exec.CommandContext(u.ctx, "curl", append([]string{"-qsS", "--noproxy", "*", "--resolve", parsed.Host + ":127.0.0.1", address}, args...)...))
	want.Equal(u.t, got.stderr, "")
	return got.stdout
}

func TestCurlReachesAnOrdinaryUsersPort(t *testing.T) {
	needBoxes(t)
	u := ordinaryUser(t)
	u.must("up", "dev")
	if _, err := exec.LookPath("curl"); err != nil || u.try("exec", "dev", "--", "sh", "-c", "command -v python3").status != 0 {
		testenv.Missing(t, "curl and the system's python3", "install the packages curl and python3")
	}
	u.must("exec", "dev", "--", "python3", "-c", serveWorkspace)

	exposure := decode[protocol.Exposure](t, u.must("expose", "dev", "8000", "--json"))
	header := protocol.HeaderPortToken + ": " + exposure.Headers[protocol.HeaderPortToken]
	want.Equal(t, u.curl(exposure.URL, "-H", header), "from the box")
	want.Contains(t, u.curl(exposure.URL), `"code":"unauthenticated"`)
	printed := strings.TrimSpace(u.must("expose", "dev", "8000"))
	want.Equal(t, u.curl(printed, "-L", "-c", filepath.Join(t.TempDir(), "jar"), "-w", " %{url_effective}"), "from the box "+exposure.URL+"/")

	u.must("pause", "dev")
	want.NoError(t, syscall.Kill(u.serverPID(), syscall.SIGKILL))
	want.Contains(t, u.must("ports", "dev"), "8000\tprivate\t2\t")
	want.Equal(t, u.curl(exposure.URL+"/index.html", "-H", header), "from the box")

	want.Equal(t, u.must("expose", "dev", "8000", "--public"), exposure.URL+"/\n")
	want.Equal(t, u.curl(exposure.URL), "from the box")
	want.Equal(t, u.must("unexpose", "dev", "8000", "--json"), "[]\n")
	want.Contains(t, u.curl(exposure.URL, "-H", header), `"code":"port_not_exposed"`)
	u.refused(protocol.CodeUsage, "expose", "dev", "http")
	newUser(t).refused(protocol.CodeListenFailed, "serve", "--port-domain", "*.example")
}
