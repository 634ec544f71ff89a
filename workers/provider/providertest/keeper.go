package providertest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

var keeperPromises = []promise{
	{name: "an archive seeds a box once", try: seeding},
	{name: "a bad seed is refused and leaves nothing", try: badSeeds},
	{name: "only a changed workspace is kept", try: keepingChanges},
	{name: "a restore point revives its workspace", try: reviving},
	{name: "a snapshot has all files and leaves the state", try: snapshots},
	{name: "mounts are no part of what is kept", try: keepingBesideMounts},
}

// newName names nothing yet, and is deleted when the test ends.
func (t *trial) newName() string {
	name := "saved-" + strings.ToLower(rand.Text()[:12])
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		t.must(as[provider.Keeper](t).DeleteSaved(ctx, name))
	})
	return name
}

// seedOf gives each file its name for content.
func (t *trial) seedOf(names ...string) provider.Seed {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range names {
		t.must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o664, Size: int64(len(name))}))
		_, err := io.WriteString(archive, name)
		t.must(err)
	}
	path := filepath.Join(t.TempDir(), "seed.tar")
	t.must(errors.Join(archive.Close(), os.WriteFile(path, packed.Bytes(), 0o600)))
	return provider.Seed{Archive: path}
}

// entries maps an archive's names to their content, or to where they lead.
func (t *trial) entries(packed io.ReadCloser, err error) map[string]string {
	t.Helper()
	t.must(err)
	defer packed.Close()
	found := map[string]string{}
	for archive := tar.NewReader(packed); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return found
		}
		t.must(err)
		content, err := io.ReadAll(archive)
		t.must(err)
		found[entry.Name] = string(content) + entry.Linkname
	}
}

func (t *trial) wantEntries(got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("the archive holds %q, want %q", got, want)
	}
}

// wantKept removes a box twice, as after a crash.
func (t *trial) wantKept(ref provider.Ref, want bool, after string) (name string) {
	t.Helper()
	name = t.newName()
	for range 2 {
		if kept, err := as[provider.Keeper](t).RemoveKeeping(t.ctx, ref, name); err != nil || kept != want {
			t.Fatalf("after %q: kept %v, %v", after, kept, err)
		}
	}
	t.wantGone(ref)
	return name
}

// sleepAndWake does nothing to a box that cannot sleep.
func (t *trial) sleepAndWake(spec provider.Spec) *box {
	if sleeper, ok := offers[provider.Sleeper](t); ok {
		t.must(sleeper.Sleep(t.ctx, spec.Ref))
	}
	return t.bootSpec(spec)
}

func seeding(t *trial) {
	as[provider.Keeper](t)
	spec := provider.Spec{Ref: t.newRef(), Seed: t.seedOf("a", "in/b")}
	t.bootSpec(spec).wantOutput("stat -c '%u:%g %a' . in in/b; cat in/b; rm a", "0:0 755\n0:0 755\n0:0 664\nin/b")
	t.sleepAndWake(spec).wantOutput("ls", "in\n")
}

func badSeeds(t *trial) {
	as[provider.Keeper](t)
	for seed, want := range map[provider.Seed]protocol.Code{
		t.seedOf("fine", "../private"):                  protocol.CodeFileRefused,
		{Archive: filepath.Join(t.TempDir(), "absent")}: protocol.CodeUploadNotFound,
		{Saved: t.newName()}:                            protocol.CodeSnapshotNotFound,
	} {
		ref := t.newRef()
		_, err := t.provider.Boot(t.ctx, provider.Spec{Ref: ref, Seed: seed})
		if t.wantCode("boot", err, want); err != nil && strings.Contains(err.Error(), "private") {
			t.Errorf("the refusal names a file: %v", err)
		}
		t.wantGone(ref)
	}
}

func keepingChanges(t *trial) {
	keeper, seed := as[provider.Keeper](t), t.seedOf("in/deep/a")
	for _, c := range []struct {
		seed   provider.Seed
		script string
		kept   bool
	}{
		{script: "touch gone ~/home /tmp/file; rm gone"},
		{script: "mkdir new", kept: true},
		{seed: seed, script: "cat in/deep/a; ls -lR"},
		{seed: seed, script: "cp -p in/deep/a /tmp; printf 123456789 > in/deep/a; touch -r /tmp/a in/deep/a", kept: true},
		{seed: seed, script: "chmod 0 in/deep", kept: true},
		{seed: seed, script: "rm -r in", kept: true},
	} {
		spec := provider.Spec{Ref: t.newRef(), Seed: c.seed}
		t.bootSpec(spec).sh(c.script)
		if !c.kept {
			t.sleepAndWake(spec)
			t.entries(keeper.ReadWorkspace(t.ctx, spec.Ref))
		}
		if name := t.wantKept(spec.Ref, c.kept, c.script); !c.kept {
			_, err := keeper.ReadSaved(t.ctx, name)
			t.wantErr("read what was not kept", err, provider.ErrNoSaved)
		}
	}
}

func reviving(t *trial) {
	keeper, b := as[provider.Keeper](t), t.newBox()
	b.sh("mkdir shut; printf work > shut/file; ln -s /etc out; chown -R 1000:1000 .; chmod 0 shut/file shut .")
	want := map[string]string{"shut/": "", "shut/file": "work", "out": "/etc"}
	t.wantEntries(t.entries(keeper.ReadWorkspace(t.ctx, b.ref)), want)
	name := t.wantKept(b.ref, true, "work")
	_, err := keeper.ReadWorkspace(t.ctx, b.ref)
	t.wantErr("read a removed box", err, provider.ErrNoBox)
	t.wantEntries(t.entries(keeper.ReadSaved(t.ctx, name)), want)

	spec := provider.Spec{Ref: t.newRef(), Seed: provider.Seed{Saved: name, Last: true}, Dir: "/workspace/shut/file/below"}
	if _, err := t.provider.Boot(t.ctx, spec); err == nil {
		t.Error("a box booted with a working folder below a file")
	}
	spec.Dir = ""
	revived := t.bootSpec(spec)
	t.must(keeper.DeleteSaved(t.ctx, name))
	_, err = keeper.ReadSaved(t.ctx, name)
	t.wantErr("read what was deleted", err, provider.ErrNoSaved)
	revived.wantOutput("stat -c %a shut; cat shut/file", "0\nwork")
	t.wantEntries(t.entries(keeper.ReadSaved(t.ctx, t.wantKept(spec.Ref, true, "reviving"))), want)
}

func snapshots(t *trial) {
	keeper, b, name := as[provider.Keeper](t), t.newBox(), t.newName()
	if !t.provider.Abilities().Snapshots {
		t.wantCode("snapshot", keeper.Snapshot(t.ctx, b.ref, name), protocol.CodeCannotEnforce)
		t.Skip("the provider takes no snapshots")
	}
	t.wantErr("snapshot", keeper.Snapshot(t.ctx, t.newRef(), name), provider.ErrNoBox)
	b.sh("printf a > work; printf b > ~/home; printf c > /etc/setting; rm /etc/group")
	t.must(keeper.Snapshot(t.ctx, b.ref, name))
	t.wantStatus(b.ref, provider.Status{State: provider.Running, Boot: b.boot})
	b.sh("printf later > work")
	t.must(keeper.Snapshot(t.ctx, b.ref, name))

	wantStateLeft := func(state provider.Status) {
		other := t.newName()
		t.must(keeper.Snapshot(t.ctx, b.ref, other))
		t.wantEntries(t.entries(keeper.ReadSaved(t.ctx, other)), map[string]string{"work": "later"})
		t.wantEntries(t.entries(keeper.ReadWorkspace(t.ctx, b.ref)), map[string]string{"work": "later"})
		t.wantStatus(b.ref, state)
	}
	if t.provider.Abilities().Pause {
		t.must(t.provider.Pause(t.ctx, b.ref))
		wantStateLeft(provider.Status{State: provider.Paused, Boot: b.boot})
	}
	if sleeper, ok := offers[provider.Sleeper](t); ok {
		t.must(sleeper.Sleep(t.ctx, b.ref))
		wantStateLeft(provider.Status{State: provider.Asleep})
	}
	t.must(t.provider.Remove(t.ctx, b.ref))

	for _, change := range []string{"printf x >> work; printf x >> ~/home", ""} {
		fork := t.bootSpec(provider.Spec{Ref: t.newRef(), Seed: provider.Seed{Saved: name}})
		fork.wantOutput("cat work ~/home /etc/setting /etc/group; :; "+change, "abc")
		t.wantKept(fork.ref, change != "", change)
	}
}

func keepingBesideMounts(t *trial) {
	keeper, host := as[provider.Keeper](t), t.TempDir()
	if !t.provider.Abilities().Mounts {
		t.Skip("the provider has no mounts")
	}
	file := filepath.Join(host, "file")
	t.must(os.WriteFile(file, []byte("host"), 0o600))
	spec := provider.Spec{Dir: "/workspace/cwd", Mounts: []protocol.Mount{
		{At: "/workspace/in/folder", Host: host}, {At: "/workspace/file", Host: file}, {At: "/workspace/link", LinkTo: "/tmp"},
	}}
	for _, spec.Seed = range []provider.Seed{{}, t.seedOf("in/seeded")} {
		spec.Ref = t.newRef()
		t.bootSpec(spec).sh("touch in/folder/new")
		t.sleepAndWake(spec)
		t.wantKept(spec.Ref, false, "writing to a mount")
	}

	spec.Ref, spec.Seed = t.newRef(), provider.Seed{}
	t.bootSpec(spec).sh("printf work > in/work")
	want := map[string]string{"in/": "", "in/work": "work"}
	t.wantEntries(t.entries(keeper.ReadWorkspace(t.ctx, spec.Ref)), want)
	var names []string
	if t.provider.Abilities().Snapshots {
		names = append(names, t.newName())
		t.must(keeper.Snapshot(t.ctx, spec.Ref, names[0]))
	}
	for _, name := range append(names, t.wantKept(spec.Ref, true, "work")) {
		t.wantEntries(t.entries(keeper.ReadSaved(t.ctx, name)), want)
		t.bootSpec(provider.Spec{Ref: t.newRef(), Seed: provider.Seed{Saved: name}}).wantOutput("find .", ".\n./in\n./in/work\n")
	}
	if left, err := os.ReadDir(host); len(left) != 2 {
		t.Errorf("the host's folder holds %v, %v", left, err)
	}
}
