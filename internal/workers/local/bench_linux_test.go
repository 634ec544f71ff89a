//go:build amd64 || arm64

package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/workers/provider"
)

// runTrue makes all the calls that the server makes for one command.
func (b *testBox) runTrue() {
	b.output(provider.Command{Args: []string{"true"}})
	must(b.t, b.Forget(b.t.Context(), strconv.Itoa(b.execs)))
}

func BenchmarkBootExecRemove(b *testing.B) {
	bootExecRemove(b, func(p *local, ref provider.Ref) error { return p.Remove(b.Context(), ref) })
}

func BenchmarkBootExecRemoveKeeping(b *testing.B) {
	bootExecRemove(b, func(p *local, ref provider.Ref) error {
		_, err := p.RemoveKeeping(b.Context(), ref, "unchanged")
		return err
	})
}

// BenchmarkSeed boots a box from an archive of 10,000 small files, and copies the same files with cp -r.
func BenchmarkSeed(b *testing.B) {
	p, source := open(b), b.TempDir()
	for i := range 10_000 {
		folder := filepath.Join(source, strconv.Itoa(i/100))
		must(b, errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, strconv.Itoa(i)), make([]byte, 1000), 0o644)))
	}
	seed := provider.Seed{Archive: archiveOf(b, source)}
	boot(b, p, provider.Spec{})
	var booting, copying time.Duration
	for b.Loop() {
		must(b, hostfs.SyncVolume(source))
		start := time.Now()
		boot(b, p, provider.Spec{Seed: seed})
		booting += time.Since(start)
		must(b, hostfs.SyncVolume(source))
		start = time.Now()
		must(b, exec.Command("cp", "-r", source, b.TempDir()).Run())
		copying += time.Since(start)
	}
	b.ReportMetric(booting.Seconds()*1000/float64(b.N), "boot-ms")
	b.ReportMetric(copying.Seconds()*1000/float64(b.N), "cp-ms")
	b.ReportMetric(0, "ns/op")
}

func bootExecRemove(b *testing.B, remove func(*local, provider.Ref) error) {
	p := open(b)
	boot(b, p, provider.Spec{}) // installs the guest and the base
	var booting, running, removing time.Duration
	for b.Loop() {
		start := time.Now()
		booted := boot(b, p, provider.Spec{})
		up := time.Now()
		booted.runTrue()
		ran := time.Now()
		must(b, remove(p, booted.ref))
		booting, running, removing = booting+up.Sub(start), running+ran.Sub(up), removing+time.Since(ran)
	}
	for unit, total := range map[string]time.Duration{"boot-ms": booting, "exec-ms": running, "remove-ms": removing} {
		b.ReportMetric(total.Seconds()*1000/float64(b.N), unit)
	}
}

func BenchmarkWarmExec(b *testing.B) {
	warm := boot(b, open(b), provider.Spec{})
	warm.runTrue()
	for b.Loop() {
		warm.runTrue()
	}
}

// BenchmarkIdleBoxes reports the mean proportional set size of 20 guests that have each run a command.
func BenchmarkIdleBoxes(b *testing.B) {
	const count = 20
	p := open(b)
	var total float64
	for b.Loop() {
		var boxes []*testBox
		for i := range count {
			boxes = append(boxes, boot(b, p, provider.Spec{}))
			boxes[i].runTrue()
		}
		for _, idle := range boxes {
			total += proportionalBytes(b, guestsOf(idle.ref.Box)[0])
		}
		for _, idle := range boxes {
			must(b, p.Remove(b.Context(), idle.ref))
		}
	}
	b.ReportMetric(total/1e6/count/float64(b.N), "PSS-MB/box")
	b.ReportMetric(0, "ns/op")
}

func proportionalBytes(b *testing.B, pid int) float64 {
	rollup, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/smaps_rollup")
	if os.IsPermission(err) {
		b.Skip("only root may read a guest's memory figures")
	}
	must(b, err)
	_, after, _ := strings.Cut(string(rollup), "\nPss:")
	var kibibytes float64
	_, err = fmt.Sscan(after, &kibibytes)
	must(b, err)
	return kibibytes * 1024
}

// BenchmarkExecWithoutABox is the floor for BenchmarkWarmExec.
func BenchmarkExecWithoutABox(b *testing.B) {
	program, err := exec.LookPath("true")
	must(b, err)
	for b.Loop() {
		must(b, exec.Command(program).Run())
	}
}
