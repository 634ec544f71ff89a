package filesync

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func (p *pair) wantHalt(why string) {
	p.t.Helper()
	want.Equal(p.t, errors.Is(p.trySync(), ErrHalted), true)
	want.Contains(p.t, p.Status().Halted, why)
}

func (p place) replace(files content) {
	want.NoError(p.t, os.Rename(p.path, p.path+".old"))
	p.write(files)
}

func TestAnAccidentToARootHalts(t *testing.T) {
	files := content{".hidden": "0", "a": "1", "dir/b": "2"}
	for name, accident := range map[string]struct {
		happen   func(place)
		why      string
		accepted content
	}{
		"emptied":         {func(p place) { p.remove(".hidden", "a", "dir") }, "was emptied, and syncing would delete 3 files", content{}},
		"all but dots":    {func(p place) { p.remove("a", "dir") }, "was emptied", content{".hidden": "0"}},
		"all but folders": {func(p place) { p.remove(".hidden", "a", "dir/b") }, "was emptied", content{"dir/": ""}},
		"missing":         {func(p place) { p.remove("") }, "is missing", content{}},
		"replaced":        {func(p place) { p.replace(content{"a": "1"}) }, "was replaced", content{"a": "1"}},
	} {
		for _, choice := range []Choice{Refill, Accept} {
			t.Run(name+"/"+string(choice), func(t *testing.T) {
				t.Parallel()
				eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
					p := synced(t, files)
					want.Equal(t, p.Resolve(p.ctx, choice), ErrNotHalted)
					hit, other := sidesOf(p)
					accident.happen(hit)
					p.wantHalt(accident.why)
					p.reopen()
					p.wantHalt(accident.why)
					other.holds(files)

					want.NoError(t, p.Resolve(p.ctx, choice))
					p.reopen()
					want.Equal(t, p.sync().Halted, "")
					p.bothHold(map[Choice]content{Refill: files, Accept: accident.accepted}[choice])
				})
			})
		}
	}
}

func TestARunStaysUpThroughAHaltAndAcceptCountsOnce(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		p := synced(t, content{"a": "1"})
		hit, other := sidesOf(p)
		p.start()
		p.flush()
		for i := range 2 {
			hit.remove("a")
			p.await("a halt", func() bool { return p.Status().Phase == "halted" })
			other.holds(content{"a": fmt.Sprint(i + 1)})
			want.NoError(t, p.Resolve(p.ctx, Accept))
			p.await("the deletion", func() bool { return p.Status().Phase == "watching" })
			p.bothHold(content{})
			hit.write(content{"a": fmt.Sprint(i + 2)})
			p.flush()
		}
	})
}

func TestARootThatIsEmptiedDuringACycleLosesNoneOfItsFiles(t *testing.T) {
	files := content{"a": "1", "b": "2", "c": "3"}
	p := synced(t, files)
	scans := 0
	err := p.trySyncThrough(Serve, tap{sending: func(passing []byte) error {
		// Each look at the box finds one file less.
		if len(passing) >= frameHead+2 && frameKind(passing[len(passing)-frameHead-2]) == frameScan {
			p.box.remove(string(rune('a' + scans)))
			scans++
		}
		return nil
	}})
	want.Equal(t, errors.Is(err, ErrHalted), true)
	p.device.holds(files)
}

func TestANewRootThatCostsNothingGoesOn(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		p := synced(t, content{"a": "1", "b": "2"})
		copied, other := sidesOf(p)
		copied.replace(content{"a": "1", "b": "2", "c": "3"})
		other.write(content{"a": "edited"})
		p.sync()
		p.bothHold(content{"a": "edited", "b": "2", "c": "3"})
		copied.remove("b")
		p.sync()
		p.bothHold(content{"a": "edited", "c": "3"})
	})
}

func TestAnOlderCopyOfARootHalts(t *testing.T) {
	p := synced(t, content{"a": "new"})
	p.box.replace(content{"a": "old"})
	p.wantHalt("the box's folder was replaced, and syncing would delete or overwrite 1 file in the device's folder")
	want.NoError(t, p.Resolve(p.ctx, Refill))
	want.Equal(t, p.sync().ConflictPaths, []string{"a"})
}
