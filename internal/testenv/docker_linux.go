package testenv

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// daemonScript runs as PID 1 of the daemon's namespaces, so that all ends with it. The daemon's files are in memory.
const daemonScript = `set -e
mount --make-rprivate /; mount -t proc proc /proc
for folder in /run /opt /etc/docker "$0/data"; do [ ! -d "$folder" ] || mount -t tmpfs tmpfs "$folder"; done
busybox ip link set lo up
dockerd --host "unix://$0/docker.sock" --config-file "$0/daemon.json" --data-root "$0/data" --cgroup-parent "$1" --exec-opt native.cgroupdriver=cgroupfs \
	--iptables=false --ip-forward=false --ip-masq=false --bridge=none --log-level warn &
wait`

// Docker is a daemon of the test's own, which can reach no network.
type Docker struct {
	// Host is its DOCKER_HOST.
	Host string

	client  *http.Client
	process *os.Process
}

// StartDocker starts a daemon that ends with the test, and has the runtime runsc if that is installed. Its image
// berth-default has busybox, bash, curl, getent and python3.
func StartDocker(t testing.TB) *Docker {
	t.Helper()
	for _, name := range append([]string{"dockerd", "busybox"}, imagePrograms...) {
		if _, err := lookPath(name); err != nil {
			Missing(t, name, "install the packages docker.io, busybox-static, curl and python3")
		}
	}
	if os.Getuid() != 0 {
		Missing(t, "a Docker daemon of its own", "run it as root")
	}
	dir, err := os.MkdirTemp("", "dockerd") // short enough for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	config := "{}"
	if runsc, err := lookPath("runsc"); err == nil {
		config = fmt.Sprintf(`{"runtimes": {"runsc": {"path": %q, "runtimeArgs": ["--network=none"]}}}`, runsc)
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, errors.Join(err, os.Mkdir(filepath.Join(dir, "data"), 0o700), os.WriteFile(filepath.Join(dir, "daemon.json"), []byte(config), 0o600)))
	defer log.Close()

	cgroup := "/berth-test-" + rand.Text()
	daemon := exec.CommandContext(context.Background(), "sh", "-c", daemonScript, dir, cgroup)
	daemon.Env, daemon.Stderr = []string{"PATH=" + systemPath}, log
	daemon.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	started, ended := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // whose end is what Pdeathsig waits for
		defer close(ended)
		started <- daemon.Start()
		_ = daemon.Wait()
	}()
	must(t, <-started)
	d := &Docker{Host: "unix://" + dir + "/docker.sock", process: daemon.Process, client: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", dir+"/docker.sock")
		},
	}}}
	t.Cleanup(func() {
		_ = daemon.Process.Kill()
		eachCgroup(cgroup, func(path string) { _ = os.WriteFile(path+"/freezer.state", []byte("THAWED"), 0) })
		<-ended
		eachCgroup(cgroup, func(path string) { _ = os.Remove(path) })
	})

	if build, _ := debug.ReadBuildInfo(); build == nil || !slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		LinuxGuest(t)
	}
	image := defaultImage(t)
	for end := time.Now().Add(2 * time.Minute); d.Do("GET /_ping", nil, nil) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			said, _ := os.ReadFile(log.Name())
			t.Fatalf("the Docker daemon did not start:\n%s", said)
		}
	}
	must(t, d.Do("POST /images/create?fromSrc=-&repo=berth-default", image, nil))
	return d
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachCgroup visits children first.
func eachCgroup(name string, visit func(path string)) {
	tops, _ := filepath.Glob("/sys/fs/cgroup/*" + name)
	var all []string
	for _, top := range append(tops, "/sys/fs/cgroup"+name) {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				all = append(all, path)
			}
			return nil
		})
	}
	for _, path := range slices.Backward(all) {
		visit(path)
	}
}

// Do makes a call such as "GET /info". It copies the answer to an io.Writer, and decodes it into anything else but nil.
func (d *Docker) Do(call string, body io.Reader, answer any) error {
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(context.Background(), method, "http://docker"+path, body)
	if err != nil {
		return err
	}
	response, err := d.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch to, copies := answer.(io.Writer); {
	case response.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("%s: %s", call, text)
	case err != nil || answer == nil:
		return err
	case copies:
		_, err = to.Write(text)
		return err
	}
	return json.Unmarshal(text, answer)
}

// Listen opens an address on the daemon's own loopback, as for a registry.
func (d *Docker) Listen(t testing.TB, address string) (listener net.Listener) {
	t.Helper()
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", d.process.Pid))
	must(t, err)
	defer namespace.Close()
	opened := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread is thrown away
		err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", address)
		}
		opened <- err
	}()
	must(t, <-opened)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}
