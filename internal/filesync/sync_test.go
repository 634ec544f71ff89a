package filesync

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"

	"go.uber.org/goleak"

	"github.com/berthworks/berth/internal/want"
)

// roleVariable names a part that the test program plays in place of running its tests.
const roleVariable = "BERTH_TEST_ROLE"

var roles = map[string]func(args []string) error{}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv(roleVariable)]; role == nil {
		goleak.VerifyTestMain(m)
	} else if err := role(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestFirstSyncMergesBothSides(t *testing.T) {
	p := newPair(t)
	p.device.write(content{"a": "1", "both": "same", "dir/b": "22", "empty/": "", "nothing": ""})
	p.box.write(content{"both": "same", "dir/c": "333", "link": "-> dir/c"})
	status := p.sync()
	p.bothHold(content{"a": "1", "both": "same", "dir/b": "22", "dir/c": "333", "empty/": "", "nothing": "", "link": "-> dir/c"})
	want.Equal(t, status.SyncedAt.IsZero(), false)
	want.Equal(t, status, Status{Phase: "idle", Files: 5, Bytes: 10, SyncedAt: status.SyncedAt})
}

func TestWatchedChangesArriveUnasked(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		p := synced(t, content{"stays": "x"})
		p.start()
		p.flush()
		from, to := sidesOf(p)
		for _, change := range []func(){
			func() { from.write(content{"a/b/c/file": "new"}) },
			func() { from.write(content{"a/b/c/file": "one"}) },
			func() { want.NoError(t, os.Rename(from.at("a"), from.at("z"))) },
			func() { from.write(content{"z/b/c/file": "two"}) },
			func() { from.remove("z/b"); from.write(content{"z/b/c/other": "again"}) },
			func() { from.write(content{"z/b/c/other": "three"}) },
			func() { from.remove("z"); from.write(content{"z": "a file now"}) },
			func() { from.remove("z"); from.write(content{"z": "-> stays"}) },
			func() { from.remove("z") },
		} {
			change()
			wanted := from.read()
			p.await("a change", func() bool { return reflect.DeepEqual(to.read(), wanted) })
		}
		want.Equal(t, p.Status().Polling, "")
	})
}

func TestAnEditOnBothSidesKeepsBoth(t *testing.T) {
	p := synced(t, content{"both": "0", "deleted": "0", "dir/old": "0"})
	p.device.write(content{"both": "device", "deleted": "edited", "kind": "file"})
	p.device.remove("dir")
	p.box.write(content{"both": "box", "dir/new": "1", "kind/inner": "2"})
	p.box.remove("deleted")
	p.reopen()
	status := p.sync()
	want.Equal(t, status.ConflictPaths, []string{"both", "kind"})
	p.device.holds(content{"both": "device", "deleted": "edited", "kind": "file", "dir/old": "0", "dir/new": "1"})
	p.box.holds(content{"both": "box", "deleted": "edited", "kind/inner": "2", "dir/old": "0", "dir/new": "1"})

	p.device.remove("both")
	p.box.remove("kind")
	want.Equal(t, p.sync().Conflicts, 0)
	p.bothHold(content{"both": "box", "deleted": "edited", "kind": "file", "dir/old": "0", "dir/new": "1"})
}

func TestConflictsAreAllCountedAndSomeListed(t *testing.T) {
	p := newPair(t)
	for i := range 130 {
		p.device.write(content{fmt.Sprint(i): "device"})
		p.box.write(content{fmt.Sprint(i): "box"})
	}
	status := p.sync()
	want.Equal(t, []int{status.Conflicts, len(status.ConflictPaths)}, []int{130, 100})
}

func TestFlushWaitsForARunAndCloseEndsAll(t *testing.T) {
	p := newPair(t)
	p.device.write(content{"a": "1"})
	flushed := make(chan error)
	go func() { flushed <- p.Flush(p.ctx) }()
	ended := p.startWith(Serve, nil)
	want.NoError(t, <-flushed)
	p.box.holds(content{"a": "1"})
	want.NoError(t, p.Close())
	<-ended
	want.Equal(t, errors.Is(p.stop(), context.Canceled), true)
	want.Equal(t, p.Flush(p.ctx), errClosed)
}
