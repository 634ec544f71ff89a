//go:build crashpoints && (amd64 || arm64)

package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

func init() {
	roles["keep"] = func(args []string) error {
		p, err := New(Config{Dir: args[0]})
		if err == nil {
			_, err = keeperCalls[args[2]](context.Background(), p.(*local), seededSpec(args[1], args[3]))
		}
		return err
	}
}

func seededSpec(id, archive string) provider.Spec {
	spec := provider.Spec{Ref: newRef(), Seed: provider.Seed{Archive: archive}, Mounts: []protocol.Mount{{At: "/workspace/link", LinkTo: "/tmp"}}}
	spec.Box = id
	return spec
}

// keeperCalls save under the box's id.
var keeperCalls = map[string]func(context.Context, *local, provider.Spec) (kept bool, err error){
	"boot": func(ctx context.Context, p *local, spec provider.Spec) (bool, error) {
		_, err := p.Boot(ctx, spec)
		return false, err
	},
	"snapshot": func(ctx context.Context, p *local, spec provider.Spec) (bool, error) {
		return true, p.Snapshot(ctx, spec.Ref, spec.Box)
	},
	"remove": func(ctx context.Context, p *local, spec provider.Spec) (bool, error) {
		return p.RemoveKeeping(ctx, spec.Ref, spec.Box)
	},
	"delete": func(ctx context.Context, p *local, spec provider.Spec) (bool, error) {
		return false, p.DeleteSaved(ctx, spec.Box)
	},
}

func TestAKilledServerLosesNoWork(t *testing.T) {
	first, source := open(t), t.TempDir()
	writeFiles(t, source, map[string]os.FileMode{"in/seeded": 0o644})
	archive := archiveOf(t, source)
	const work = "echo work > in/work; chown -R 1000 .; :"
	for _, c := range []struct {
		call, script string
		kept         bool
		steps        []string
	}{
		{call: "boot", steps: []string{"local.seed.filled", "local.seed.stamped"}},
		{call: "snapshot", script: work, kept: true, steps: []string{"local.snapshot.frozen", "local.snapshot.copied", "local.snapshot.flushed", "local.snapshot.named"}},
		{call: "remove", script: work, kept: true, steps: []string{"local.keep.prepared", "local.keep.moved"}},
		{call: "remove", script: "true", steps: []string{"local.remove.withdrawn"}},
		{call: "delete", script: work, steps: []string{"local.saved.withdrawn"}},
	} {
		var reached []string
		crash := func(at string) (step string) {
			t.Run(c.call, func(t *testing.T) {
				ctx, spec := patient(t), seededSpec(newRef().Box, archive)
				deleteLater(t, first, spec.Box)
				t.Cleanup(func() { must(t, first.Remove(patient(t), spec.Ref)) })
				if c.script != "" {
					boot(t, first, spec).sh(c.script)
				}
				if c.call == "delete" {
					_, err := first.RemoveKeeping(ctx, spec.Ref, spec.Box)
					must(t, err)
				}
				step = crashAt(t, at, "keep", first.dir, spec.Box, c.call, archive)
				reached = append(reached, step)
				t.Log("killed at", step)

				p := openAt(t, first.dir)
				if b, _ := p.box(spec.Ref); c.call == "snapshot" {
					r, err := b.running()
					must(t, err)
					if paused, err := b.isPaused(ctx, r); paused || err != nil {
						t.Errorf("the next server leaves the box paused: %v", err)
					}
				}
				kept, err := keeperCalls[c.call](ctx, p, spec)
				if err != nil || kept != c.kept {
					t.Fatalf("the repeat gave %v, %v", kept, err)
				}
				if c.call == "boot" {
					boot(t, p, spec).wantOutput("cat in/seeded; ls", "host\nin\nlink\n")
					if kept, err := p.RemoveKeeping(ctx, spec.Ref, spec.Box); kept || err != nil {
						t.Errorf("an unchanged workspace was kept: %v, %v", kept, err)
					}
				}
				if kept {
					boot(t, p, provider.Spec{Seed: provider.Seed{Saved: spec.Box}}).wantOutput("cat in/seeded in/work; ls", "host\nwork\nin\n")
					must(t, errors.Join(p.Remove(ctx, spec.Ref), p.DeleteSaved(ctx, spec.Box)))
				}
				wantNothingLeft(t, p.dir, spec.Ref)
			})
			return step
		}
		for n, more := 1, true; more; n++ {
			more = crash(strconv.Itoa(n)) != ""
		}
		for _, step := range c.steps {
			if !slices.Contains(reached, step) && crash(step) != step {
				t.Errorf("%s was killed at %s, and never at %s", c.call, strings.Join(reached, " "), step)
			}
		}
	}
	wantNames(t, filepath.Join(first.dir, savedFolder))
}
