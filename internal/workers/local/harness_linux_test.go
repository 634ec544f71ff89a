//go:build amd64 || arm64

package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/workers/provider"
)

// patience turns a hang into a failure. It measures nothing.
const patience = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

var (
	isolationOnce    sync.Once
	isolationRefusal *protocol.Error
)

// needBoxes skips only where the machine itself forbids boxes. Any other failure to boot is the test's to report.
func needBoxes(t testing.TB) {
	t.Helper()
	isolationOnce.Do(func() {
		p := openAt(t, t.TempDir())
		if _, err := p.try(patient(t), provider.Spec{}, func(box) {}); err != nil && protocol.CodeOf(explain(err)) == protocol.CodeIsolationUnavailable {
			isolationRefusal = explain(err).(*protocol.Error) //nolint:errorlint // explain does not wrap
		}
	})
	if isolationRefusal != nil {
		testenv.Missing(t, "a machine that can isolate boxes ("+isolationRefusal.Message+")", isolationRefusal.Remedy)
	}
}

func openAt(t testing.TB, dir string, hide ...string) *local {
	t.Helper()
	p, err := New(Config{Dir: dir, Hide: hide})
	must(t, err)
	return p.(*local)
}

func open(t testing.TB) *local {
	t.Helper()
	needBoxes(t)
	return openAt(t, t.TempDir())
}

func newRef() provider.Ref {
	return provider.Ref{Box: strings.ToLower(rand.Text()[:12]), Installation: "test", Incarnation: "first"}
}

// testBox is a booted box that is removed when its test ends.
type testBox struct {
	provider.Box
	provider.Instance
	t      testing.TB
	p      *local
	ref    provider.Ref
	folder box
	execs  int
}

func boot(t testing.TB, p *local, spec provider.Spec) *testBox {
	t.Helper()
	if spec.Box == "" {
		spec.Ref = newRef()
	}
	b := &testBox{t: t, p: p, ref: spec.Ref}
	b.folder, _ = p.box(spec.Ref)
	t.Cleanup(func() { must(t, p.Remove(patient(t), spec.Ref)) })
	var err error
	b.Instance, err = p.Boot(patient(t), spec)
	must(t, err)
	b.Box, err = p.Connect(patient(t), spec.Ref)
	must(t, err)
	return b
}

func (b *testBox) start(cmd provider.Command) (id string) {
	b.t.Helper()
	b.execs++
	cmd.ID, cmd.Boot = strconv.Itoa(b.execs), b.Boot
	must(b.t, b.Start(patient(b.t), cmd))
	return cmd.ID
}

func (b *testBox) wait(id string) provider.Result {
	b.t.Helper()
	result, err := b.Wait(patient(b.t), id)
	must(b.t, err)
	return result
}

func script(text string, args ...string) provider.Command {
	return provider.Command{Args: append([]string{"sh", "-c", text, "sh"}, args...)}
}

// output runs a command that must succeed.
func (b *testBox) output(cmd provider.Command) string {
	b.t.Helper()
	r := b.wait(b.start(cmd))
	if r.ExitCode != 0 || r.Signal != 0 || r.NotStarted != nil {
		b.t.Fatalf("%q: exit code %d, signal %d, %v\n%s%s", cmd.Args, r.ExitCode, r.Signal, r.NotStarted, r.Stdout.Head, r.Stderr.Head)
	}
	return string(r.Stdout.Head)
}

func (b *testBox) sh(text string, args ...string) string {
	b.t.Helper()
	return b.output(script(text, args...))
}

func (b *testBox) wantOutput(text, want string, args ...string) {
	b.t.Helper()
	if got := b.sh(text, args...); got != want {
		b.t.Errorf("%s %q: printed %q, want %q", text, args, got, want)
	}
}

// onHost returns the host's path of a file in the workspace.
func (b *testBox) onHost(name string) string {
	return filepath.Join(b.folder.path(filesFolder), confine.WorkspaceFolder, name)
}

// halt kills a box's guest without the provider's knowledge.
func halt(t testing.TB, b box) {
	t.Helper()
	r, err := b.lastRun()
	must(t, err)
	guest, err := r.Process.open()
	must(t, err)
	defer guest.Close()
	guest.kill()
	must(t, guest.wait(patient(t)))
}

// guestsOf finds a box's living guests by their command line. The kernel ends PID 1 only after all else in its box.
func guestsOf(id string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		line, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		if pid, err := strconv.Atoi(entry.Name()); err == nil && bytes.HasPrefix(line, []byte(confine.GuestName+"\x00"+id)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// leftovers searches the host for a box's id, and does not rely on the box's own record.
func leftovers(t testing.TB, dir string, ref provider.Ref) (found []string) {
	t.Helper()
	for _, pid := range guestsOf(ref.Box) {
		found = append(found, "process "+strconv.Itoa(pid))
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, dir) {
			found = append(found, "mount "+line)
		}
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.Contains(entry.Name(), ref.Box) {
			found = append(found, "cgroup "+path)
		}
		return nil
	})
	folders, err := filepath.Glob(filepath.Join(dir, "*", ref.Box+"*"))
	must(t, err)
	return append(found, folders...)
}

func wantNothingLeft(t testing.TB, dir string, ref provider.Ref) {
	t.Helper()
	if left := leftovers(t, dir, ref); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

// publicFolder makes a folder that every user can reach, which those of t.TempDir are not.
func publicFolder(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "berth-test-")
	must(t, err)
	t.Cleanup(func() { must(t, hostfs.RemoveAll("/tmp", dir)) })
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// withoutCgroups makes p work as on a host that gives it none.
func withoutCgroups(p *local) *local {
	p.cgroups = func() cgroup.Host { return cgroup.Host{} }
	return p
}

func wantRefusal(t testing.TB, err error, code protocol.Code, inRemedy string) {
	t.Helper()
	if refusal, ok := errors.AsType[*protocol.Error](err); !ok || refusal.Code != code || !strings.Contains(refusal.Remedy, inRemedy) {
		t.Errorf("got %v, want %s with %q in its remedy", err, code, inRemedy)
	}
}
