//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

// trialFolder is no Ref, so List leaves the trial box out.
const trialFolder = "trial"

func (p *local) trialBox() box { return box(filepath.Join(p.dir, boxesFolder, trialFolder)) }

// Check boots trial boxes and runs a command in each, since no setting tells all that a kernel will refuse.
func (p *local) Check(ctx context.Context) []protocol.Check {
	if p.variant != nil {
		return nil // the plain provider says it all
	}
	if err := checkKernel(); err != nil {
		return []protocol.Check{finding("kernel", protocol.CheckFailed, err)}
	}
	checks := []protocol.Check{{Name: "kernel", Status: protocol.CheckOK, Detail: "Linux " + kernelRelease()}}
	egress := protocol.Check{Name: "egress", Status: protocol.CheckOK, Detail: "boxes can reach the hosts that their rules allow"}
	notes, err := p.try(ctx, provider.Spec{}, func(b box) {
		if err := b.tryNetwork(ctx); err != nil {
			egress = finding(egress.Name, protocol.CheckLimited, err)
		}
	})
	if err != nil {
		name := "isolation"
		if failure, ok := errors.AsType[*confine.Failure](err); ok {
			name = string(failure.Step)
		}
		return append(checks, finding(name, protocol.CheckFailed, explain(err)))
	}
	checks = append(checks,
		protocol.Check{Name: "namespaces", Status: protocol.CheckOK, Detail: "a trial box booted and ran a command"},
		checkOverlay(notes),
		protocol.Check{Name: "seccomp", Status: protocol.CheckOK, Detail: "system calls are filtered"},
		p.checkIDs(notes),
		checkPause(notes),
		egress,
	)
	const trialMemory = 64 << 20
	return append(checks,
		p.checkLimit(ctx, "memory limits", cgroup.Memory, provider.Spec{MemoryBytes: trialMemory}),
		p.checkLimit(ctx, "cpu limits", cgroup.CPU, provider.Spec{CPUs: 0.5}),
	)
}

func finding(name string, status protocol.CheckStatus, err error) protocol.Check {
	return providerkit.Finding(name, status, err, "try again, and look at the server's log")
}

func checkOverlay(notes []string) protocol.Check {
	for _, note := range notes {
		if note != signalPauseNote && note != singleIDNote {
			return protocol.Check{Name: "overlay", Status: protocol.CheckLimited, Detail: note,
				Remedy: "install into /workspace or the box's home, or use Linux 5.19 or later with the system folders on ext4, xfs or btrfs"}
		}
	}
	return protocol.Check{Name: "overlay", Status: protocol.CheckOK, Detail: "a box's changes to system folders stay in the box"}
}

func (p *local) checkIDs(notes []string) protocol.Check {
	if ids, _ := p.ids(); ids.hasRange() && !slices.Contains(notes, singleIDNote) {
		return protocol.Check{Name: "ids", Status: protocol.CheckOK, Detail: fmt.Sprintf("a box has %d users, and its root is host user %d", idsPerBox, ids.rootUID())}
	}
	return protocol.Check{Name: "ids", Status: protocol.CheckLimited, Detail: "root is the only user in a box, so chown and su fail there", Remedy: rangeRemedy}
}

func checkPause(notes []string) protocol.Check {
	if slices.Contains(notes, signalPauseNote) {
		return protocol.Check{Name: "pause", Status: protocol.CheckLimited, Detail: "there is no usable cgroup, so boxes are paused by signals", Remedy: cgroupRemedy}
	}
	return protocol.Check{Name: "pause", Status: protocol.CheckOK, Detail: "boxes are frozen by their cgroup"}
}

func (p *local) checkLimit(ctx context.Context, name string, controller cgroup.Controller, spec provider.Spec) protocol.Check {
	if !p.cgroups().Has(controller) {
		return protocol.Check{Name: name, Status: protocol.CheckLimited,
			Detail: fmt.Sprintf("the server cannot use the %s controller, so such limits are refused", controller), Remedy: cgroupRemedy}
	}
	if _, err := p.try(ctx, spec, func(box) {}); err != nil {
		return finding(name, protocol.CheckLimited, explain(err))
	}
	return protocol.Check{Name: name, Status: protocol.CheckOK, Detail: "a trial box booted with one"}
}

// try boots a box, runs a command, has the box examined and removes it.
func (p *local) try(ctx context.Context, spec provider.Spec, examine func(box)) (notes []string, err error) {
	b := p.trialBox()
	unlock, err := p.locks.Lock(ctx, b)
	if err != nil {
		return nil, err
	}
	defer unlock()
	defer p.cleanUp(b, true)
	spec.Box = trialFolder
	r, err := p.start(ctx, b, spec)
	if err != nil {
		return nil, err
	}
	guest := b.guest()
	defer guest.Close()
	if err := guest.Start(ctx, provider.Command{ID: trialFolder, Boot: r.Boot, Args: []string{"sh", "-c", ":"}}); err != nil {
		return nil, err
	}
	result, err := guest.Wait(ctx, trialFolder)
	if err != nil {
		return nil, err
	}
	if result.NotStarted != nil || result.ExitCode != 0 || result.Signal != 0 {
		reason := fmt.Sprintf("exit code %d, signal %d", result.ExitCode, result.Signal)
		if result.NotStarted != nil {
			reason = result.NotStarted.Message
		}
		return nil, protocol.Errorf(protocol.CodeIsolationUnavailable,
			"use a host whose programs are in /usr, /bin and /lib", "a trial box cannot run sh: %s", reason)
	}
	examine(b)
	return r.Notes, nil
}

// removeAbandonedTrial clears up after a server that died during Check.
func (p *local) removeAbandonedTrial() {
	if exists(string(p.trialBox())) {
		p.cleanUp(p.trialBox(), true)
	}
}
