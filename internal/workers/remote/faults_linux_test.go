//go:build amd64 || arm64

package remote

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

func TestACutLinkIsNeitherAMissingBoxNorAnEnd(t *testing.T) {
	t.Parallel()
	b, ctx := bootFar(t), t.Context()
	want.NoError(t, b.Start(ctx, b.script("fill", "head -c 16000000 /dev/zero > large")))
	_, err := b.Wait(ctx, "fill")
	want.NoError(t, err)
	file, err := b.ReadFile(ctx, "large")
	want.NoError(t, err)
	streamed, onTerminal := b.script("streamed", "sleep 1000"), b.script("terminal", "sleep 1000")
	streamed.Streamed, onTerminal.Terminal = true, &provider.Terminal{Cols: 80, Rows: 24}
	want.NoError(t, errors.Join(b.Start(ctx, streamed), b.Start(ctx, onTerminal)))
	stream, err := b.Stream(ctx, "streamed")
	want.NoError(t, err)
	viewer, err := b.Terminal(ctx, "terminal")
	want.NoError(t, err)
	tunnel, err := b.OpenSync(ctx)
	want.NoError(t, err)

	b.cut()
	failures := map[string]error{"remove": b.p.Remove(ctx, b.ref)}
	for name, content := range map[string]io.Reader{"file": file, "terminal": viewer, "tunnel": tunnel} {
		_, failures[name] = io.Copy(io.Discard, content)
	}
	_, failures["stream"] = stream.Receive()
	_, failures["probe"] = b.p.Probe(ctx, b.ref)
	_, failures["wait"] = b.Wait(ctx, "streamed")
	for name, err := range failures {
		if !errors.Is(err, nodelink.ErrCut) || errors.Is(err, io.EOF) || errors.Is(err, provider.ErrNoBox) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTextsThatAreNotUTF8CrossAsTheyAre(t *testing.T) {
	t.Parallel()
	b, ctx := bootFar(t), t.Context()
	one, err := b.p.ForExec(b.ref, "a note")
	want.NoError(t, err)
	defer one.Close()
	cmd := b.script("odd", "printf %s \"$ODD\xfe\" | tee \xfd")
	cmd.Env = []string{"ODD=\xff"}
	want.NoError(t, one.Start(ctx, cmd))
	result, err := one.Wait(ctx, "odd")
	want.Equal(t, []any{string(result.Stdout.Head), err}, []any{"\xff\xfe", nil})
	file, err := b.Stat(ctx, "\xfd")
	want.Equal(t, []any{file.Size, err}, []any{int64(2), nil})
}

// lateBooter boots once it has been told to stop.
type lateBooter struct {
	provider.Provider
	entered chan struct{}
}

func (l lateBooter) Boot(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	close(l.entered)
	<-ctx.Done()
	return l.Provider.Boot(context.WithoutCancel(ctx), spec)
}

func TestTheRemovalAfterACancelledBootFindsTheBox(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	late, ref := lateBooter{openLocal(t, t.TempDir()), make(chan struct{})}, newRef()
	p, cut := lend(t, late)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-late.entered
		cancel()
	}()
	_, err := p.Boot(ctx, provider.Spec{Ref: ref})
	want.NoError(t, err)
	want.NoError(t, p.Remove(t.Context(), ref))
	cut()
	left, err := late.List(t.Context())
	want.Equal(t, []any{len(left), err}, []any{0, nil})
}
