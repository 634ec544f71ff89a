package providertest

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

func init() {
	filePromises = append(filePromises,
		promise{name: "a folder is listed in order, by pages", try: listingFiles, shares: true},
		promise{name: "paths are made, moved and deleted", try: changingFiles, shares: true},
		promise{name: "what a user stores is theirs", try: storingAsUser},
		promise{name: "a watch tells of every change", try: watchingFiles, shares: true},
	)
}

func (b *box) manager() provider.FileManager {
	manager, offered := b.Box.(provider.FileManager)
	if !offered || isRefused(manager.Describe(b.t.ctx, at("/"))) {
		b.t.Skip("the box is no FileManager")
	}
	return manager
}

func at(path string) provider.Place { return provider.Place{Path: path} }

func failure[T any](_ T, err error) error { return err }

func listingFiles(t *trial) {
	b := t.newBox()
	files := b.manager()
	b.sh(`mkdir -p a/b/c a.d; touch a/b/c/deep a/z "$(printf 'odd\377')"; echo four > z; ln -s a link; ln -s nowhere lost; mkfifo pipe`)
	want := []string{"a folder", "a/b folder", "a/b/c folder", "a/z file", "a.d folder", "link folder/workspace/a", "lost linknowhere", "odd\uFFFD file", "pipe other", "z file"}
	for _, limit := range []int{1, 3, 10, 100} {
		var got []string
		for after, more := "", true; more; more = after != "" {
			page, err := files.List(t.ctx, at("."), 3, limit, after)
			t.must(err)
			for _, entry := range page.Entries {
				got = append(got, strings.TrimPrefix(entry.Path, "/workspace/")+" "+string(entry.Kind)+entry.Target)
			}
			after = page.Next
		}
		if !slices.Equal(got, want) {
			t.Errorf("pages of %d: got %q, want %q", limit, got, want)
		}
	}
	if file, err := files.Describe(t.ctx, at("z")); err != nil || file.Size != 5 || file.Owner != "root" || file.Group != "root" || file.Mode != 0o644 {
		t.Errorf("describe: %+v, %v", file, err)
	}
	t.wantCode("list a file", failure(files.List(t.ctx, at("z"), 1, 1, "")), protocol.CodeFileRefused)
	t.wantCode("list a pipe", failure(files.List(t.ctx, at("pipe"), 1, 1, "")), protocol.CodeFileRefused)
	t.wantCode("list what is missing", failure(files.List(t.ctx, at("missing"), 1, 1, "")), protocol.CodeFileNotFound)
	t.wantCode("list from no page", failure(files.List(t.ctx, at("."), 1, 1, "?")), protocol.CodeInvalidRequest)
}

func changingFiles(t *trial) {
	b := t.newBox()
	files := b.manager()
	t.must(failure(files.MakeFolder(t.ctx, at("a/b/"))))
	t.wantCode("make it again", failure(files.MakeFolder(t.ctx, at("a/b"))), protocol.CodeFileExists)
	b.sh("echo kept > a/b/file; ln -s /workspace/c link; mkdir other; ln -s ../c other/link")
	t.wantCode("make a folder of a file", failure(files.MakeFolder(t.ctx, at("a/b/file"))), protocol.CodeFileRefused)
	t.wantCode("move what is missing", failure(files.Move(t.ctx, at("missing"), "never/made")), protocol.CodeFileNotFound)
	t.wantCode("move a folder into itself", failure(files.Move(t.ctx, at("a"), "a/b/in")), protocol.CodeFileRefused)
	if moved, err := files.Move(t.ctx, at("a/b"), "c/d"); err != nil || moved.Path != "/workspace/c/d" || moved.Kind != protocol.FileFolder {
		t.Errorf("move: %+v, %v", moved, err)
	}
	for _, path := range []string{"/", ".", "c/d/.."} {
		t.wantCode("delete "+path, files.Delete(t.ctx, at(path), true), protocol.CodeFileRefused)
	}
	t.wantCode("delete a full folder", files.Delete(t.ctx, at("c"), false), protocol.CodeFileRefused)
	t.wantCode("delete what is missing", files.Delete(t.ctx, at("missing"), true), protocol.CodeFileNotFound)
	t.must(files.Delete(t.ctx, at("link/"), true))
	t.must(files.Delete(t.ctx, at("other"), true))
	t.must(files.Delete(t.ctx, at("a"), false))
	b.wantOutput("ls; cat c/d/file", "c\nkept\n")

	b.sh("mkdir source; echo far > source/file")
	t.must(failure(files.Move(t.ctx, at("source"), "/tmp/far/away")))
	b.wantOutput("ls; cat /tmp/far/away/file", "c\nfar\n")
}

func storingAsUser(t *trial) {
	b := t.bootForUser(provider.Spec{Ref: t.newRef(), User: protocol.OrdinaryUser})
	files := b.manager()
	theirs := func(path string) provider.Place { return provider.Place{Path: path, User: protocol.OrdinaryUser} }
	how := provider.Storing{Mode: 0o640, KeepMode: true, Metadata: map[string]string{"origin": "test", "empty": ""}}
	for path, absolute := range map[string]string{"~/new/file": "/home/user/new/file", "/root/new/file": "/root/new/file", "/new/file": "/new/file"} {
		if got, err := files.Store(t.ctx, theirs(path), how, strings.NewReader("one")); err != nil || got != absolute {
			t.Fatalf("store %s: %q, %v", path, got, err)
		}
		b.wantOutput("stat -c '%U:%G %a' "+absolute+" $(dirname "+absolute+")", "user:user 640\nuser:user 755\n")
		if file, err := files.Describe(t.ctx, theirs(path)); err != nil || file.Owner != "user" || !maps.Equal(file.Metadata, how.Metadata) {
			t.Errorf("describe %s: %+v, %v", path, file, err)
		}
	}
	t.must(failure(files.Store(t.ctx, theirs("~/new/file"), provider.Storing{Mode: 0o777, KeepMode: true}, strings.NewReader("two"))))
	t.must(failure(files.MakeFolder(t.ctx, theirs("~/made"))))
	t.must(failure(files.MakeFolder(t.ctx, at("~/made"))))
	b.wantOutput("stat -c '%U %a' /home/user/new/file /home/user/made /root/made", "user 640\nuser 755\nroot 755\n")
	content, err := files.Fetch(t.ctx, theirs("~/new/file"), false)
	t.must(err)
	defer content.Close()
	if text, err := io.ReadAll(content); err != nil || string(text) != "two" {
		t.Errorf("fetch: %q, %v", text, err)
	}
	t.wantCode("a stranger", failure(files.Describe(t.ctx, provider.Place{Path: "/", User: "stranger"})), protocol.CodeUserNotFound)
}

func watchingFiles(t *trial) {
	b := t.newBox()
	files := b.manager()
	b.sh("mkdir -p top/old")
	watch, err := files.Watch(t.ctx, at("top"), true, true)
	t.must(err)
	defer watch.Close()
	wantChanges := func(want ...string) {
		t.Helper()
		for _, want := range want {
			change, err := watch.Next()
			t.must(err)
			if got := string(change.Kind) + " " + change.Name; got != want {
				t.Fatalf("got the change %q, want %q", got, want)
			}
		}
	}
	t.must(b.WriteFile(t.ctx, "top/old/file", 0o644, strings.NewReader("one")))
	t.must(b.WriteFile(t.ctx, "top/old/file", 0o644, strings.NewReader("two")))
	wantChanges("created old/file", "written old/file", "written old/file")
	b.sh("mv top/old top/new")
	wantChanges("moved_away old", "created new", "created new/file")
	b.sh("chmod 600 top/new/file")
	if change, err := watch.Next(); err != nil || change.Kind != protocol.ChangeAttributes || change.File == nil || change.File.Mode != 0o600 {
		t.Errorf("a change of mode: %+v, %v", change, err)
	}
	b.sh("mv top/new away")
	wantChanges("moved_away new")
	b.sh("touch away/unseen; mkfifo top/last; rm top/last; rmdir top")
	wantChanges("created last", "removed last")
	t.wantCode("the folder has gone", failure(watch.Next()), protocol.CodeFileNotFound)
}
