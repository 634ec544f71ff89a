package docker

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"testing"

	"github.com/berthworks/berth/internal/unixsock"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/workers/provider"
)

// isRelayed runs a command, and lets the attempt at a shortcut that it may have set off end.
func isRelayed(t *testing.T, p *docker, spec provider.Spec) bool {
	t.Helper()
	_, err := p.Boot(t.Context(), spec)
	want.NoError(t, err)
	l := p.liveLink(box(spec.Ref))
	before := l.relayed.Load()
	want.Equal(t, sh(t, p, spec, "echo ran"), "ran\n")
	p.attempts.Wait()
	return l.relayed.Load() > before
}

func shortcut(r *rig, t *testing.T) {
	p, spec := r.newBox(t)
	ctx, socket := t.Context(), p.note(box(spec.Ref), shortcutNote)
	const view = "cat /proc/self/mountinfo; ls /proc/self/fd"
	seen, had := sh(t, p, spec, view), r.leftovers(t, spec.Ref)

	// To the daemon this folder's path means nothing, as to one on another machine.
	folder, err := os.Open(t.TempDir())
	want.NoError(t, err)
	defer folder.Close()
	far := New(Config{Dir: fmt.Sprintf("/proc/self/fd/%d", folder.Fd()), Host: r.Host}).(*docker)
	defer far.Close()
	far.shortcutTries = []int64{1}
	want.Equal(t, []bool{isRelayed(t, far, spec), isRelayed(t, far, spec)}, []bool{true, true})
	notes, err := folder.Readdirnames(0)
	want.NoError(t, err)
	want.Equal(t, notes, []string{box(spec.Ref).name() + ".made"})

	p.shortcutTries = []int64{2}
	want.Equal(t, []bool{isRelayed(t, p, spec), isRelayed(t, p, spec)}, []bool{true, false})
	want.Equal(t, sh(t, p, spec, view), seen)
	info, err := os.Lstat(socket)
	want.NoError(t, err)
	want.Equal(t, info.Mode(), fs.ModeSocket|0o600)
	want.Equal(t, len(r.leftovers(t, spec.Ref)), len(had)+1)
	keyless := client.New(func(ctx context.Context) (io.ReadWriteCloser, error) { return unixsock.Dial(ctx, socket) })
	if _, err := keyless.Hello(ctx); err == nil {
		t.Error("the guest answered without its key")
	}

	next := r.open()
	defer next.Close()
	want.Equal(t, isRelayed(t, next, spec), false)

	want.NoError(t, p.Sleep(ctx, spec.Ref))
	want.Equal(t, len(r.leftovers(t, spec.Ref)), len(had))
	p.shortcutTries = []int64{1}
	want.Equal(t, []bool{isRelayed(t, p, spec), isRelayed(t, p, spec)}, []bool{true, false})

	want.NoError(t, p.Remove(ctx, spec.Ref))
	want.Equal(t, r.leftovers(t, spec.Ref), nil)
}
