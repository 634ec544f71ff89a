package filesync

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/worktree/gittest"
)

var errCut = errors.New("the test cut the connection")

// syncTraffic syncs, and returns how many bytes that took.
func (p *pair) syncTraffic() int64 {
	var traffic atomic.Int64
	measure := func(p []byte) error { traffic.Add(int64(len(p))); return nil }
	want.NoError(p.t, p.trySyncThrough(Serve, tap{sending: measure, received: measure}))
	return traffic.Load()
}

func TestALargeFileTravelsAsItsDifferences(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		old := noise(1, 4<<20+17)
		p := synced(t, content{"large": old})
		from, to := sidesOf(p)
		changed := content{"large": old[:1<<20] + "put in" + old[1<<20:]}
		from.write(changed)
		traffic := p.syncTraffic()
		want.Equal(t, to.has("large", changed["large"]), true)
		if traffic > 64<<10 {
			t.Errorf("six new bytes took %d", traffic)
		}
	})
}

func TestAFileEditedDuringACycleIsKept(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		p := synced(t, content{"replaced": "old", "deleted": "old", "stays": "x"})
		from, to := sidesOf(p)
		from.write(content{"replaced": "travelling", "new": "travelling"})
		from.remove("deleted")
		edits := content{"replaced": "own", "deleted": "own", "new": "own"}
		var once sync.Once
		edit := func(passing []byte) error {
			if bytes.Contains(passing, []byte("travelling")) {
				once.Do(func() { to.write(edits) })
			}
			return nil
		}
		want.NoError(t, p.trySyncThrough(Serve, tap{sending: edit, received: edit}))
		want.Equal(t, p.sync().ConflictPaths, []string{"new", "replaced"})
		to.holds(content{"replaced": "own", "deleted": "own", "new": "own", "stays": "x"})
		from.holds(content{"replaced": "travelling", "deleted": "own", "new": "travelling", "stays": "x"})
	})
}

func TestAWriteBetweenTheCheckAndTheRenameIsKept(t *testing.T) {
	for _, deleting := range []bool{false, true} {
		p := synced(t, content{"file": "old"})
		v := p.local.visit(p.ctx)
		work := task{step: step{path: "file", from: v.tree.at("file")}}
		if !deleting {
			work.to = work.from
			work.staged.name, _ = v.stagingName()
			p.device.write(content{v.staging + "/" + work.staged.name: "new"})
		}
		// The cache vouches for the file, as the first check does when the write comes just after it.
		p.device.write(content{"file": "own"})
		want.NoError(t, os.Chtimes(p.device.at("file"), time.Time{}, time.Unix(time.Now().Unix()+2, 0)))
		found, err := v.root.stat("file")
		want.NoError(t, err)
		v.known["file"] = knownFile{found, work.from.Digest}
		want.Equal(t, isChange(v.carryOut(&work)), true)
		v.close()
		p.device.holds(content{"file": "own"})
	}
}

func TestStagedFilesAreHiddenFromGit(t *testing.T) {
	gittest.Isolate(t)
	p := synced(t, content{"a": "1"})
	gittest.Sh(t, p.box.path, "git init -q")
	p.device.write(content{"a": "2"})
	reached, seen := make(chan struct{}), make(chan struct{})
	p.startWith(func(ctx context.Context, conn io.ReadWriteCloser) error {
		return Serve(ctx, tap{Conn: conn.(net.Conn), received: func(passing []byte) error {
			if frameKind(passing[0]) == frameCommit {
				close(reached)
				<-seen
			}
			return nil
		}})
	}, nil)
	<-reached
	staging, _ := filepath.Glob(p.box.at(stagingPrefix + "*/*"))
	status := gittest.Sh(t, p.box.path, "git status --porcelain --untracked-files=all")
	close(seen)
	want.Equal(t, len(staging), 2)
	want.Equal(t, status, "?? a")
	p.flush()
	want.Equal(t, gittest.Sh(t, p.box.path, "ls -A"), ".git\na")
}

func TestWhatACrashLeftStagedIsClearedAndNotSynced(t *testing.T) {
	p := synced(t, content{"a": "1"})
	left := content{p.local.staging + "/half": "x", p.local.staging + "/" + ignoreFile: ""}
	p.device.write(left)
	p.box.write(left)
	p.reopen()
	p.device.holds(content{"a": "1"})
	p.box.write(content{stagingPrefix + "of-another-pairing/half": "x"})
	p.sync()
	p.device.holds(content{"a": "1"})
	p.box.holds(content{"a": "1", stagingPrefix + "of-another-pairing/half": "x"})
}

// upheaval has each kind of step on both sides.
type upheaval struct{ before, after content }

func newUpheaval(t *testing.T) (*pair, upheaval) {
	large := noise(2, 300<<10)
	u := upheaval{content{}, content{}}
	for _, at := range []string{"d/", "b/"} {
		maps.Copy(u.before, content{at + "edited": "old", at + "large": large, at + "swapped": "old"})
		maps.Copy(u.after, content{at + "edited": "new", at + "large": large + "more", at + "sub/new": "new"})
	}
	u.after["d/swapped/inner"], u.after["b/swapped"] = "new", "old"
	p := synced(t, u.before)
	p.device.remove("d/swapped")
	for path, text := range u.after {
		map[byte]place{'d': p.device, 'b': p.box}[path[0]].write(content{path: text})
	}
	return p, u
}

// survives wants each file to be whole, and the next sync to finish the work.
func (u upheaval) survives(p *pair) {
	p.t.Helper()
	for _, at := range []place{p.device, p.box} {
		found := at.read()
		for path, text := range found {
			if !strings.HasPrefix(path, stagingPrefix) && !strings.HasSuffix(path, "/") && (text == "" || text != u.before[path] && text != u.after[path]) {
				p.t.Fatalf("%s holds %.40q", at.at(path), text)
			}
		}
		for path := range u.before {
			if u.after[path] != "" && found[path] == "" {
				p.t.Fatalf("%s is gone", at.at(path))
			}
		}
	}
	// Work goes on meanwhile, and is no conflict.
	again := content{"d/edited": "newer", "b/edited": "newer"}
	p.device.write(content{"d/edited": "newer"})
	p.box.write(content{"b/edited": "newer"})
	maps.Copy(u.after, again)
	status := p.sync()
	want.Equal(p.t, slices.Concat(status.ConflictPaths, status.Problems), nil)
	p.bothHold(u.after)
}

func TestACutAtAnyPointDamagesNothing(t *testing.T) {
	t.Parallel()
	for allowed := int64(0); ; allowed++ {
		p, u := newUpheaval(t)
		var passed atomic.Int64
		cut := func([]byte) error {
			if passed.Add(1) > allowed {
				return errCut
			}
			return nil
		}
		err := p.trySyncThrough(Serve, tap{sending: cut, received: cut})
		if allowed%2 == 0 {
			p.reopen()
		}
		if u.survives(p); err == nil {
			want.Equal(t, allowed > 10, true)
			return
		}
	}
}

// A power cut can leave the ancestor at any earlier length, or with rubbish at its end.
func TestAnAncestorThatLagsLosesNothing(t *testing.T) {
	p := synced(t, content{"a": "1", "b": "1"})
	p.device.write(content{"a": "2", "c": "2"})
	p.box.write(content{"b": "2", "d/e": "2"})
	p.sync()
	path := filepath.Join(p.cfg.State, "ancestor")
	journal, err := os.ReadFile(path)
	want.NoError(t, err)
	for length := 0; length < len(journal); length += 23 {
		want.NoError(t, os.WriteFile(path, append(journal[:length:length], make([]byte, length%2*30)...), 0o600))
		p.reopen()
		want.Equal(t, p.sync().Files, 4)
		p.bothHold(content{"a": "2", "b": "2", "c": "2", "d/e": "2"})
	}
	p.reopen()
	p.device.remove("c")
	p.sync()
	p.bothHold(content{"a": "2", "b": "2", "d/e": "2"})
}

// TestRandomEditsConverge wants every text that nobody has overwritten or deleted to survive, and the sides to differ
// only where a conflict is listed.
func TestRandomEditsConverge(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, p := rand.New(rand.NewPCG(seed, 0)), synced(t, content{"anchor": "x"})
			alive := map[string]bool{}
			for round := range 8 {
				for i := range 5 {
					at := []place{p.device, p.box}[random.IntN(2)]
					path := string(rune('a' + random.IntN(3)))
					for random.IntN(2) == 0 {
						path += "/" + string(rune('a'+random.IntN(2)))
					}
					for other, text := range at.read() {
						if strings.HasPrefix(other+"/", path+"/") || strings.HasPrefix(path, other+"/") {
							delete(alive, text)
							at.remove(other)
						}
					}
					if _ = os.RemoveAll(at.at(path)); random.IntN(4) > 0 {
						text := fmt.Sprint(round, ".", i)
						at.write(content{path: text})
						alive[text] = true
					}
				}
				if random.IntN(2) == 0 {
					p.reopen()
				}
				status := p.sync()
				want.Equal(t, status.Problems, nil)
				device, box := p.device.read(), p.box.read()
				for text := range alive {
					if !slices.Contains(slices.Collect(maps.Values(device)), text) && !slices.Contains(slices.Collect(maps.Values(box)), text) {
						t.Fatalf("round %d lost %s", round, text)
					}
				}
				for _, files := range []content{device, box} {
					maps.DeleteFunc(files, func(path, _ string) bool {
						return slices.ContainsFunc(status.ConflictPaths, func(conflict string) bool { return strings.HasPrefix(path+"/", conflict+"/") })
					})
				}
				want.Equal(t, device, box)
			}
		})
	}
}
