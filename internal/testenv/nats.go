package testenv

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// natsProgram is the stock server, at the version in go.mod.
var natsProgram = sync.OnceValues(func() (string, error) {
	return buildBesideTest("nats-server", "github.com/nats-io/nats-server/v2")
})

// NATSOptions say how stock servers differ from those that berth wants.
type NATSOptions struct {
	// Config is added to each server's configuration.
	Config string
	// Unsynced is how many of the servers, counted from the last, keep NATS's default of syncing now and then.
	Unsynced    int
	NoJetStream bool
}

// NATSServer is a process of the stock nats-server program, on loopback.
type NATSServer struct {
	Name string
	// Address is the host:port for clients, and Dir is JetStream's store.
	Address, MonitorURL, Dir string

	t       testing.TB
	config  string
	process *exec.Cmd
}

// NATSCluster is one stock server, or several with routes between them.
type NATSCluster []*NATSServer

// StartNATS starts that many servers, which end with the test. They take clients when it returns, and may still be
// electing a leader.
func StartNATS(t testing.TB, count int, options NATSOptions) (cluster NATSCluster) {
	t.Helper()
	routes := make([]string, count)
	for i := range routes {
		routes[i] = FreeAddress(t)
	}
	for i := range count {
		monitor := FreeAddress(t)
		s := &NATSServer{Name: fmt.Sprintf("nats%d", i), Address: FreeAddress(t), MonitorURL: "http://" + monitor, Dir: t.TempDir(), t: t}
		text := fmt.Sprintf("server_name: %s\nlisten: %q\nhttp: %q\n%s\n", s.Name, s.Address, monitor, options.Config)
		if count > 1 {
			text += fmt.Sprintf("cluster { name: stock, listen: %q, routes: [\"nats://%s\"] }\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		interval := "always"
		if i >= count-options.Unsynced {
			interval = "2m"
		}
		if !options.NoJetStream {
			text += fmt.Sprintf("jetstream { store_dir: %q, sync_interval: %q }\n", s.Dir, interval)
		}
		s.config = filepath.Join(t.TempDir(), "nats.conf")
		if err := os.WriteFile(s.config, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Kill)
		s.Start()
		cluster = append(cluster, s)
	}
	return cluster
}

// URL lists all servers, as --nats takes them.
func (c NATSCluster) URL() string {
	var urls []string
	for _, s := range c {
		urls = append(urls, "nats://"+s.Address)
	}
	return strings.Join(urls, ",")
}

// MonitorURLs lists the servers' monitoring endpoints.
func (c NATSCluster) MonitorURLs() (urls []string) {
	for _, s := range c {
		urls = append(urls, s.MonitorURL)
	}
	return urls
}

// Start starts a server that was killed, with the same store and ports.
func (s *NATSServer) Start() {
	s.t.Helper()
	program, err := natsProgram()
	if err != nil {
		s.t.Fatalf("building nats-server: %v", err)
	}
	logFile := s.config + ".log"
	s.process = exec.CommandContext(s.t.Context(), program, "--config", s.config, "--log", logFile)
	s.process.Stderr = os.Stderr
	if err := s.process.Start(); err != nil {
		s.t.Fatal(err)
	}
	for end := time.Now().Add(time.Minute); !s.takesClients(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			log, _ := os.ReadFile(logFile)
			s.t.Fatalf("%s did not start:\n%s", s.Name, log)
		}
	}
}

func (s *NATSServer) takesClients() bool {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.MonitorURL+"/healthz?js-server-only=true", nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// Kill ends the server without warning.
func (s *NATSServer) Kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}
