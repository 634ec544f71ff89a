package providertest

import (
	"crypto/sha256"
	"io/fs"
	"strings"

	"github.com/berthworks/berth/workers/provider"
)

var markPromises = []promise{
	{name: "a mark sees every change, and outlives the one before", try: marking},
	{name: "edits are made whole, and wake nothing", try: editing},
	{name: "a stale edit changes nothing", try: staleEdits},
}

func marking(t *trial) {
	marker, keeper, b := as[provider.Marker](t), as[provider.Keeper](t), t.newBox()
	t.wantErr("mark", marker.Mark(t.ctx, t.newRef(), t.newName(), ""), provider.ErrNoBox)
	b.sh("mkdir a b; printf 1 > a/f; printf 2 > b/f; touch -r a/f b/f; printf 3 > c; ln c linked")
	earlier := t.newName()
	t.must(marker.Mark(t.ctx, b.ref, earlier, t.newName()))
	wantUnchanged := func(want bool, after string) {
		t.Helper()
		if got, err := marker.Unchanged(t.ctx, b.ref, earlier); err != nil || got != want {
			t.Fatalf("after %q the box is unchanged: %v, %v", after, got, err)
		}
	}
	for _, change := range []string{
		"cp -p c /tmp; printf 4 > c; touch -r /tmp/c c", // the same size and time
		"mv a x; mv b a; mv x b",                        // files that nothing has touched, at each other's paths
		"rm linked", "ln -s c link", "chmod 0 a/f a", "printf 5 > ~/home",
	} {
		b.sh("cat c; ls -lR")
		wantUnchanged(true, "reading")
		b.sh(change)
		wantUnchanged(false, change)
		before, name := t.entries(keeper.ReadSaved(t.ctx, earlier)), t.newName()
		t.must(marker.Mark(t.ctx, b.ref, name, earlier))
		t.wantEntries(t.entries(keeper.ReadSaved(t.ctx, earlier)), before)
		t.must(keeper.DeleteSaved(t.ctx, earlier))
		wantUnchanged(false, "the mark's deletion")
		t.wantEntries(t.entries(keeper.ReadSaved(t.ctx, name)), t.entries(keeper.ReadWorkspace(t.ctx, b.ref)))
		earlier = name
	}
	t.bootSpec(provider.Spec{Ref: t.newRef(), Seed: provider.Seed{Saved: earlier}}).wantOutput("cat a/f b/f link ~/home; printf 6 > c", "2145")
	t.wantEntries(t.entries(keeper.ReadSaved(t.ctx, earlier)), t.entries(keeper.ReadWorkspace(t.ctx, b.ref)))
}

func entryOf(mode fs.FileMode, content string) provider.Entry {
	if mode == 0 || mode.IsDir() {
		return provider.Entry{Mode: mode}
	}
	return provider.Entry{Mode: mode, Size: int64(len(content)), SHA256: sha256.Sum256([]byte(content))}
}

func edit(path string, oldMode fs.FileMode, old string, mode fs.FileMode, content string) provider.Edit {
	return provider.Edit{Path: path, Was: entryOf(oldMode, old), Becomes: entryOf(mode, content), Content: strings.NewReader(content)}
}

func editing(t *trial) {
	editor, b := as[provider.Editor](t), t.newBox()
	t.wantErr("edit", editor.Edit(t.ctx, t.newRef(), nil), provider.ErrNoBox)
	b.sh("mkdir folder stays; printf 1 | tee private folder/in stays/in file; chmod 600 private; ln -s /etc link")
	t.must(as[provider.Sleeper](t).Sleep(t.ctx, b.ref))
	t.must(editor.Edit(t.ctx, b.ref, []provider.Edit{
		edit("private", 0o644, "1", 0o755, "2"), edit("new/deep/\xff", 0, "", 0o644, ""), edit("stays", fs.ModeDir, "", 0, ""),
		edit("folder", 0, "", fs.ModeSymlink, "private"), edit("folder/in", 0o644, "1", 0, ""), edit("folder", fs.ModeDir, "", 0, ""),
		edit("file/in", 0, "", 0o644, "3"), edit("file", 0o644, "1", 0, ""),
		edit("link/passwd", 0, "", 0o644, "4"), edit("link", fs.ModeSymlink, "/etc", 0, ""),
	}))
	if status, err := t.provider.Probe(t.ctx, b.ref); err != nil || status.State != provider.Asleep {
		t.Errorf("after an edit the box is %v: %v", status.State, err)
	}
	t.boot(b.ref).wantOutput("cat folder stays/in file/in link/passwd new/deep/*; stat -c ' %a %u' private new file/in; test ! -L link", "2134 700 0\n 755 0\n 644 0\n")
}

func staleEdits(t *trial) {
	editor, keeper, b := as[provider.Editor](t), as[provider.Keeper](t), t.newBox()
	b.sh("mkdir folder; printf 1 | tee file other folder/in; ln -s folder link; mkfifo pipe; exec 3> open; sleep 600 > /dev/null 2>&1 &")
	before := t.entries(keeper.ReadWorkspace(t.ctx, b.ref))
	for _, stale := range []provider.Edit{
		edit("file", 0o644, "0", 0o644, "2"), edit("file", 0o755, "1", 0, ""), edit("file", 0, "", 0o644, "2"), edit("gone", 0o644, "1", 0o644, "2"),
		edit("folder", 0, "", 0o644, "2"), edit("file/in", 0, "", 0o644, "2"), edit("link/in", 0o644, "1", 0o644, "2"), edit("link/new", 0, "", 0o644, "2"),
		edit("pipe", 0, "", 0o644, "2"), edit("open", 0o644, "", 0o644, "2"),
	} {
		t.wantErr("edit "+stale.Path, editor.Edit(t.ctx, b.ref, []provider.Edit{edit("other", 0o644, "1", 0o644, "2"), stale}), provider.ErrStale)
	}
	if editor.Edit(t.ctx, b.ref, []provider.Edit{edit("../out", 0, "", 0o644, "2")}) == nil {
		t.Error("an edit left the workspace")
	}
	t.wantEntries(t.entries(keeper.ReadWorkspace(t.ctx, b.ref)), before)
	b.wantOutput("cat other", "1")
}
