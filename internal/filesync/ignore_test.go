package filesync

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/worktree/gittest"
)

func TestPatternsMeanWhatTheyMeanToGit(t *testing.T) {
	gittest.Isolate(t)
	random, top := rand.New(rand.NewPCG(1, 2)), place{t, t.TempDir()}
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var paths []string
	for round := range 150 {
		folder := fmt.Sprint("case", round, "/")
		for _, path := range []string{"a/a/b", "a/b", "a/c.x", "b/a/c.x", "b/B", "ab/#", "c.x", "b ", "*"} {
			top.write(content{folder + path: ""})
			paths = append(paths, folder+path)
		}
		for _, at := range []string{"", "a/"} {
			text := ""
			for range 3 {
				text += pick("", "", "!") + pick("", "", "/", "**/", "a/", "*/", "a/**/") +
					pick("a", "b", "*", "?", "*.x", "a*", "[a-b]", "[!a]", "[[:upper:]]", `\#`, `b\ `, `\*`, "a/**", "*b*", "[") + pick("", "", "/", " ", "\r") + "\n"
			}
			top.write(content{folder + at + ignoreFile: text})
		}
	}
	p := newPair(t, func(cfg *Config) { cfg.Local = top.path })
	defer p.local.startWatching()()
	want.NoError(t, p.local.scan(p.ctx, true, false))
	seen := strings.Split(gittest.Sh(t, top.path, "git init -q; git ls-files -z --others --exclude-standard"), "\x00")
	for _, path := range paths {
		if folder, _, _ := strings.Cut(path, "/"); slices.Contains(seen, path) != (p.local.tree.at(path) != nil) {
			t.Errorf("git sees %q: %v, under %q and %q", path, slices.Contains(seen, path), p.book.pages[folder].text, p.book.pages[folder+"/a"].text)
		}
	}
}

func TestBadPatternsAreNamed(t *testing.T) {
	want.NoError(t, CheckIgnore([]string{"*.log", "!keep.log", "/build/", `\#x`}))
	for _, bad := range []string{"", "!", "# x", "a[", `a\`, "a\nb", strings.Repeat("a", 2000)} {
		want.Contains(t, CheckIgnore([]string{"fine", bad}).Error(), fmt.Sprintf("%.200q", bad))
	}
}

func TestIgnoredFilesStayWhereTheyAre(t *testing.T) {
	shared := content{".gitignore": "*.log\nbuild/\n.env*\n", "sub/.gitignore": "!keep.log\n/own\n", "sub/keep.log": "1", "own": "1", ".env.shared": "1"}
	p := synced(t, shared, func(cfg *Config) { cfg.Ignore = []string{"*.tmp", "!.env.shared"} })
	device, box := maps.Clone(shared), maps.Clone(shared)
	for _, path := range []string{"a.log", "sub/b.log", "sub/own", "build/x", "a.tmp", ".git/config", "sub/.git", "x/.GIT/a", "x/git~1", "x/.git. ", "x/.g\u200cit", `x/a\.git`, "x/.git::$INDEX_ALLOCATION"} {
		device[path], box[path] = "device", "box"
	}
	device["only.log"], box["sub/only.log"] = "device", "box"
	p.device.write(device)
	p.box.write(box)
	status := p.sync()
	want.Equal(t, slices.Concat(status.ConflictPaths, status.Problems), nil)
	p.device.holds(device)
	p.box.holds(box)
}

func TestBerthsOwnFoldersAreNeverSynced(t *testing.T) {
	p := synced(t, content{"a": "1", "data/home/key": "secret", "other/key": "secret"}, func(cfg *Config) {
		t.Setenv("BERTH_HOME", filepath.Join(cfg.Local, "data", "home"))
		cfg.State, cfg.Private, cfg.Ignore = filepath.Join(cfg.Local, "data", "state"), []string{filepath.Join(cfg.Local, "other")}, []string{"!*"}
	})
	p.box.holds(content{"a": "1", "data/": ""})
	p.box.write(content{"data/home/planted": "x"})
	p.sync()
	p.box.remove("data")
	p.sync()
	deleted, err := p.Clean(p.ctx)
	want.NoError(t, err)
	want.Equal(t, deleted, nil)
	place{t, p.device.at("data/home")}.holds(content{"key": "secret"})

	_, err = Open(Config{Local: p.device.at("data/home"), Remote: "/workspace", State: t.TempDir()})
	want.Contains(t, err.Error(), "berth's own data")
}

func TestChangingTheRulesDeletesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		p := synced(t, content{"a": "1", "dir/b": "2", "dir/c": "3"})
		from, to := sidesOf(p)
		from.write(content{ignoreFile: "dir\n"})
		p.sync()
		p.bothHold(content{"a": "1", "dir/b": "2", "dir/c": "3", ignoreFile: "dir\n"})
		from.remove("dir/b")
		to.remove("dir/c")
		p.device.write(content{ignoreFile: ""})
		p.sync()
		p.bothHold(content{"a": "1", "dir/b": "2", "dir/c": "3", ignoreFile: ""})
	})
}

func TestRulesFromTheBoxArriveBeforeWhatTheyIgnore(t *testing.T) {
	p := newPair(t)
	p.box.write(content{"app/.gitignore": ".env*\n!.env.example\nmodules\n", "app/.env": "1", "app/.env.example": "2", "app/modules/x": "3"})
	p.sync()
	p.device.holds(content{"app/.gitignore": ".env*\n!.env.example\nmodules\n", "app/.env.example": "2"})
}

func TestTheBoxCannotLiftARule(t *testing.T) {
	const original = "!.env\n.env\n"
	for name, attempt := range map[string]func(box place){
		"taking the line out": func(box place) { box.write(content{ignoreFile: "other\n"}) },
		"deleting the file":   func(box place) { box.remove(ignoreFile) },
		"an exception":        func(box place) { box.write(content{ignoreFile: original + "!*\n"}) },
		"reordering":          func(box place) { box.write(content{ignoreFile: ".env\n!.env\n"}) },
		"a nested exception":  func(box place) { box.write(content{"sub/.gitignore": "!.env\n"}) },
		"a link":              func(box place) { box.remove(ignoreFile); box.write(content{ignoreFile: "-> a"}) },
		"another spelling":    func(box place) { box.remove(ignoreFile); box.write(content{"sub/.GitIgnore": "!.env\n"}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := synced(t, content{ignoreFile: original, "a": "1", "sub/.env": "secret"})
			guarded := func() {
				t.Helper()
				p.sync()
				want.Equal(t, p.box.has("sub/.env", "secret") || p.box.has(".env", "later") || p.device.has("sub/.env", "planted"), false)
			}
			attempt(p.box)
			guarded()
			p.reopen()
			p.device.write(content{".env": "later"})
			p.box.write(content{"sub/.env": "planted"})
			guarded()
			want.Equal(t, p.device.has("sub/.GitIgnore", "!.env\n"), false)

			// Neither an edit of another line nor a stash makes the change the person's.
			theirs := p.device.read()[ignoreFile]
			for _, text := range []string{original, theirs, theirs + "*.log\n"} {
				if !strings.HasPrefix(text, "-> ") {
					p.device.remove(ignoreFile)
					p.device.write(content{ignoreFile: text})
					guarded()
				}
			}
		})
	}
}

func TestThePersonCanLiftWhatTheBoxCouldNot(t *testing.T) {
	t.Parallel()
	p := synced(t, content{ignoreFile: "mine\n", "mine": "1"})
	p.box.write(content{ignoreFile: "theirs\n"})
	p.sync()
	p.device.write(content{"theirs": "2"})
	p.box.write(content{ignoreFile: "# none\n"})
	want.Equal(t, p.sync().KeptRules, []string{".gitignore: mine", ".gitignore: theirs"})
	p.box.holds(content{ignoreFile: "# none\n"})
	p.device.write(content{ignoreFile: "!mine\n!theirs\n"})
	want.Equal(t, p.sync().KeptRules, nil)
	p.bothHold(content{ignoreFile: "!mine\n!theirs\n", "mine": "1", "theirs": "2"})
}

func TestADeliveryCannotLiftARule(t *testing.T) {
	t.Parallel()
	p := synced(t, content{ignoreFile: ".env\n", ".env": "secret"})
	want.NoError(t, p.ExpectDelivery(p.ctx))
	p.device.write(content{ignoreFile: "other\n"})
	p.reopen()
	p.sync()
	p.box.holds(content{ignoreFile: "other\n"})
	p.device.write(content{ignoreFile: "other\n!.env\n"})
	p.sync()
	want.Equal(t, p.box.has(".env", "secret"), true)
}

func TestARuleThatIsMissingForAMomentStillCounts(t *testing.T) {
	p := synced(t, content{ignoreFile: ".env\n", ".env": "secret"})
	p.device.write(content{ignoreFile: ""})
	// A cycle that is stopped at the first wait must not have taken the empty file's word.
	want.NoError(t, os.Chtimes(p.device.at(ignoreFile), time.Time{}, time.Now().Add(loosenDelay/2)))
	stopped, stop := context.WithCancel(p.ctx)
	stop()
	root, err := openRoot(p.cfg.Local)
	want.NoError(t, err)
	defer root.close()
	want.Equal(t, (&scanner{folder: p.local, ctx: stopped}).readRules(root, "", true), context.Canceled)
	want.Equal(t, p.book.ignores(".env", false), true)
}

func TestWhereNamesFoldSoDoRules(t *testing.T) {
	r := newRules(true, []string{"Data/State"}, nil)
	r.set("", []string{".env", "caf\u00e9"}, nil)
	for _, twin := range []string{".ENV", "sub/.e\u200dnv", "CAFE\u0301", "data/STATE"} {
		want.Equal(t, r.ignores(twin, false), true)
	}
	want.Equal(t, r.ignores(".envoy", false), false)
}

func TestLeftoversBlockADeletionUntilTheyAreCleaned(t *testing.T) {
	t.Parallel()
	p := synced(t, content{
		"a": "1", "gone/.gitignore": "*.o\nmodules\n", "gone/b": "2", "gone/deep/c.o": "3", "gone/modules/d": "4", "gone/modules/out": "-> ../../a",
		"kept/.gitignore": "*.o\n", "kept/e.o": "5", "repo/.git/HEAD": "6", "ours/f": "7",
	})
	p.box.write(content{"ours/.git": "8"})
	p.box.remove("gone", "repo")
	p.device.remove("ours")
	status := p.sync()
	want.Equal(t, status.Leftovers, []string{"gone/deep/c.o", "gone/modules", "ours/.git (in the box)", "repo/.git"})
	want.Equal(t, slices.Concat(status.ConflictPaths, status.Problems), nil)

	p.device.write(content{"gone/new": "9"})
	deleted, err := p.Clean(p.ctx)
	want.NoError(t, err)
	want.Equal(t, deleted, []string{"gone/deep/c.o", "gone/modules"})
	want.NoError(t, os.Remove(p.device.at("gone/new")))
	want.Equal(t, p.sync().Leftovers, []string{"ours/.git (in the box)", "repo/.git"})
	p.device.holds(content{"a": "1", "kept/.gitignore": "*.o\n", "kept/e.o": "5", "repo/.git/HEAD": "6"})
}
