package providertest

import (
	"context"
	"slices"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

var lifecyclePromises = []promise{
	{name: "a box boots and is probed and listed", try: bootProbeList},
	{name: "boots side by side make one box", try: bootIsIdempotent},
	{name: "a new provider adopts a box and its command", try: adoption},
	{name: "a missing box is said to be missing", try: missingBox},
	{name: "another incarnation is another box", try: otherIncarnation},
	{name: "a cancelled boot makes nothing", try: cancelledBoot},
	{name: "limits are declared or refused", try: declaredLimits},
	{name: "pause keeps processes", try: pauseAndResume},
	{name: "a box that is asleep wakes with its files", try: waking, applies: func(s Subject) bool { return s.Halt != nil }},
	{name: "remove leaves nothing in any state", try: removal},
	{name: "checks explain themselves", try: checks, alone: true},
}

func (t *trial) wantStatus(ref provider.Ref, want provider.Status) {
	t.Helper()
	if got, err := t.provider.Probe(t.ctx, ref); err != nil || got != want {
		t.Errorf("probe: got %+v, %v, want %+v", got, err, want)
	}
}

func (t *trial) isListed(ref provider.Ref) bool {
	t.Helper()
	refs, err := t.provider.List(t.ctx)
	t.must(err)
	return slices.Contains(refs, ref)
}

func (t *trial) wantGone(ref provider.Ref) {
	t.Helper()
	_, err := t.provider.Probe(t.ctx, ref)
	t.wantErr("probe", err, provider.ErrNoBox)
	_, err = t.provider.Connect(t.ctx, ref)
	t.wantErr("connect", err, provider.ErrNoBox)
	if t.isListed(ref) {
		t.Error("the box is listed")
	}
	if left := t.subject.Leftovers(t.T, ref); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func bootProbeList(t *trial) {
	b := t.newBox()
	if b.boot == "" {
		t.Error("the boot has no name")
	}
	t.wantStatus(b.ref, provider.Status{State: provider.Running, Boot: b.boot})
	if !t.isListed(b.ref) {
		t.Error("the box is not listed")
	}
	if len(t.subject.Leftovers(t.T, b.ref)) == 0 {
		t.Error("Subject.Leftovers finds nothing of a running box, so it can prove no removal")
	}
	if !t.subject.OwnHostname {
		b.wantOutput("uname -n", b.ref.Box+"\n")
	}
	b.wantOutput(`pwd; ls -A; echo private > "$HOME/note"; cat "$HOME/note"`, "/workspace\nprivate\n")
}

func bootIsIdempotent(t *trial) {
	ref := t.newRef()
	boots := make([]string, 4)
	var booting sync.WaitGroup
	for i := range boots {
		booting.Go(func() {
			instance, err := t.provider.Boot(t.ctx, provider.Spec{Ref: ref, Hostname: ref.Box})
			if boots[i] = instance.Boot; err != nil {
				t.Error(err)
			}
		})
	}
	booting.Wait()
	if all := slices.Compact(append(boots, t.boot(ref).boot)); len(all) != 1 {
		t.Errorf("one box had the boots %q", all)
	}
}

func adoption(t *trial) {
	b := t.newBox()
	b.sh("mkfifo gate")
	cmd := b.script("cat gate; exit 3")
	t.must(b.Start(t.ctx, cmd))
	b.acrossRestart()
	t.wantStatus(b.ref, provider.Status{State: provider.Running, Boot: b.boot})
	if again := t.boot(b.ref); again.boot != b.boot {
		t.Errorf("the box started afresh: boot %q became %q", b.boot, again.boot)
	}
	b.sh("echo through > gate")
	if result := b.wait(cmd.ID); result.ExitCode != 3 || string(result.Stdout.Head) != "through\n" {
		t.Errorf("the command ended with %d and %q", result.ExitCode, result.Stdout.Head)
	}
}

func missingBox(t *trial) {
	ref := t.newRef()
	t.must(t.provider.Remove(t.ctx, ref))
	if t.provider.Abilities().Pause {
		t.wantErr("pause", t.provider.Pause(t.ctx, ref), provider.ErrNoBox)
		t.wantErr("resume", t.provider.Resume(t.ctx, ref), provider.ErrNoBox)
	}
	t.wantGone(ref)
}

func otherIncarnation(t *trial) {
	b := t.newBox()
	for _, other := range []provider.Ref{
		{Box: b.ref.Box, Installation: b.ref.Installation, Incarnation: "second"},
		{Box: b.ref.Box, Installation: "elsewhere", Incarnation: b.ref.Incarnation},
	} {
		_, err := t.provider.Probe(t.ctx, other)
		t.wantErr("probe", err, provider.ErrNoBox)
		t.must(t.provider.Remove(t.ctx, other))
	}
	b.wantOutput("echo alive", "alive\n")
}

func cancelledBoot(t *trial) {
	ref := t.newRef()
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	_, err := t.provider.Boot(ctx, provider.Spec{Ref: ref})
	t.wantErr("boot", err, context.Canceled)
	t.wantGone(ref)
}

func declaredLimits(t *trial) {
	can := t.provider.Abilities()
	for _, limit := range []struct {
		spec     provider.Spec
		declared bool
	}{
		{provider.Spec{Ref: t.newRef(), MemoryBytes: 256 << 20}, can.MemoryLimit},
		{provider.Spec{Ref: t.newRef(), CPUs: 0.5}, can.CPULimit},
	} {
		_, err := t.provider.Boot(t.ctx, limit.spec)
		if limit.declared {
			t.must(err)
			t.must(t.provider.Remove(t.ctx, limit.spec.Ref))
		} else {
			t.wantCode("boot with a limit that is not declared", err, protocol.CodeCannotEnforce)
		}
		t.wantGone(limit.spec.Ref)
	}
}

func pauseAndResume(t *trial) {
	b := t.newBox()
	if !t.provider.Abilities().Pause {
		t.wantCode("pause without the ability", t.provider.Pause(t.ctx, b.ref), protocol.CodeCannotEnforce)
		return
	}
	b.sh("mkfifo gate")
	cmd := b.script("cat gate")
	t.must(b.Start(t.ctx, cmd))
	for _, wake := range []func(){
		func() { t.must(t.provider.Resume(t.ctx, b.ref)) },
		func() { t.boot(b.ref) },
	} {
		t.must(t.provider.Pause(t.ctx, b.ref))
		t.must(t.provider.Pause(t.ctx, b.ref))
		b.acrossRestart()
		t.wantStatus(b.ref, provider.Status{State: provider.Paused, Boot: b.boot})
		wake()
		wake()
		t.wantStatus(b.ref, provider.Status{State: provider.Running, Boot: b.boot})
	}
	b.sh("echo woken > gate")
	if got := b.wait(cmd.ID).Stdout.Head; string(got) != "woken\n" {
		t.Errorf("the paused command printed %q", got)
	}
}

func waking(t *trial) {
	b := t.newBox()
	b.sh(`echo work > kept; echo home > "$HOME/kept"; echo system > /etc/kept`)
	stale := b.script("touch ran")
	for range 2 {
		t.subject.Halt(t.T, b.ref)
		t.restart()
		t.wantStatus(b.ref, provider.Status{State: provider.Asleep})
		_, err := t.provider.Connect(t.ctx, b.ref)
		t.wantErr("connect", err, provider.ErrAsleep)

		b = t.boot(b.ref)
		t.wantErr("start a command of the first boot", b.Start(t.ctx, stale), provider.ErrOtherBoot)
		b.wantOutput(`ls; cat kept "$HOME/kept" /etc/kept`, "kept\nwork\nhome\nsystem\n")
	}
}

func removal(t *trial) {
	states := map[string]func(*box){"running": func(*box) {}}
	if t.provider.Abilities().Pause {
		states["paused"] = func(b *box) { t.must(t.provider.Pause(t.ctx, b.ref)) }
	}
	if t.subject.Halt != nil {
		states["asleep"] = func(b *box) { t.subject.Halt(t.T, b.ref) }
	}
	bystander := t.newBox()
	for state, enter := range states {
		t.Log("removing a box that is", state)
		b := t.newBox()
		b.sh("mkdir -p shut/in; touch shut/in/file; chmod 0 shut/in shut; setsid sleep 1000 &")
		cmd := b.command("sleep", "1000")
		t.must(b.Start(t.ctx, cmd))
		enter(b)
		t.must(t.provider.Remove(t.ctx, b.ref))
		t.wantGone(b.ref)
		t.must(t.provider.Remove(t.ctx, b.ref))
		if _, err := b.Wait(t.ctx, cmd.ID); err == nil {
			t.Error("a removed box gave a result")
		}
		t.boot(b.ref).wantOutput("ls -A", "")
	}
	bystander.wantOutput("echo alive", "alive\n")
}

func checks(t *trial) {
	before, err := t.provider.List(t.ctx)
	t.must(err)
	found := t.provider.Check(t.ctx)
	if len(found) == 0 {
		t.Error("there are no checks")
	}
	for _, check := range found {
		explained := check.Status == protocol.CheckOK || (check.Status == protocol.CheckLimited && check.Remedy != "")
		if check.Name == "" || check.Detail == "" || !explained {
			t.Errorf("where boxes boot, a check says %+v", check)
		}
	}
	if after, err := t.provider.List(t.ctx); err != nil || len(after) > len(before) {
		t.Errorf("checking left boxes behind: %v, %v", after, err)
	}
}
