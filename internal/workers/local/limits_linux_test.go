//go:build amd64 || arm64

package local

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/workers/provider"
)

const delegateRemedy = "run the tests as root, or under `systemd-run --user --scope -p Delegate=yes`"

func openWith(t *testing.T, controller cgroup.Controller) *local {
	t.Helper()
	p := open(t)
	if !p.cgroups().Has(controller) {
		testenv.Missing(t, "the cgroup controller "+string(controller), delegateRemedy)
	}
	return p
}

func TestLimitOnMemoryIsNamed(t *testing.T) {
	b := boot(t, openWith(t, cgroup.Memory), provider.Spec{MemoryBytes: 32 << 20})
	const fill = "dd if=/dev/zero of=/dev/null count=1 bs="
	// A child that is born before the guest has raised the shell's score would be the lesser victim.
	const scored = "until read n </proc/$$/oom_score_adj && [ $n = 1000 ]; do :; done; "
	for _, c := range []struct {
		script       string
		code, signal int
		outOfMemory  bool
	}{
		{script: fill + "8M"},
		{script: "exec " + fill + "128M", signal: int(unix.SIGKILL), outOfMemory: true},
		{script: fill + "128M || exit 3", code: 3, outOfMemory: true},
		{script: fill + "128M || true"},
		{script: "kill -KILL $$", signal: int(unix.SIGKILL)},
	} {
		if r := b.wait(b.start(script(scored + c.script))); r.ExitCode != c.code || r.Signal != c.signal || r.OutOfMemory != c.outOfMemory {
			t.Errorf("%+v: exit code %d, signal %d, out of memory %v", c, r.ExitCode, r.Signal, r.OutOfMemory)
		}
	}
	// Shared memory cannot be reclaimed, so it must not be able to fill the box.
	b.wantOutput("head -c 64M /dev/zero > /dev/shm/large || echo full", "full\n")
	b.wantOutput("echo alive", "alive\n")
}

func TestLimitOnProcessorsThrottles(t *testing.T) {
	b := boot(t, openWith(t, cgroup.CPU), provider.Spec{CPUs: 0.05})
	if b.p.Abilities().MemoryLimit {
		// A refusal of one limit leaves the other as it was.
		b.sh("head -c 6000000 /dev/zero > /dev/shm/held")
		wantRefusal(t, b.p.Reshape(patient(t), provider.Spec{Ref: b.ref, CPUs: 1, MemoryBytes: minMemoryBytes}), protocol.CodeCannotEnforce, "restart")
	}
	r, err := b.folder.lastRun()
	must(t, err)
	read := func(file string) string {
		text, _ := os.ReadFile(filepath.Join(cmp.Or(r.Cgroups.Legacy[cgroup.CPU], r.Cgroups.Commands()), file))
		return string(text)
	}
	if quota := read("cpu.cfs_quota_us") + read("cpu.max"); quota != "5000\n" && quota != "5000 100000\n" {
		t.Fatalf("the quota is %q", quota)
	}
	for ctx := patient(t); strings.Contains(read("cpu.stat"), "nr_throttled 0\n"); must(t, ctx.Err()) {
		b.sh("i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); done")
	}
	if !strings.Contains(read("cpu.stat"), "nr_throttled") {
		t.Error("the cgroup counts no throttling")
	}
	for cpus, want := range map[float64][]string{0: {"-1\n", "max 100000\n"}, 0.5: {"50000\n", "50000 100000\n"}} {
		must(t, b.p.Reshape(patient(t), provider.Spec{Ref: b.ref, CPUs: cpus}))
		if quota := read("cpu.cfs_quota_us") + read("cpu.max"); !slices.Contains(want, quota) {
			t.Errorf("for %v processors the quota is %q", cpus, quota)
		}
	}
}

func TestLimitOnProcessesByCgroup(t *testing.T) {
	wantProcessesBounded(t, openWith(t, cgroup.Processes))
}

func TestProcessesAreBoundedWithoutACgroup(t *testing.T) {
	wantProcessesBounded(t, withoutCgroups(open(t)))
}

func wantProcessesBounded(t *testing.T, p *local) {
	p.maxProcesses = 40
	b := boot(t, p, provider.Spec{})
	id := b.start(script(`ulimit -p 500 || ulimit -u 500; for i in $(seq 100); do sleep 1000 & echo $i; done`))
	lines := strings.Fields(string(b.wait(id).Stdout.Head))
	if len(lines) < 10 || len(lines) > p.maxProcesses {
		t.Errorf("%d processes started under a limit of %d", len(lines), p.maxProcesses)
	}
	// The guest still serves a box that is full.
	must(t, b.Cancel(patient(t), id, provider.Cancellation{Signal: int(unix.SIGKILL)}))
	b.wantOutput(`cd /proc; set -- [0-9]*; echo $#`, "2\n")
}

func TestWithoutCgroupsLimitsAreRefused(t *testing.T) {
	p := withoutCgroups(open(t))
	if can := p.Abilities(); !can.Pause || can.MemoryLimit || can.CPULimit || can.CPUTime {
		t.Errorf("the provider declares %+v", can)
	}
	for _, spec := range []provider.Spec{{Ref: newRef(), MemoryBytes: 64 << 20}, {Ref: newRef(), CPUs: 1}} {
		_, err := p.Boot(patient(t), spec)
		wantRefusal(t, err, protocol.CodeCannotEnforce, "Delegate=yes")
		wantNothingLeft(t, p.dir, spec.Ref)
	}
	var limited []string
	for _, check := range p.Check(patient(t)) {
		if check.Status == protocol.CheckLimited && check.Remedy == cgroupRemedy {
			limited = append(limited, check.Name)
		}
	}
	if !slices.Equal(limited, []string{"pause", "memory limits", "cpu limits"}) {
		t.Errorf("for want of a cgroup, the checks find %q limited", limited)
	}
}

func TestMalformedSpecsAreRefused(t *testing.T) {
	p := open(t)
	for i, c := range []struct {
		spec provider.Spec
		want protocol.Code
	}{
		{provider.Spec{Ref: provider.Ref{Box: "../up"}}, protocol.CodeInvalidRequest},
		{provider.Spec{Ref: provider.Ref{Box: "a.b"}}, protocol.CodeInvalidRequest},
		{provider.Spec{Ref: provider.Ref{Installation: "nameless"}}, protocol.CodeInvalidRequest},
		{provider.Spec{Ref: provider.Ref{Box: strings.Repeat("a", maxRefPart+1)}}, protocol.CodeInvalidRequest},
		{provider.Spec{Ref: newRef(), Hostname: "two\nlines"}, protocol.CodeInvalidRequest},
		{provider.Spec{Ref: newRef(), MemoryBytes: minMemoryBytes - 1}, protocol.CodeCannotEnforce},
		{provider.Spec{Ref: newRef(), MemoryBytes: -1}, protocol.CodeCannotEnforce},
		{provider.Spec{Ref: newRef(), CPUs: -1}, protocol.CodeCannotEnforce},
		{provider.Spec{Ref: newRef(), CPUs: math.NaN()}, protocol.CodeCannotEnforce},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			_, err := p.Boot(patient(t), c.spec)
			wantRefusal(t, err, c.want, "")
		})
	}
	if made, err := os.ReadDir(filepath.Join(p.dir, boxesFolder)); err != nil || len(made) > 0 {
		t.Errorf("refused boots made %v, %v", made, err)
	}
}
