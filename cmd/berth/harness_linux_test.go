package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

const (
	// builtEnv hands the built program to a test that runs itself again in a namespace.
	builtEnv = "BERTH_TEST_PROGRAM"
	// patience turns a hang into a failure. It measures nothing.
	patience = 2 * time.Minute
)

// program is berth as users build it, but with crash points, in a folder that every user can reach.
var program = os.Getenv(builtEnv)

func TestMain(m *testing.M) {
	for _, name := range []string{"BERTH_URL", "BERTH_TOKEN", "BERTH_HOME"} {
		_ = os.Unsetenv(name)
	}
	if program != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "berth-program-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "berth")
	build := exec.Command("go", "build", "-tags", "crashpoints", "-ldflags=-s -w", "-o", program, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil || os.Chmod(dir, 0o755) != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	m.Run()
}

// user is someone with a home of their own, who leaves no box or server behind.
type user struct {
	t     testing.TB
	ctx   context.Context
	home  string
	env   []string
	creds *syscall.Credential
}

func newUser(t testing.TB) *user {
	return userIn(t, t.TempDir())
}

func userIn(t testing.TB, dir string) *user {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	u := &user{t: t, ctx: ctx, home: filepath.Join(dir, "home")}
	t.Cleanup(func() {
		cancel()
		u.ctx, cancel = context.WithTimeout(context.Background(), patience)
		defer cancel()
		u.leave()
		want.NoError(t, hostfs.RemoveAll(dir, u.home))
	})
	return u
}

func (u *user) leave() {
	if _, err := os.Stat(u.home); err != nil {
		return
	}
	u.must("device", "stop")
	var boxes []protocol.Box
	_ = json.Unmarshal([]byte(u.try("ls", "--json").stdout), &boxes)
	for _, box := range boxes {
		u.must("rm", "--force", "--purge", box.ID)
	}
	u.must("server", "stop")
}

var isolation struct {
	sync.Once
	outcome
}

func needBoxes(t *testing.T) {
	t.Helper()
	isolation.Do(func() { isolation.outcome = newUser(t).try("run", "true") })
	if strings.Contains(isolation.stderr, string(protocol.CodeIsolationUnavailable)) {
		testenv.Missing(t, "a machine that can isolate boxes", isolation.stderr)
	}
}

func (u *user) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(u.ctx, program, args...)
	command.Env = append(append(os.Environ(), "BERTH_HOME="+u.home), u.env...)
	command.SysProcAttr, command.Dir = &syscall.SysProcAttr{Credential: u.creds}, "/"
	return command
}

type outcome struct {
	status         int
	stdout, stderr string
}

func outcomeOf(command *exec.Cmd) outcome {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		return outcome{-1, "", err.Error()}
	}
	return outcome{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (u *user) try(args ...string) outcome { return outcomeOf(u.command(args...)) }

func (u *user) must(args ...string) string {
	u.t.Helper()
	got := u.try(args...)
	if got.status != 0 {
		u.t.Fatalf("berth %q: %+v", args, got)
	}
	return got.stdout
}

func (u *user) refused(code protocol.Code, args ...string) protocol.Error {
	u.t.Helper()
	got := u.try(append([]string{"--json"}, args...)...)
	var body protocol.ErrorBody
	if got.status == 0 || json.Unmarshal([]byte(got.stderr), &body) != nil {
		u.t.Fatalf("berth %q: %+v", args, got)
	}
	return want.Code(u.t, body.Error, code)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	want.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func (u *user) serverPID() int {
	return decode[protocol.ServerStatus](u.t, u.must("server", "status", "--json")).PID
}

// impatientClient gives up at the first broken connection.
func (u *user) impatientClient() *client.Client {
	c, err := client.New(client.Options{Home: u.home, Patience: time.Nanosecond})
	want.NoError(u.t, err)
	return c
}

// awaitLedger returns all the boxes once each of them passes. It looks again after every event.
func (u *user) awaitLedger(passes func(protocol.Box) bool) []protocol.Box {
	u.t.Helper()
	u.must("ls")
	c := u.impatientClient()
	defer c.Close()
	status, err := c.Status(u.ctx)
	want.NoError(u.t, err)
	for _, err := range c.Events(u.ctx, protocol.EventsRequest{After: status.Position - 1, Wait: true}) {
		want.NoError(u.t, err)
		boxes, err := c.Boxes(u.ctx, protocol.BoxListRequest{All: true})
		want.NoError(u.t, err)
		if !slices.ContainsFunc(boxes, func(box protocol.Box) bool { return !passes(box) }) {
			return boxes
		}
	}
	panic("following never ends without an error")
}

func ended(box protocol.Box) bool { return box.State.Ended() }

// wantOnlyWhatTheLedgerHolds searches the host for the ids of all the boxes that the ledger has ever had.
func (u *user) wantOnlyWhatTheLedgerHolds(boxes []protocol.Box) {
	u.t.Helper()
	traces, guests := hostTraces(u.t), guestProcesses()
	folders, _ := filepath.Glob(filepath.Join(u.home, "local", "boxes", "*"))
	live := 0
	for _, box := range boxes {
		held := 1
		if ended(box) {
			held = 0
		}
		if live += held; guests[box.ID] != held {
			u.t.Fatalf("box %s is %s, and has %d guests", box.ID, box.State, guests[box.ID])
		}
		if i := slices.IndexFunc(traces, func(trace string) bool { return strings.Contains(trace, box.ID) }); i >= 0 && held == 0 {
			u.t.Fatalf("box %s is %s, and has left %s", box.ID, box.State, traces[i])
		}
	}
	if len(folders) != live {
		u.t.Fatalf("%d boxes live, and there are the folders %q", live, folders)
	}
}

// hostTraces lists the mounts and the cgroups.
func hostTraces(t testing.TB) []string {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	want.NoError(t, err)
	traces := strings.Split(string(mounts), "\n")
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			traces = append(traces, path)
		}
		return nil
	})
	return traces
}

// guestProcesses counts guests by box. A guest is PID 1, so nothing in its box outlives it.
func guestProcesses() map[string]int {
	guests := map[string]int{}
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		line, _ := os.ReadFile(path)
		if args := strings.Split(string(line), "\x00"); len(args) > 1 && args[0] == "berth-guest" {
			guests[args[1]]++
		}
	}
	return guests
}

// inOwnNamespaces runs the calling test again in new namespaces that it may change, and reports whether this is that run.
func inOwnNamespaces(t *testing.T, flags uintptr) bool {
	if os.Getenv(builtEnv) != "" {
		return true
	}
	needBoxes(t)
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	again.Env = append(os.Environ(), builtEnv+"="+program)
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | flags&syscall.CLONE_NEWNET}
	if os.Getuid() != 0 || flags&syscall.CLONE_NEWUSER != 0 {
		const someone = 4321 // who has no subordinate ids
		again.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		again.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: someone, HostID: os.Getuid(), Size: 1}}
		again.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: someone, HostID: os.Getgid(), Size: 1}}
		again.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_NET_ADMIN}
	}
	if got := outcomeOf(again); got.status != 0 || !strings.Contains(got.stdout, "--- PASS") {
		t.Fatalf("%s%s", got.stdout, got.stderr)
	}
	return false
}
