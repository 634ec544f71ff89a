package filesync

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
)

func TestPatternsAreLimitedOnBothSides(t *testing.T) {
	line := strings.Repeat("a", 1024)
	want.NoError(t, CheckIgnore([]string{line}))
	want.Contains(t, fmt.Sprint(CheckIgnore([]string{line + "a"})), "longer than 1024 bytes")
	file := slices.Repeat([]string{line[1:]}, 256)
	want.NoError(t, CheckIgnore(file))
	file[0] = line
	want.Contains(t, fmt.Sprint(CheckIgnore(file)), "longer than 256 KiB")
}

func fileOfSize(n int64) *entry { return &entry{Kind: kindFile, Digest: sealDigest(sha256.New(), n)} }

func TestWhatTheOtherEndDeclaresIsLimitedOnBothSides(t *testing.T) {
	for limit, stepOf := range map[int64]func(n int) step{
		4096: func(n int) step {
			return step{path: strings.Repeat(strings.Repeat("a", 99)+"/", 40) + strings.Repeat("a", n-4000)}
		},
		200:      func(n int) step { return step{path: strings.Repeat("a/", n-1) + "a"} },
		255:      func(n int) step { return step{path: strings.Repeat("a", n)} },
		1024:     func(n int) step { return step{path: "a", to: linkTo(strings.Repeat("a", n))} },
		64 << 30: func(n int) step { return step{path: "a", to: fileOfSize(int64(n))} },
	} {
		for n, wanted := range map[int64]error{limit: nil, limit + 1: errMalformed} {
			d := decoder{rest: message(nil).step(stepOf(int(n)))}
			d.step()
			want.Equal(t, []any{n, d.err}, []any{n, wanted})
		}
	}
	want.NoError(t, checkTarget("a", strings.Repeat("a", 1024)))
	want.Equal(t, checkTarget("a", strings.Repeat("a", 1025)), errLongTarget)
}

func TestAFolderIsLimitedOnBothSides(t *testing.T) {
	for _, nearlyFull := range []tree{{entries: 500_000 - 1}, {text: 64<<20 - 1}} {
		dir := place{t, t.TempDir()}
		f := newFolder(dir.path, "pairing", newRules(false, nil, nil))
		t.Cleanup(f.startWatching())
		want.NoError(t, f.scan(t.Context(), true, false))
		f.tree.entries, f.tree.text = nearlyFull.entries, nearlyFull.text
		dir.write(content{"a": ""})
		want.NoError(t, f.scan(t.Context(), true, false))
		dir.write(content{"b": ""})
		want.Equal(t, f.scan(t.Context(), true, false), errTooLarge)
	}
}

func TestWhatIsStagedAtOnceIsLimitedOnBothSides(t *testing.T) {
	wantCut := func(steps []step, first int) {
		t.Helper()
		batch, rest := nextBatch(steps)
		want.Equal(t, []int{len(batch), len(rest)}, []int{first, len(steps) - first})
	}
	wantCut(make([]step, 16_384), 16_384)
	wantCut(make([]step, 16_385), 16_384)
	wantCut([]step{{to: fileOfSize(256<<20 - 1)}, {to: fileOfSize(1)}}, 2)
	wantCut([]step{{to: fileOfSize(256<<20 - 1)}, {to: fileOfSize(2)}}, 1)
	wantCut([]step{{to: fileOfSize(64 << 30)}, {to: fileOfSize(1)}}, 1)
}

func TestIgnoreFilesAreLimitedOnBothSides(t *testing.T) {
	dir := place{t, t.TempDir()}
	root, err := openRoot(dir.path)
	want.NoError(t, err)
	defer root.close()
	for size, wanted := range map[int]error{256 << 10: nil, 256<<10 + 1: errLongIgnoreFile} {
		dir.write(content{ignoreFile: strings.Repeat("#", size)})
		_, _, err := readIgnoreFile(root)
		want.Equal(t, err, wanted)
	}

	const text = "a\n"
	_, weight := page{}.afterBox(text).weight("")
	for size, wanted := range map[int]error{1 << 20: nil, 1<<20 + 1: errTooManyRules} {
		book, err := openRulebook(filepath.Join(t.TempDir(), "rules"), false, nil, nil)
		want.NoError(t, err)
		book.boxSize = size - weight
		want.Equal(t, book.expect("", text), wanted)
		want.Equal(t, book.ignores("a", false), wanted == nil)
	}
}

func TestAllIgnoreFilesTogetherAreLimitedOnBothSides(t *testing.T) {
	comment := "# " + strings.Repeat("a", 1000)
	for _, c := range [][2]string{{"", "a\n"}, {"", comment}, {comment, comment + "\nb\n"}} {
		for _, change := range []func(*rulebook, string, string) error{(*rulebook).observe, (*rulebook).expect} {
			sizeAfter := func(others int) (int, error) {
				book, err := openRulebook(filepath.Join(t.TempDir(), "rules"), false, nil, nil)
				want.NoError(t, err)
				want.NoError(t, book.observe("sub", c[0]))
				book.size += others
				err = change(book, "sub", c[1])
				return book.size, err
			}
			alone, err := sizeAfter(0)
			want.NoError(t, err)
			full, err := sizeAfter(16<<20 - alone)
			want.Equal(t, []any{full, err}, []any{16 << 20, nil})
			_, err = sizeAfter(16<<20 - alone + 1)
			want.Equal(t, err, errTooManyRules)
		}
	}
}

func TestDifferencesTravelOnceBothFilesHave64KiB(t *testing.T) {
	const least = 64 << 10
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		text := noise(1, least+1)
		p := synced(t, content{"a": text[:least-1]})
		from, to := sidesOf(p)
		for _, next := range []struct {
			size  int
			whole bool
		}{{least, true}, {least + 1, false}, {least, false}, {least - 1, true}} {
			from.write(content{"a": text[:next.size]})
			traffic := p.syncTraffic()
			want.Equal(t, []any{next.size, to.has("a", text[:next.size]), traffic > least/2}, []any{next.size, true, next.whole})
		}
	})
}

func TestRetriesComeAfter1To30SecondsUnlessTheAttemptWasSlow(t *testing.T) {
	for retries, seconds := range map[int]time.Duration{0: 1, 1: 2, 4: 16, 5: 30, 6: 30, 34: 30, 64: 30, 1 << 30: 30} {
		delay := seconds * time.Second
		want.Equal(t, []time.Duration{retryDelay(retries, 0), retryDelay(retries, delay/5), retryDelay(retries, delay/5+1)}, []time.Duration{delay, delay, delay + 5})
	}
}
