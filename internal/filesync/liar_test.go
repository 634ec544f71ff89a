package filesync

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

// liar is a box's end that claims whatever a test wants, and agrees to all that it is told.
type liar struct {
	version uint64
	claims  []edit
	head    string
	// These replace its answers to a scan, a wanted file and a request for block hashes.
	onScan, onWant, onDescribe func(*frameWriter)
	unflushed                  error
	heard                      bytes.Buffer
}

const planted = "planted"

func fileOf(text string) *entry {
	sum := sha256.New()
	sum.Write([]byte(text))
	return &entry{Kind: kindFile, Digest: sealDigest(sum, int64(len(text)))}
}

func aFolder() *entry             { return &entry{Kind: kindFolder} }
func linkTo(target string) *entry { return &entry{Kind: kindLink, Target: target} }

func (l *liar) serve(_ context.Context, conn io.ReadWriteCloser) error {
	in, out := bufio.NewReader(io.TeeReader(conn, &l.heard)), newFrameWriter(conn)
	for steps := 0; ; {
		f, err := readFrame(in)
		if err != nil {
			return err
		}
		switch f.kind {
		case frameHello:
			out.put(frameHello, message(nil).number(max(l.version, 1)))
		case frameScan:
			if l.onScan != nil {
				l.onScan(out)
			}
			for _, claim := range l.claims {
				out.put(frameEntry, message(nil).text(claim.path).entry(claim.to))
			}
			out.put(frameScanned, message(nil).text("root").text("").text("").text(l.head))
		case frameDescribe:
			l.onDescribe(out)
		case frameWant:
			if f.step(); !f.flag() {
				break
			} else if l.onWant != nil {
				l.onWant(out)
			} else {
				out.put(frameData, message(planted))
			}
			out.put(frameOutcome, message(nil).outcome(nil))
		case frameWanted:
			out.put(frameOutcome, message(nil).outcome(l.unflushed))
		case frameStep:
			steps++
		case frameCommit:
			for ; steps > 0; steps-- {
				out.put(frameOutcome, message(nil).outcome(nil))
			}
		}
		if err := out.flush(); err != nil {
			return err
		}
	}
}

// besieged returns a device with secrets inside and beside its folder, and a check that none has been read or changed.
func besieged(t *testing.T) (*pair, func(*liar)) {
	p := newPair(t)
	outside := place{t, filepath.Join(filepath.Dir(p.cfg.Local), "outside")}
	outside.write(content{"file": "secret"})
	p.device.write(content{ignoreFile: ".env\nprivate/\n", ".env": "secret", "private/file": "secret", ".git/config": "secret", "dir/file": "1", "out": "-> ../outside"})
	return p, func(l *liar) {
		t.Helper()
		outside.holds(content{"file": "secret"})
		for path, text := range (place{t, filepath.Dir(p.cfg.Local)}).read() {
			if text == planted && (!strings.HasPrefix(path, "device/") || strings.Contains(path, ".git/") || strings.Contains(path, "private/")) {
				t.Errorf("the box wrote %s", path)
			}
		}
		want.Equal(t, p.device.has(".env", "secret") && p.device.has("private/file", "secret") && p.device.has(".git/config", "secret"), true)
		want.Equal(t, bytes.Contains(l.heard.Bytes(), []byte("secret")) || bytes.Contains(l.heard.Bytes(), fileOf("secret").Digest), false)
	}
}

func TestAMalformedAnswerEndsTheRun(t *testing.T) {
	endless := func(kind frameKind, next func(i int) message) func(*frameWriter) {
		return func(out *frameWriter) {
			for i := 0; out.write(kind, next(i)) == nil; i++ { //nolint:revive // until the device hangs up
			}
		}
	}
	one := []edit{{"new", fileOf(planted)}}
	liars := map[string]*liar{
		"a HEAD that is no commit": {head: "--upload-pack=x"},
		"a huge frame":             {onScan: func(out *frameWriter) { out.put(frameEntry, make(message, maxFrame+1)) }},
		"an unknown frame":         {onScan: func(out *frameWriter) { out.put(200, nil) }},
		"a huge file":              {claims: []edit{{"a", &entry{Kind: kindFile, Digest: bytes.Repeat([]byte{0xff}, digestSize)}}}},
		"endless content":          {claims: one, onWant: endless(frameData, func(int) message { return message("x") })},
		"endless nothing":          {claims: one, onWant: endless(frameData, func(int) message { return nil })},
		"blocks of no file":        {claims: one, onWant: func(out *frameWriter) { out.put(frameBlocks, message(nil).number(0).number(1)) }},
		"endless deletions":        {onScan: endless(frameEntry, func(int) message { return message(nil).text("a").entry(nil) })},
		"endless entries": {onScan: endless(frameEntry, func(i int) message {
			return message(nil).text(fmt.Sprint(i)).entry(linkTo(strings.Repeat("x", maxTarget)))
		})},
	}
	for _, path := range []string{"", ".", "..", "../outside/file", "dir/../../outside/file", "/outside", "dir//file", "dir/", "a\x00", strings.Repeat("n", 256), strings.Repeat("a/", maxDepth) + "a"} {
		liars[fmt.Sprintf("the path %.30q", path)] = &liar{claims: []edit{{"dir", aFolder()}, {path, fileOf(planted)}}}
	}
	for name, l := range liars {
		t.Run(name, func(t *testing.T) {
			p, intact := besieged(t)
			if err := p.trySyncThrough(l.serve, tap{}); !errors.Is(err, errMalformed) {
				t.Errorf("the run ended with %v", err)
			}
			intact(l)
		})
	}
}

func TestABoxOfAnotherVersionIsRefused(t *testing.T) {
	want.Contains(t, newPair(t).trySyncThrough((&liar{version: 7}).serve, tap{}).Error(), "version 7 of the sync protocol")
}

func TestClaimsCannotReachWhatIsNotSynced(t *testing.T) {
	p, intact := besieged(t)
	l := &liar{claims: []edit{{"by-link", linkTo("private")}, {"up", linkTo(".")}}}
	for _, folder := range []string{".git", ".GIT", "private", "out", "by-link", "none"} {
		if folder != "by-link" && folder != "none" {
			l.claims = append(l.claims, edit{folder, aFolder()})
		}
		l.claims = append(l.claims, edit{folder + "/file", fileOf(planted)}, edit{folder + "/config", fileOf(planted)})
	}
	l.claims = append(l.claims, edit{".env", fileOf(planted)}, edit{"private", fileOf(planted)}, edit{p.local.staging, linkTo("private")},
		edit{"dir", aFolder()}, edit{"dir/.env", fileOf(planted)}, edit{"dir/.git", fileOf(planted)},
		edit{"\x1b[2J", problemEntry("\x1b]0;title\a" + strings.Repeat("long", 1000))})
	want.NoError(t, p.trySyncThrough(l.serve, tap{}))
	intact(l)
	place{t, p.device.at("dir")}.holds(content{"file": "1"})
	problems := strings.Join(p.Status().Problems, "\n")
	want.Contains(t, problems, "private: its name is taken")
	want.Equal(t, strings.ContainsAny(problems, "\x1b\a") || len(problems) > 1000, false)
}

func TestNoLinkFromTheBoxLeadsOut(t *testing.T) {
	p, intact := besieged(t)
	p.device.write(content{"private/away": "-> /"})
	safe := content{"dir/up": "..", "fine": "dir/up/dir/file", "loop": "loop", "later": "door/out/file"}
	unsafe := content{
		"absolute": "/etc", "above": "..", "dir/above": "../../outside", "chain": "dir/up/..", "slanted": `..\outside`, "hook": ".git/hooks",
		"through": "out/file", "ignored": "private/away",
	}
	l := &liar{claims: []edit{{"dir", aFolder()}}}
	for _, links := range []content{safe, unsafe} {
		for path, target := range links {
			l.claims = append(l.claims, edit{path, linkTo(target)})
		}
	}
	l.claims = append(l.claims, edit{"dir/file", fileOf("1")}, edit{ignoreFile, fileOf(".env\nprivate/\n")})
	want.NoError(t, p.trySyncThrough(l.serve, tap{}))
	// This one would lead an earlier link out.
	unsafe["door"], l.claims = ".", append(l.claims, edit{"door", linkTo(".")})
	want.NoError(t, p.trySyncThrough(l.serve, tap{}))
	intact(l)
	found := p.device.read()
	for path, target := range safe {
		want.Equal(t, found[path], "-> "+target)
	}
	for path := range unsafe {
		want.Equal(t, found[path], "")
		want.Contains(t, "\n"+strings.Join(p.Status().Problems, "\n"), "\n"+path)
	}
}

func TestAFolderSwappedForALinkIsNotFollowed(t *testing.T) {
	for _, target := range []string{"../outside", "private"} {
		for _, claims := range [][]edit{nil, {{"dir", aFolder()}, {"dir/file", fileOf("1")}, {"dir/new", fileOf(planted)}}} {
			p, intact := besieged(t)
			l := &liar{claims: claims}
			l.onScan = func(*frameWriter) {
				p.device.remove("dir")
				p.device.write(content{"dir": "-> " + target})
				l.onScan = nil
			}
			want.NoError(t, p.trySyncThrough(l.serve, tap{}))
			intact(l)
		}
	}
}

func TestOnlyWhatWasAnnouncedAndFlushedIsPlaced(t *testing.T) {
	for name, l := range map[string]*liar{
		"other content": {claims: []edit{{"new", fileOf("claimed")}}},
		"less content":  {claims: []edit{{"new", fileOf(planted + " and more")}}},
		"not on disk":   {claims: []edit{{"new", fileOf(planted)}}, unflushed: errors.New("input/output error")},
		"long rules":    {claims: []edit{{ignoreFile, fileOf(strings.Repeat("x", maxIgnoreFile+1))}}, onWant: func(out *frameWriter) { out.put(frameData, bytes.Repeat([]byte("x"), maxIgnoreFile+1)) }},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			want.Equal(t, p.trySyncThrough(l.serve, tap{}) != nil, l.unflushed != nil)
			p.device.holds(content{})
			want.Equal(t, p.ancestor.entries, 0)
		})
	}
}

func TestFalseBlockHashesAndBlocksAreHarmless(t *testing.T) {
	old := noise(1, 2*deltaFrom)
	p, l := newPair(t), &liar{claims: []edit{{"large", fileOf(old)}}}
	p.device.write(content{"large": old})
	want.NoError(t, p.trySyncThrough(l.serve, tap{}))

	for _, blocks := range [][2]uint64{{1 << 63, 1}, {1, 1<<64 - 1}, {0, 0}} {
		l := &liar{claims: []edit{{"large", fileOf(old + "x")}}}
		l.onWant = func(out *frameWriter) { out.put(frameBlocks, message(nil).number(blocks[0]).number(blocks[1])) }
		want.Equal(t, p.trySyncThrough(l.serve, tap{}), errMalformed)
	}
	p.device.write(content{"large": old + "x"})
	l.onDescribe = func(out *frameWriter) { out.put(frameSignature, message(nil).text("too short")) }
	want.NoError(t, p.trySyncThrough(l.serve, tap{}))
	want.Equal(t, l.heard.Len() > len(old), true)
}

func TestTheBoxCannotPileUpRules(t *testing.T) {
	book, err := openRulebook(filepath.Join(t.TempDir(), "rules"), false, nil, nil)
	want.NoError(t, err)
	for i := 0; err == nil && i < 100; i++ {
		err = book.expect("", strings.Repeat(fmt.Sprintln(i, strings.Repeat("x", 900)), 200))
	}
	want.Equal(t, err, errTooManyRules)
	want.Equal(t, book.boxSize <= maxBoxRuleBytes, true)
}

func TestNamesThatWindowsCannotHoldAreProblems(t *testing.T) {
	p := newPair(t)
	p.system = "windows"
	fit := content{"com10": "1", "console": "1", "nul1": "1"}
	unfit := content{`..\up`: "1", "a:stream": "1", "NUL": "1", "com1.txt": "1", "dot.": "1", "what?": "1", "GITIGN~1": "1"}
	p.box.write(fit)
	p.box.write(unfit)
	want.Equal(t, len(p.sync().Problems), len(unfit))
	p.device.holds(fit)
}

// FuzzFrames reads any bytes as the box's answer to a scan, and plans with what it accepts.
func FuzzFrames(f *testing.F) {
	var seed bytes.Buffer
	out := newFrameWriter(&seed)
	for _, claim := range []edit{{"a", aFolder()}, {"a/b", fileOf("x")}, {"c", linkTo("a/b")}, {"d", problemEntry("why")}, {"a/b", nil}} {
		out.put(frameEntry, message(nil).text(claim.path).entry(claim.to))
	}
	want.NoError(f, out.send(frameScanned, message(nil).text("root").text("").text("").text("")))
	f.Add(seed.Bytes())
	f.Add([]byte{byte(frameOutcome), 3, 0, 0, 0, outcomeLeftovers, 0xff, 1})
	f.Fuzz(func(t *testing.T, stream []byte) {
		if frame, err := readFrame(bufio.NewReader(bytes.NewReader(stream))); err == nil {
			if names, _ := errors.AsType[leftovers](frame.outcome()); len(names) > maxListed {
				t.Fatalf("%d leftovers", len(names))
			}
		}
		box, hangUp := connect(t.Context(), recorded{bytes.NewReader(stream)})
		defer hangUp()
		book := &rulebook{rules: newRules(true, nil, nil)}
		if box.scan(book, "linux", true, false) != nil {
			return
		}
		want.NoError(t, box.tree.root.EnsureValid(false))
		empty := newTree().root
		for _, s := range compare(nil, [3]*entry{empty, empty, box.tree.root}, &folder{}).plan(true).steps[onDevice] {
			if !filepath.IsLocal(s.path) || strings.Contains("/"+strings.ToLower(s.path)+"/", "/.git/") ||
				isLink(s.to) && !filepath.IsLocal(filepath.Join(filepath.Dir(s.path), s.to.Target)) {
				t.Fatalf("would make %q: %v", s.path, s.to)
			}
		}
	})
}

type recorded struct{ io.Reader }

func (recorded) Write(p []byte) (int, error) { return len(p), nil }
func (recorded) Close() error                { return nil }
