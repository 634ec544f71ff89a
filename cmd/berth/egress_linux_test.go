package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// tlsHost passes on loopback for a web server, a git repository and a berth server.
type tlsHost struct {
	address, certificate string
	connections          atomic.Int64
}

func startTLSHost(t *testing.T, names ...string) *tlsHost {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	want.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: names, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = names[0]
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	want.NoError(t, err)
	host := &tlsHost{certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/info/refs"):
			fmt.Fprintf(w, "%040d\trefs/heads/reached\n", 1)
		case strings.HasSuffix(r.URL.Path, "/HEAD"):
			http.NotFound(w, r)
		default:
			fmt.Fprintln(w, `{"url":"reached"}`)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			host.connections.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	host.address = server.Listener.Addr().String()
	return host
}

func TestUnconfiguredProgramsReachOnlyWhatIsAllowed(t *testing.T) {
	needBoxes(t)
	for name, someone := range map[string]func(*testing.T) *user{"this user": func(t *testing.T) *user { return newUser(t) }, "an ordinary user": ordinaryUser} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, allowed, denied := someone(t), startTLSHost(t, "api.test"), startTLSHost(t, "other.test")
			u.env = append(u.env, "BERTH_HOST_ALIAS=api.test="+allowed.address+",other.test="+denied.address)
			u.must("up", "dev", "--allow", "api.test", "--mount", program+":/mnt/go-program:ro", "-e", "CERTIFICATE="+allowed.certificate,
				"-e", "SSL_CERT_FILE=/ca", "-e", "CURL_CA_BUNDLE=/ca", "-e", "NODE_EXTRA_CA_CERTS=/ca", "-e", "GIT_SSL_CAINFO=/ca")
			sh := func(script string) outcome { return u.try("exec", "dev", "--", "sh", "-c", script) }
			sh(`echo "$CERTIFICATE" > /ca`)
			for _, client := range []struct{ needs, script string }{
				{"curl", `curl -sS %s`},
				{"node", `node -e 'fetch("%s").then(r => r.text()).then(console.log)'`},
				{"python3", `python3 -c 'import urllib.request as r; print(r.urlopen("%s").read())'`},
				{"git", `git ls-remote %s/repo.git`},
				{"/mnt/go-program", `BERTH_URL=%s BERTH_TOKEN=none /mnt/go-program server status --json`},
			} {
				if sh("command -v "+client.needs).status != 0 {
					testenv.Missing(t, client.needs+" in a system folder", "install the packages curl, git, nodejs and python3")
				}
				if got := sh(fmt.Sprintf(client.script, "https://api.test")); got.status != 0 || !strings.Contains(got.stdout, "reached") {
					t.Errorf("%s: %+v", client.needs, got)
				}
			}

			before := allowed.connections.Load()
			for _, script := range []string{
				"curl -k https://other.test",
				"curl -k https://" + denied.address,
				"curl -k --connect-to other.test:443:api.test:443 https://other.test",
				"curl -H 'Host: other.test' http://api.test",
			} {
				if got := sh(script); got.status == 0 {
					t.Errorf("%s: %+v", script, got)
				}
			}
			want.Equal(t, []int64{allowed.connections.Load(), denied.connections.Load()}, []int64{before, 0})
			var told []string
			for _, e := range decode[[]protocol.EgressEntry](t, u.must("egress", "log", "dev", "--json")) {
				told = append(told, fmt.Sprintf("%s:%d %t %s%s%s", e.Host, e.Port, e.Allowed, e.Rule, e.Reason, e.Remedy))
			}
			slices.Sort(told)
			want.Equal(t, told, []string{
				"api.test:443 true api.test", "other.test:0 false berth egress allow dev other.test", "other.test:443 false mismatch", "other.test:80 false mismatch",
			})

			// An address that a program has cached leads to its name under the next server too.
			address := strings.Fields(sh("getent hosts api.test").stdout)[0]
			want.NoError(t, syscall.Kill(u.serverPID(), syscall.SIGKILL))
			want.Contains(t, u.must("exec", "dev", "--", "curl", "-sS", "--resolve", "api.test:443:"+address, "https://api.test"), "reached")
		})
	}
}

func TestAFailedCommandIsToldWhatWasDenied(t *testing.T) {
	needBoxes(t)
	u := newUser(t)
	u.must("up", "dev")
	u.try("exec", "dev", "--", "getent", "ahostsv4", "a.test")
	c := u.impatientClient()
	defer c.Close()
	hint := func(a app, since time.Time) string {
		var said strings.Builder
		a.err = screen{Writer: &said}
		a.hintDenials(u.ctx, c, "dev", since)
		return said.String()
	}
	want.Equal(t, hint(app{}, time.Time{}), "berth: the box was denied a.test; to allow it: berth egress allow dev a.test\n")
	want.Equal(t, hint(app{json: true}, time.Time{})+hint(app{}, time.Now().Add(time.Hour)), "")
}
