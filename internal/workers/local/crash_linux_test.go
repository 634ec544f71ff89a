//go:build crashpoints && (amd64 || arm64)

package local

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/berthworks/berth/workers/provider"
)

func init() { roles["serve"] = bootAndRemove }

// bootAndRemove takes a box through its whole life.
func bootAndRemove(args []string) error {
	ctx, ref := context.Background(), newRef()
	ref.Box = args[1]
	p, err := New(Config{Dir: args[0]})
	if err != nil {
		return err
	}
	instance, err := p.Boot(ctx, limitedIfPossible(p, ref))
	if err != nil {
		return err
	}
	b, err := p.Connect(ctx, ref)
	if err != nil {
		return err
	}
	cmd := script("setsid sleep 1000 & mkdir -p theirs/in; chown -R 1000 theirs")
	cmd.ID, cmd.Boot = "litter", instance.Boot
	if err := b.Start(ctx, cmd); err != nil {
		return err
	}
	_, err = b.Wait(ctx, cmd.ID)
	return errors.Join(err, p.Pause(ctx, ref), p.Remove(ctx, ref))
}

func limitedIfPossible(p provider.Provider, ref provider.Ref) provider.Spec {
	spec := provider.Spec{Ref: ref}
	if can := p.Abilities(); can.MemoryLimit && can.CPULimit {
		spec.MemoryBytes, spec.CPUs = 256<<20, 1
	}
	return spec
}

// crashAt kills a server at its nth crash point, and returns that point's name, or nothing if there are fewer.
func crashAt(t *testing.T, at, role string, args ...string) string {
	points := t.TempDir()
	must(t, os.WriteFile(filepath.Join(points, "armed"), []byte(at), 0o600))
	server := self(t, role, args...)
	server.Env = append(server.Env, "BERTH_CRASHPOINTS="+points)
	out, err := server.CombinedOutput()
	step, _ := os.ReadFile(filepath.Join(points, "crashed"))
	if (err == nil) != (len(step) == 0) {
		t.Fatalf("at %q the server ended with %v: %s", step, err, out)
	}
	return string(step)
}

func TestAKilledServerLeavesNothingBehind(t *testing.T) {
	first := open(t)
	reached := map[string]bool{}
	for n, more := 1, true; more; n++ {
		for _, bootAgain := range []bool{false, true} {
			ref := newRef()
			t.Cleanup(func() { must(t, first.Remove(patient(t), ref)) })
			step := crashAt(t, strconv.Itoa(n), "serve", first.dir, ref.Box)
			if more = step != ""; !more {
				break
			}
			reached[step] = true
			t.Run(step+map[bool]string{false: " then remove", true: " then boot"}[bootAgain], func(t *testing.T) {
				recoverFromCrash(t, openAt(t, first.dir), ref, bootAgain)
			})
		}
	}

	want := []string{
		"local.boot.built", "local.boot.cgroups", "local.boot.folder", "local.boot.identified", "local.boot.launched",
		"local.boot.recorded", "local.remove.cgroups", "local.remove.deleted", "local.remove.killed", "local.remove.withdrawn",
	}
	if ids, _ := first.ids(); ids.hasRange() && !ids.asRoot {
		want = slices.Insert(want, 6, "local.helper.done")
	}
	if got := slices.Sorted(maps.Keys(reached)); !slices.Equal(got, want) {
		t.Errorf("the server was killed at %q, want %q", got, want)
	}
}

func recoverFromCrash(t *testing.T, p *local, ref provider.Ref, bootAgain bool) {
	listed, err := p.List(patient(t))
	must(t, err)
	if left := leftovers(t, p.dir, ref); len(left) > 0 && !slices.Contains(listed, ref) {
		t.Errorf("the box is not listed, but has %q", left)
	}
	folder, _ := p.box(ref)
	if r, _ := folder.lastRun(); r.Process.PID == 0 && !r.Cgroups.CanFreeze() {
		// A guest that was never recorded is not removed, but leaves by itself.
		for ctx := patient(t); len(guestsOf(ref.Box)) > 0; {
			must(t, ctx.Err())
		}
	}
	if bootAgain {
		boot(t, p, limitedIfPossible(p, ref)).wantOutput("echo alive", "alive\n")
		if guests := guestsOf(ref.Box); len(guests) != 1 {
			t.Errorf("the box has the guests %v", guests)
		}
	}
	must(t, p.Remove(patient(t), ref))
	wantNothingLeft(t, p.dir, ref)
}
