package providertest

import (
	"os"
	"path/filepath"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

var optionalPromises = []promise{
	{name: "each life is a box of its own", try: lives},
	{name: "the working folder is made", try: workingFolder},
	{name: "folders go in front of PATH", try: pathFolders},
	{name: "sleep ends processes and keeps files", try: sleeping},
	{name: "a new shape binds running commands", try: reshaping},
	{name: "what a box uses is measured", try: measuring},
	{name: "processor time is limited or refused", try: cpuTime},
	{name: "mounts are made or refused", try: mounting},
	{name: "look-ups and connections come out, also to the next server", try: networking},
}

// offers is a type assertion, but a provider at the other end of a link has all methods, and says which are real.
func offers[T any](t *trial) (T, bool) {
	optional, ok := t.provider.(T)
	if far, isFar := t.provider.(interface{ Has(pointer any) bool }); isFar {
		ok = ok && far.Has((*T)(nil))
	}
	return optional, ok
}

// isRefused tells the same of a box, by its answer to a harmless call.
func isRefused[T any](_ T, err error) bool { return protocol.CodeOf(err) == protocol.CodeCannotEnforce }

// as returns one of the provider's optional interfaces, or skips the test.
func as[T any](t *trial) T {
	optional, ok := offers[T](t)
	if !ok {
		t.Skip("the provider does not offer this")
	}
	return optional
}

func lives(t *trial) {
	first := t.newBox()
	first.sh("touch first")
	ref := first.ref
	ref.Life = 2
	t.removeLater(ref)
	second := t.boot(ref)
	t.must(t.provider.Remove(t.ctx, first.ref))
	if t.isListed(first.ref) || !t.isListed(ref) {
		t.Error("the list does not tell the lives apart")
	}
	second.wantOutput("ls -A; echo alive", "alive\n")
}

func workingFolder(t *trial) {
	for _, dir := range []string{"/workspace/a/b", "/srv/app", "/tmp"} {
		t.bootSpec(provider.Spec{Ref: t.newRef(), Dir: dir}).wantOutput("cd "+dir+" && touch file && pwd", dir+"\n")
	}
}

func pathFolders(t *trial) {
	b := t.newBox()
	b.sh(`mkdir tools; printf '#!/bin/sh\necho "$PATH"' > tools/true; chmod +x tools/true`)
	for env, want := range map[string]string{"PATH=/bin": "/none:/workspace/tools:/bin\n", "PATH=": "/none:/workspace/tools\n"} {
		cmd := b.command("true")
		cmd.Env, cmd.Path = []string{env}, []string{"/none", "/workspace/tools"}
		if got := string(b.run(cmd).Stdout.Head); got != want {
			t.Errorf("with %s the path is %q, want %q", env, got, want)
		}
	}
}

func sleeping(t *trial) {
	sleeper := as[provider.Sleeper](t)
	t.wantErr("sleep", sleeper.Sleep(t.ctx, t.newRef()), provider.ErrNoBox)
	b := t.newBox()
	b.sh("echo a > work; echo b > ~/home; echo c > /etc/setting")
	for _, pause := range []bool{false, t.provider.Abilities().Pause} {
		if pause {
			t.must(t.provider.Pause(t.ctx, b.ref))
		}
		t.must(sleeper.Sleep(t.ctx, b.ref))
		t.must(sleeper.Sleep(t.ctx, b.ref))
		t.wantStatus(b.ref, provider.Status{State: provider.Asleep})
		before := b.boot
		if b = t.boot(b.ref); b.boot == before {
			t.Error("the box woke under its old boot")
		}
		b.wantOutput("cat work ~/home /etc/setting", "a\nb\nc\n")
	}
}

func reshaping(t *trial) {
	shaper, can, b := as[provider.Shaper](t), t.provider.Abilities(), t.newBox()
	reshape := func(mebibytes int64) error {
		return shaper.Reshape(t.ctx, provider.Spec{Ref: b.ref, MemoryBytes: mebibytes << 20})
	}
	t.wantErr("reshape", shaper.Reshape(t.ctx, provider.Spec{Ref: t.newRef()}), provider.ErrNoBox)
	if !can.MemoryLimit {
		t.wantCode("an undeclared limit", reshape(32), protocol.CodeCannotEnforce)
		return
	}
	const fill = "dd if=/dev/zero of=/dev/null count=1 bs=48M"
	b.sh("mkfifo gate; head -c 24000000 /dev/zero > /dev/shm/held")
	t.wantCode("less than is in use", reshape(16), protocol.CodeCannotEnforce)
	b.sh(fill + " && rm /dev/shm/held")

	running := b.script("cat gate; exec " + fill)
	t.must(b.Start(t.ctx, running))
	if can.Pause {
		t.must(t.provider.Pause(t.ctx, b.ref))
		t.must(reshape(24))
		t.wantStatus(b.ref, provider.Status{State: provider.Paused, Boot: b.boot})
		t.must(t.provider.Resume(t.ctx, b.ref))
	}
	t.must(reshape(32))
	b.sh(": > gate")
	if result := b.wait(running.ID); !result.OutOfMemory {
		t.Errorf("a command that began before the limit ended with %+v", result)
	}
	t.must(reshape(0))
	b.sh(fill)
}

func cpuTime(t *trial) {
	b := t.newBox()
	limited := func(text string) provider.Command {
		cmd := b.script(text)
		cmd.CPUTime = 100 * time.Millisecond
		return cmd
	}
	if !t.provider.Abilities().CPUTime {
		t.wantCode("an undeclared limit", b.Start(t.ctx, limited("true")), protocol.CodeCannotEnforce)
		return
	}
	for _, text := range []string{
		"while :; do :; done",
		// Only children that have ended use the time here, and the shell is the parent of none.
		`while :; do (setsid sh -c 'i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done' &) | cat; done`,
	} {
		if result := b.run(limited(text)); !result.OutOfCPUTime || result.Signal != sigKill || result.TimedOut {
			t.Errorf("%s: ended with %+v", text, result)
		}
	}
	// The pipe ends only once the child that outlived its command has been ended too.
	b.sh("mkfifo held")
	if result := b.run(limited("(while :; do :; done) > held &")); result.OutOfCPUTime || result.ExitCode != 0 {
		t.Errorf("a command within its time ended with %+v", result)
	}
	b.sh("cat held")
}

func mounting(t *trial) {
	host := t.TempDir()
	t.must(os.WriteFile(filepath.Join(host, "file"), []byte("host\n"), 0o600))
	spec := provider.Spec{Ref: t.newRef(), Mounts: []protocol.Mount{
		{At: "/home/someone/shared", Host: host},
		{At: "/root/deep/file", Host: filepath.Join(host, "file"), ReadOnly: true},
		{At: "/workspace/in/view", Host: host, ReadOnly: true},
		{At: "/opt/berth-link", LinkTo: "/root/deep/file"},
	}}
	if !t.provider.Abilities().Mounts {
		_, err := t.provider.Boot(t.ctx, spec)
		t.wantCode("undeclared mounts", err, protocol.CodeCannotEnforce)
		return
	}
	b := t.bootSpec(spec)
	b.sh("echo box > /home/someone/shared/new")
	if sleeper, ok := offers[provider.Sleeper](t); ok {
		t.must(sleeper.Sleep(t.ctx, b.ref))
		b = t.bootSpec(spec)
	}
	b.wantOutput("rm in/view/file; echo more >> /root/deep/file; cat /opt/berth-link in/view/new", "host\nbox\n")
	t.must(t.provider.Remove(t.ctx, b.ref))
	for name, want := range map[string]string{"file": "host\n", "new": "box\n"} {
		if got, err := os.ReadFile(filepath.Join(host, name)); string(got) != want {
			t.Errorf("on the host, %s holds %q, %v", name, got, err)
		}
	}

	spec = provider.Spec{Ref: t.newRef(), Mounts: []protocol.Mount{{At: "/mnt/a", Host: filepath.Join(host, "missing")}}}
	_, err := t.provider.Boot(t.ctx, spec)
	t.wantCode("a missing source", err, protocol.CodeFileNotFound)
	t.wantGone(spec.Ref)
}
