package docker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

var ownCases = map[string]func(*rig, *testing.T){
	"commands are confined":                     confinement,
	"a box outlives its container":              lostContainer,
	"a snapshot that was cut off is made anew":  cutSnapshot,
	"a mount's source must stay as it was":      movedSource,
	"a shortcut spares the relay":               shortcut,
	"gVisor runs commands":                      underGVisor,
	"what cannot be had is refused":             refusals,
	"only a box that it has waits for a daemon": stoppedDaemon,
}

// sh boots the box if need be, and returns what the script prints.
func sh(t *testing.T, p *docker, spec provider.Spec, script string) string {
	t.Helper()
	return string(run(t, p, spec, provider.Command{Args: []string{"sh", "-c", "exec 2>&1; " + script}}).Stdout.Head)
}

func run(t *testing.T, p *docker, spec provider.Spec, cmd provider.Command) provider.Result {
	t.Helper()
	instance, err := p.Boot(t.Context(), spec)
	want.NoError(t, err)
	guest, err := p.Connect(t.Context(), spec.Ref)
	want.NoError(t, err)
	defer guest.Close()
	cmd.ID, cmd.Boot = rand.Text(), instance.Boot
	want.NoError(t, guest.Start(t.Context(), cmd))
	result, err := guest.Wait(t.Context(), cmd.ID)
	want.NoError(t, err)
	if result.NotStarted != nil {
		t.Fatal(result.NotStarted)
	}
	return result
}

func (r *rig) newBox(t *testing.T) (*docker, provider.Spec) {
	p, spec := r.open(), provider.Spec{Ref: provider.Ref{Box: strings.ToLower(rand.Text()[:12]), Installation: "own"}}
	t.Cleanup(func() {
		want.NoError(t, p.Remove(context.Background(), spec.Ref))
		want.NoError(t, p.Close())
	})
	return p, spec
}

func confinement(r *rig, t *testing.T) {
	p, spec := r.newBox(t)
	want.Equal(t, sh(t, p, spec, `ls /sys/class/net; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; env | grep -c BERTH; touch /.berth/new 2>/dev/null || echo shut`),
		"lo\nCapBnd:\t00000000000004fb\nNoNewPrivs:\t1\n0\nshut\n")
}

func lostContainer(r *rig, t *testing.T) {
	p, spec := r.newBox(t)
	sh(t, p, spec, "echo work > kept; echo home > ~/kept")
	want.NoError(t, p.Sleep(t.Context(), spec.Ref))
	want.NoError(t, r.Do("DELETE /containers/"+box(spec.Ref).name(), nil, nil))
	want.Equal(t, sh(t, p, spec, "cat kept ~/kept"), "work\nhome\n")
}

// cutSnapshot begins with what a crash leaves: a frozen box, and an errand that has the snapshot's volume.
func cutSnapshot(r *rig, t *testing.T) {
	p, spec := r.newBox(t)
	ctx, b, s := t.Context(), box(spec.Ref), saved(spec.Box)
	sh(t, p, spec, "echo work > kept")
	want.NoError(t, os.WriteFile(p.note(b, thawNote), nil, 0o600))
	want.NoError(t, r.Do("POST /containers/"+b.name()+"/pause", nil, nil))
	want.NoError(t, p.create(ctx, b.name()+writerSuffix, newRecipe(emptyImage, s.volume("/saved", false), nil)))
	want.NoError(t, p.Snapshot(ctx, spec.Ref, spec.Box))
	c, err := p.running(ctx, b)
	want.NoError(t, err)
	want.Equal(t, c.State.Paused, false)

	_, fork := r.newBox(t)
	fork.Seed.Saved = spec.Box
	want.Equal(t, sh(t, p, fork, "cat kept"), "work\n")
	c, err = p.running(ctx, box(fork.Ref))
	want.NoError(t, err)
	want.NoError(t, p.DeleteSaved(ctx, spec.Box))
	want.NoError(t, p.Remove(ctx, fork.Ref))
	_, err = p.image(ctx, c.Image)
	want.Equal(t, isMissing(err), true)
}

func movedSource(r *rig, t *testing.T) {
	p, spec := r.newBox(t)
	source := filepath.Join(t.TempDir(), "source")
	want.NoError(t, os.Mkdir(source, 0o700))
	spec.Mounts = []protocol.Mount{{At: "/workspace", Host: source}}
	sh(t, p, spec, "touch file")
	want.NoError(t, p.Sleep(t.Context(), spec.Ref))
	want.NoError(t, os.Rename(source, source+"2"))
	want.NoError(t, os.Symlink(t.TempDir(), source))
	_, err := p.Boot(t.Context(), spec)
	want.Equal(t, protocol.CodeOf(err), protocol.CodeFileRefused)
	want.NoError(t, os.Remove(source))
	want.NoError(t, os.Rename(source+"2", source))
	want.Equal(t, sh(t, p, spec, "ls"), "file\n")
}

func underGVisor(r *rig, t *testing.T) {
	p, spec := r.newBox(t)
	if d, err := p.info(t.Context()); err == nil && !d.hasGVisor() {
		testenv.Missing(t, "gVisor", "install the package runsc")
	}
	spec.Config = json.RawMessage(`{"runtime": "runsc"}`)
	hostKernel, err := os.ReadFile("/proc/version")
	want.NoError(t, err)
	if kernel := sh(t, p, spec, "cat /proc/version; echo a > work; echo b > /etc/setting"); kernel == string(hostKernel) || !strings.HasPrefix(kernel, "Linux") {
		t.Errorf("the box's kernel is %q", kernel)
	}
	want.Equal(t, run(t, p, spec, provider.Command{Args: []string{"sleep", "1000"}, Timeout: time.Millisecond}).TimedOut, true)
	onTerminal := provider.Command{Args: []string{"sh", "-c", "test -t 0 && printf yes"}, Terminal: &provider.Terminal{Cols: 80, Rows: 24}}
	want.Equal(t, string(run(t, p, spec, onTerminal).Stdout.Head), "yes")
	_, err = p.OpenNetwork(t.Context(), spec.Ref)
	want.Equal(t, protocol.CodeOf(err), protocol.CodeCannotEnforce)
	want.NoError(t, p.Pause(t.Context(), spec.Ref))
	want.NoError(t, p.Resume(t.Context(), spec.Ref))
	want.NoError(t, p.Sleep(t.Context(), spec.Ref))
	want.Equal(t, sh(t, p, spec, "cat work /etc/setting"), "a\nb\n")
}

func refusals(r *rig, t *testing.T) {
	p, spec := r.newBox(t)
	for code, bad := range map[protocol.Code]provider.Spec{
		protocol.CodeInvalidRequest: {Config: json.RawMessage(`{"runtime": "other"}`)},
		protocol.CodeCannotEnforce:  {Dir: "/etc/passwd/below"},
		protocol.CodeFileRefused:    {Mounts: []protocol.Mount{{At: "/mnt", Host: r.dir}}},
		protocol.CodeImageNotFound:  {Image: "sha256:" + strings.Repeat("0", 64)},
	} {
		bad.Ref = spec.Ref
		_, err := p.Boot(t.Context(), bad)
		want.Equal(t, protocol.CodeOf(err), code)
		want.Equal(t, len(r.leftovers(t, spec.Ref)), 0)
	}
	pinned, err := p.Pull(t.Context(), provider.ImageSource{Name: ownDefault, Trusted: true}, nil)
	want.NoError(t, err)
	for name, code := range map[string]protocol.Code{pinned: "", pinned[:len("sha256:")+8]: protocol.CodeImageForbidden, ownDefault: protocol.CodeImageForbidden} {
		_, err := p.Pull(t.Context(), provider.ImageSource{Name: name}, nil)
		want.Equal(t, protocol.CodeOf(err), code)
	}
	saved := func(name string) string { return string(testimage.Image{}.With(testimage.File(name, "whole")).Saved()) }
	for _, c := range [][2]string{{saved("a"), ""}, {strings.Replace(saved("a"), "whole", "spoil", 1), "is corrupt"}, {saved("../a"), "leads out"}} {
		if _, err := p.Pull(t.Context(), provider.ImageSource{Archive: testimage.Write(t, []byte(c[0])), Trusted: true}, nil); c[1] == "" {
			want.NoError(t, err)
		} else {
			want.Contains(t, want.Code(t, err, protocol.CodeImageInvalid).Message, c[1])
		}
	}
	_, err = p.plan(daemon{}, provider.Spec{Config: json.RawMessage(`{"runtime": "runsc"}`)})
	want.Equal(t, protocol.CodeOf(err), protocol.CodeCannotEnforce)
}

func TestAMissingDaemonTroublesOnlyABoxThatAsksForIt(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	p := New(Config{Dir: filepath.Join(dir, "docker"), Host: "unix://" + filepath.Join(dir, "absent")})
	defer p.Close()
	ref := provider.Ref{Box: "a"}
	_, err := p.Boot(ctx, provider.Spec{Ref: ref})
	want.Equal(t, protocol.CodeOf(err), protocol.CodeIsolationUnavailable)
	want.NoError(t, p.Remove(ctx, ref))
	refs, err := p.List(ctx)
	want.NoError(t, err)
	want.Equal(t, len(refs)+len(p.Check(ctx)), 0)
}

// stoppedDaemon has a provider that has used a daemon find it gone.
func stoppedDaemon(r *rig, t *testing.T) {
	p, made := r.newBox(t)
	_, err := p.Boot(t.Context(), made)
	want.NoError(t, err)
	away := New(Config{Dir: r.dir, Host: "unix://" + filepath.Join(t.TempDir(), "absent")})
	defer away.Close()
	for ref, removal := range map[provider.Ref]error{made.Ref: errNoDaemon, {Box: "new"}: nil} {
		_, err := away.Boot(t.Context(), provider.Spec{Ref: ref})
		want.Equal(t, protocol.CodeOf(err), protocol.CodeIsolationUnavailable)
		if err := away.Remove(t.Context(), ref); !errors.Is(err, removal) {
			t.Errorf("the removal of %s ended with %v", ref.Box, err)
		}
	}
	want.NoError(t, away.(provider.Keeper).DeleteSaved(t.Context(), "new"))
}
