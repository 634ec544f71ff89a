package main

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// secretHosts are api.test and other.test over TLS, and plain.test without. They echo the credentials that they get.
type secretHosts struct {
	mu       sync.Mutex
	received map[string]string // by path
}

func (h *secretHosts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	credentials := r.Header.Get("Authorization")
	if user, password, basic := r.BasicAuth(); basic {
		credentials = user + ":" + password
	} else if credentials == "" {
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.received[r.URL.Path] = credentials
	fmt.Fprint(w, credentials)
}

func (h *secretHosts) got(path string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.received[path]
}

// serveBeside starts a server that reaches those hosts by aliases, and trusts their certificate.
func (u *user) serveBeside(hosts http.Handler) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	want.NoError(u.t, err)
	template := &x509.Certificate{DNSNames: []string{"api.test", "other.test"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	want.NoError(u.t, err)
	roots := filepath.Join(u.t.TempDir(), "roots.pem")
	want.NoError(u.t, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o644))
	secure, plain := httptest.NewUnstartedServer(hosts), httptest.NewServer(hosts)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}}
	secure.StartTLS()
	u.t.Cleanup(secure.Close)
	u.t.Cleanup(plain.Close)
	u.env = append(u.env, "SSL_CERT_FILE="+roots,
		fmt.Sprintf("BERTH_HOST_ALIAS=api.test=%s,other.test=%[1]s,plain.test=%s", secure.Listener.Addr(), plain.Listener.Addr()))
}

func (u *user) setSecret(value string, args ...string) outcome {
	command := u.command(append([]string{"secret", "set"}, args...)...)
	command.Stdin = strings.NewReader(value)
	return outcomeOf(command)
}

// toolFlags brings programs into a box, wherever the machine has them.
func toolFlags(t *testing.T, programs ...string) (flags []string) {
	for _, name := range programs {
		if _, err := os.Stat("/usr/bin/" + name); err == nil {
			continue
		} else if _, err := exec.LookPath(name); err != nil {
			testenv.Missing(t, name, "install it with your system's package manager")
		}
		flags = append(flags, "--tool", name)
	}
	return flags
}

// memoryHolds looks through all the writable memory of the processes whose command lines have a mark.
func memoryHolds(mark, text string) bool {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); !bytes.Contains(line, []byte(mark)) {
			continue
		}
		maps, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "maps"))
		memory, _ := os.Open(filepath.Join(filepath.Dir(path), "mem"))
		for region := range strings.Lines(string(maps)) {
			var from, to int64
			var rights string
			if _, _ = fmt.Sscanf(region, "%x-%x %s", &from, &to, &rights); !strings.HasPrefix(rights, "rw") || to-from > 256<<20 {
				continue
			}
			content := make([]byte, to-from)
			if _, _ = memory.ReadAt(content, from); bytes.Contains(content, []byte(text)) {
				_ = memory.Close()
				return true
			}
		}
		_ = memory.Close()
	}
	return false
}

func filesHolding(dir, text string) (found []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				found = append(found, path)
			}
		}
		return nil
	})
	return found
}

const pythonRequest = `import os, sys, time, urllib.request as u
print(u.urlopen(u.Request("https://api.test/python", headers={"Authorization": os.environ["KEY"]})).read().decode(), flush=True)
time.sleep(600)`

func TestABoundSecretReachesItsHostAndNeverTheBox(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u, hosts, value := newUser(t), &secretHosts{received: map[string]string{}}, "sk-"+rand.Text()
	u.serveBeside(hosts)
	want.Equal(t, u.setSecret("\ufeff\n"+value+"\r\n \t\r\n", "KEY", "--host", "api.test", "--host", "http://plain.test").status, 0)
	want.Contains(t, u.setSecret("pasted \n", "SPACED").stderr, "ends with a space")
	id := strings.TrimSpace(u.must(append([]string{"up", "dev", "--secret", "KEY", "--allow", "*.test"}, toolFlags(t, "curl", "git", "node", "python3")...)...))
	placeholder, masked := strings.TrimSpace(u.must("exec", "dev", "printenv", "KEY")), strings.Repeat("*", len(value))
	sh := func(script string) string { return u.must("exec", "dev", "--", "sh", "-c", script) }

	want.Equal(t, sh(`curl -sS -H "Authorization: $KEY" https://api.test/curl | tee answer`), masked)
	sh(`curl -sS --http1.1 -H "Authorization: $KEY" https://api.test/old http://plain.test/plain`)
	sh(`node -e 'fetch("https://api.test/node", {headers: {authorization: process.env.KEY}}).then(r => r.text()).then(console.log)'`)
	sh(`git ls-remote https://git:$KEY@api.test/repo || true`)
	sh(`curl -sS -k -H "Authorization: $KEY" https://other.test/elsewhere`)
	u.must("server", "stop")
	python := u.command("exec", "dev", "--", "python3", "-c", pythonRequest, id)
	output, err := python.StdoutPipe()
	want.NoError(t, err)
	want.NoError(t, python.Start())
	defer func() { _, _ = python.Process.Signal(os.Interrupt), python.Wait() }()
	line, _ := bufio.NewReader(output).ReadString('\n')
	want.Equal(t, line, masked+"\n")

	for _, path := range []string{"/curl", "/old", "/plain", "/node", "/python"} {
		want.Equal(t, path+" "+hosts.got(path), path+" "+value)
	}
	want.Equal(t, []string{hosts.got("/repo/info/refs"), hosts.got("/elsewhere")}, []string{"git:" + value, placeholder})
	want.Equal(t, []bool{memoryHolds(id, placeholder), memoryHolds(id, value)}, []bool{true, false})
	want.Equal(t, strings.Contains(sh("env; cat /run/berth/*")+u.must("events", "--json")+u.must("secret", "ls", "--json"), value), false)
	want.Equal(t, len(filesHolding(u.home, masked)) > 0, true)
	want.Equal(t, filesHolding(u.home, value), []string(nil))

	shell := u.command("exec", "-i", "dev", "--", "sh", "-c", `echo; read _; curl -sS -H "Authorization: $KEY" https://other.test/added`)
	typed, _ := shell.StdinPipe()
	output, _ = shell.StdoutPipe()
	want.NoError(t, shell.Start())
	_, _ = output.Read(make([]byte, 1))
	u.setSecret(value, "KEY", "--host", "api.test", "--host", "other.test")
	want.NoError(t, typed.Close())
	_, _ = io.Copy(io.Discard, output)
	want.NoError(t, shell.Wait())
	want.Equal(t, hosts.got("/added"), value)
}

func TestSecretsChangeAndGoWhileABoxRuns(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u := newUser(t)
	want.Contains(t, u.refused(protocol.CodeSecretNotFound, "up", "--secret", "A,B").Message, "A or B")
	for value, says := range map[string]string{"": "empty", "a\nb": "line break", "a\x00": "NUL", "\xff\xfea\x00": "UTF-16", strings.Repeat("x", 32<<10+1): "32 KiB"} {
		want.Contains(t, u.setSecret(value, "KEY").stderr, says)
	}
	for _, args := range [][]string{{"KEY", "private"}, {"KEY=private"}, {"sk-private"}, {"KEY", "--host", "*.test"}, {"KEY", "--host", "a.test:0"}, {"KEY", "--host", "10.0.0.1"}} {
		refusal := u.setSecret("value", args...)
		want.Equal(t, []bool{refusal.status != 0, strings.Contains(refusal.stderr, "private")}, []bool{true, false})
	}
	keys := func() int {
		found, _ := filepath.Glob(filepath.Join(u.home, "*", "secrets-*"))
		return len(found) / 2 // each has a file and a folder of blobs
	}
	want.Equal(t, keys(), 0)

	u.setSecret("first", "KEY")
	u.must("up", "dev", "--secret", "KEY")
	want.Equal(t, u.must("exec", "dev", "printenv", "KEY"), "first\n")
	u.setSecret(" sécond ", "KEY")
	u.must("retention", "erase", "commands", "output", "manifests")
	want.Equal(t, []any{u.must("exec", "dev", "printenv", "KEY"), keys()}, []any{" sécond \n", 1})

	restored := newUser(t)
	want.Equal(t, restored.restore(u.must("backup", "-")).status, 0)
	want.Equal(t, restored.must("run", "--secret", "KEY", "printenv", "KEY"), " sécond \n")

	u.must("secret", "rm", "KEY")
	want.Equal(t, []int{u.try("exec", "dev", "printenv", "KEY").status, keys()}, []int{1, 0})
}

// registry has one package, whose program says hello.
func registry(w http.ResponseWriter, r *http.Request) {
	const described = `{"name":"greeter","version":"1.0.0","bin":{"greet":"greet"},"dist":{"tarball":"http://plain.test/greeter.tgz"}}`
	switch r.URL.Path {
	case "/greeter":
		fmt.Fprint(w, `{"name":"greeter","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":`+described+`}}`)
	case "/greeter.tgz":
		zipped := gzip.NewWriter(w)
		archive := tar.NewWriter(zipped)
		for name, content := range map[string]string{"package.json": described, "greet": "#!/bin/sh\necho hello\n"} {
			_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o755, Size: int64(len(content))})
			fmt.Fprint(archive, content)
		}
		_, _ = archive.Close(), zipped.Close()
	default:
		http.NotFound(w, r)
	}
}

func TestPackagesAreInstalledBeforeTheFirstCommand(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u := newUser(t)
	u.serveBeside(http.HandlerFunc(registry))
	boot := func(name string, more ...string) []string {
		path := filepath.Join(t.TempDir(), "SANDBOX.md")
		want.NoError(t, os.WriteFile(path, []byte("---\nprovider: local\nconfig: {installPackages: ["+name+"]}\n---\n"), 0o644))
		return append(append([]string{"up", "dev", "-f", path, "-e", "npm_config_registry=http://plain.test/"}, toolFlags(t, "node", "npm")...), more...)
	}
	want.Contains(t, u.refused(protocol.CodeInstallFailed, boot("greeter")...).Remedy, "--allow plain.test")
	want.Contains(t, u.refused(protocol.CodeInstallFailed, boot("absent", "--allow", "plain.test")...).Message, "E404")
	u.must(boot("greeter", "--allow", "plain.test:80")...)
	want.Equal(t, u.must("exec", "dev", "greet"), "hello\n")
}
