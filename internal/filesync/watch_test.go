package filesync

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"

	"github.com/fsnotify/fsnotify"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/worktree/gittest"
)

func TestWithoutWatchesAFolderIsPolled(t *testing.T) {
	t.Parallel()
	p := synced(t, content{"a": "1"})
	p.local.subscribe = func(*fsnotify.Watcher, string) error { return syscall.ENOSPC }
	p.start()
	want.Contains(t, p.flush().Polling, "the device's folder is polled, because the system has run out of watches")
	for _, text := range []string{"2", "3"} {
		p.device.write(content{"a": text})
		p.await("a poll", func() bool { return p.box.has("a", text) })
	}
}

func TestAfterAnOverflowAFolderIsPolledUntilItCalms(t *testing.T) {
	t.Parallel()
	p := synced(t, content{"a": "1"})
	defer p.local.startWatching()()
	want.NoError(t, p.local.scan(p.ctx, true, false))
	want.NoError(t, p.local.watcher.events.Remove(p.cfg.Local))
	p.device.write(content{"unseen": "2"})
	p.local.watcher.events.Errors <- fsnotify.ErrEventOverflow
	for p.local.polling == "" {
		<-p.local.watcher.stirred
		want.NoError(t, p.local.scan(p.ctx, false, false))
	}
	want.Equal(t, isFile(p.local.tree.at("unseen")), true)
	for p.local.polling != "" {
		<-p.local.watcher.stirred
		want.NoError(t, p.local.scan(p.ctx, false, false))
	}
}

func TestTheBoxsHeadIsWatched(t *testing.T) {
	gittest.Isolate(t)
	p := synced(t, content{"a": "1"})
	p.start()
	want.Equal(t, p.flush().BoxHead, "")
	git := func(args string) string {
		return gittest.Sh(t, p.box.path, "git "+args)
	}
	git("init -q")
	const commit = "commit -q --allow-empty -m x"
	for _, commands := range [][]string{{commit}, {"checkout -qb deep/branch", commit}, {commit, "pack-refs --all"}, {commit}, {"checkout -q HEAD~"}} {
		for _, args := range commands {
			git(args)
		}
		head := git("rev-parse HEAD")
		p.await("the commit", func() bool { return p.Status().BoxHead == head })
	}
	git("pack-refs --all")
	git("checkout -q deep/branch")
	want.Equal(t, p.flush().BoxHead, git("rev-parse HEAD"))
	p.device.holds(content{"a": "1"})
}

// Each side works in a folder of its own, while cycles run and connections come and go. So nothing may conflict, and
// no side's work may be undone.
func TestWorkDuringCyclesIsAllSeenAndNeverUndone(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			p, random := synced(t, content{"anchor": "x"}), rand.New(rand.NewPCG(seed, 1))
			model := place{t, t.TempDir()}
			model.write(content{"anchor": "x"})
			p.start()
			for i := range 1000 {
				which := random.IntN(2)
				folder := func() string { return fmt.Sprintf("%d/d%d/e%d", which, random.IntN(2), random.IntN(2)) }
				path, other, kind := folder(), folder(), random.IntN(40)
				for _, at := range []place{model, []place{p.device, p.box}[which]} {
					switch kind {
					case 0:
						at.remove(path)
					case 1:
						_ = os.Rename(at.at(path), at.at(other))
					case 2:
						_ = os.Rename(filepath.Dir(at.at(path)), filepath.Dir(at.at(other)))
					default:
						at.write(content{fmt.Sprint(path, "/f", kind%4): fmt.Sprint(i)})
					}
				}
				switch random.IntN(300) {
				case 0:
					_ = p.stop()
					p.start()
				case 1, 2:
					p.flush()
				}
			}
			wanted := model.read()
			p.await("both sides", func() bool {
				return reflect.DeepEqual(p.device.read(), wanted) && reflect.DeepEqual(p.box.read(), wanted)
			})
		})
	}
}
