//go:build wine

package winbox

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

func TestContract(t *testing.T) {
	home := t.TempDir()
	open := func() *Provider { return New(filepath.Join(home, "windows"), home) }
	providertest.Run(t, providertest.Subject{
		ShareBox:  true,
		Open:      func(*testing.T) provider.Provider { return open() },
		Leftovers: func(t *testing.T, ref provider.Ref) []string { return leftovers(t, open(), ref) },
	})
}

func leftovers(t *testing.T, p *Provider, ref provider.Ref) []string {
	left := must(runningSandboxes(t.Context()))
	if dir := string(p.dirOf(ref)); exists(dir) {
		left = append(left, dir)
	}
	return left
}

// trial is a provider and one box of its.
type trial struct {
	*Provider
	provider.Box
	t    *testing.T
	spec provider.Spec
	provider.Instance
}

func newTrial(t *testing.T, spec provider.Spec) *trial {
	home := t.TempDir()
	spec.Ref = provider.Ref{Box: "b1", Installation: "here", Incarnation: "first"}
	b := &trial{Provider: New(filepath.Join(home, "windows"), home), t: t, spec: spec}
	t.Cleanup(func() {
		want.NoError(t, errors.Join(b.Remove(context.Background(), spec.Ref), b.Provider.Close()))
	})
	return b
}

func (b *trial) boot() *trial {
	b.Instance = must(b.Provider.Boot(b.t.Context(), b.spec))
	b.Box = must(b.Connect(b.t.Context(), b.spec.Ref))
	return b
}

func (b *trial) start(cmd provider.Command) (id string) {
	cmd.ID, cmd.Boot = rand.Text(), b.Instance.Boot
	must(0, b.Start(b.t.Context(), cmd))
	return cmd.ID
}

func (b *trial) wait(id string) provider.Result { return must(b.Wait(b.t.Context(), id)) }

func (b *trial) run(args ...string) provider.Result {
	return b.wait(b.start(provider.Command{Args: args}))
}

func (b *trial) read(path string) string {
	file := must(b.ReadFile(b.t.Context(), path))
	defer file.Close()
	return string(must(io.ReadAll(file)))
}

func (b *trial) write(path, content string) error {
	return b.WriteFile(b.t.Context(), path, 0o644, strings.NewReader(content))
}

func (b *trial) isHeld(file string) bool { return b.run("act", "delete", file).ExitCode != 0 }

func folderWith(t *testing.T, dir, name, content string) string {
	want.NoError(t, tartree.WriteFile(filepath.Join(dir, name), 0o644, strings.NewReader(content)))
	return dir
}

func TestWindowsCommands(t *testing.T) {
	b := newTrial(t, provider.Spec{Dir: "/workspace/made"}).boot()
	t.Run("arguments, folder and environment", func(t *testing.T) {
		got := b.wait(b.start(provider.Command{Args: []string{"act", "tell", "a b", "", `"q" \`, "%PATH% & é"}, Dir: "made", Env: []string{"greeting=first", "GREETING=x=é"}}))
		want.Equal(t, string(got.Stdout.Head), `["a b" "" "\"q\" \\" "%PATH% & é"] C:\Workspace\b1\made x=é`)
		want.Equal(t, string(b.run("cmd", "/c", "echo from cmd").Stdout.Head), "from cmd\r\n")
		want.Equal(t, b.run("sh", "-c", "exit 256").ExitCode, 255)
	})
	t.Run("a batch file's arguments stay text", func(t *testing.T) {
		want.NoError(t, b.write("bin/pass.cmd", "@act tell %*\r\n"))
		got := b.wait(b.start(provider.Command{Args: []string{"pass", "a&b", `c d\`}, Path: []string{"/workspace/bin"}}))
		want.Contains(t, string(got.Stdout.Head), `["a&b" "c d\\"]`)
		want.Code(t, b.run("bin/pass.cmd", "%PATH%").NotStarted, protocol.CodeCommandNotRunnable)
	})
	t.Run("what cannot start says why", func(t *testing.T) {
		want.NoError(t, b.write("here.cmd", "@echo ran"))
		want.Code(t, b.run("here").NotStarted, protocol.CodeCommandNotFound)
		want.Code(t, b.run("act", "\x00").NotStarted, protocol.CodeCommandNotRunnable)
		want.Code(t, b.wait(b.start(provider.Command{Args: []string{"act"}, Dir: "nowhere"})).NotStarted, protocol.CodeCommandNotRunnable)
	})
	t.Run("a background child lives on", func(t *testing.T) {
		want.Equal(t, string(b.run("act", "orphan", "neighbour").Stdout.Head), "holding\n")
		want.Equal(t, b.isHeld("neighbour"), true)
	})
	t.Run("a cancellation ends the whole tree", func(t *testing.T) {
		id := b.start(provider.Command{Args: []string{"act", "family", "held"}, Streamed: true})
		stream := must(b.Stream(t.Context(), id))
		defer stream.Close()
		want.Equal(t, string(must(stream.Receive()).Data), "holding\n")
		want.NoError(t, b.Cancel(t.Context(), id, provider.Cancellation{Signal: 15, Grace: time.Millisecond, Abandon: true}))
		want.Equal(t, b.wait(id).Signal != 0, true)
		want.Equal(t, [2]bool{b.isHeld("held"), b.isHeld("neighbour")}, [2]bool{false, true})
	})
	t.Run("a time-out", func(t *testing.T) {
		got := b.wait(b.start(provider.Command{Args: []string{"act", "sleep"}, Timeout: 50 * time.Millisecond}))
		want.Equal(t, got.TimedOut && got.Signal == 9, true)
	})
	t.Run("a terminal takes keys, restarts and ends", func(t *testing.T) {
		id := b.start(provider.Command{Args: []string{"act", "ask"}, Terminal: &provider.Terminal{Cols: 80, Rows: 24, Record: true}})
		terminals := b.Box.(provider.Terminals)
		viewer := must(terminals.Terminal(t.Context(), id))
		defer viewer.Close()
		want.NoError(t, terminal.Greeting{Size: terminal.Size{Cols: 80, Rows: 24}}.Send(viewer))
		go func() {
			for terminal.Write(viewer, terminal.Frame{Type: terminal.Ping}) == nil {
				time.Sleep(time.Second)
			}
		}()
		await := func(kind terminal.Type, text string) {
			for seen := []byte(nil); ; {
				frame, err := terminal.Read(viewer)
				if err != nil {
					t.Fatalf("waiting for %q after %q: %v", text, seen, err)
				}
				if seen = append(seen, frame.Payload...); frame.Type == kind && bytes.Contains(seen, []byte(text)) {
					return
				}
			}
		}
		await(terminal.Output, "name?")
		want.NoError(t, terminal.Write(viewer, terminal.Frame{Type: terminal.Restart}))
		await(terminal.Restarting, "")
		await(terminal.Output, "name?")
		want.NoError(t, terminal.Write(viewer, terminal.Frame{Type: terminal.Input, Payload: []byte("kim\r")}))
		await(terminal.Output, "hello,kim")
		await(terminal.Exit, "\x07\x00\x00\x00")
		want.Equal(t, b.wait(id).ExitCode, 7)
		want.Contains(t, string(must(terminals.Recording(t.Context(), id))), "name?")
	})
	t.Run("files and trees", func(t *testing.T) {
		large := strings.Repeat(rand.Text(), 200_000)
		want.NoError(t, errors.Join(b.write("/workspace/from/sub/é", "old"), b.write("from/sub/é", large), b.write(`C:\tmp\empty`, "")))
		want.Equal(t, b.read(`/C:/Workspace/b1/from/sub/é`) == large, true)
		want.Equal(t, must(b.Stat(t.Context(), "/tmp/empty")).Kind, protocol.FileRegular)
		archive := must(io.ReadAll(must(b.ReadTree(t.Context(), "from"))))
		want.NoError(t, b.WriteTree(t.Context(), "/tmp/to", bytes.NewReader(archive)))
		want.Equal(t, b.read("/tmp/to/sub/é") == large, true)

		_, err := b.Stat(t.Context(), "missing/below")
		want.Code(t, err, protocol.CodeFileNotFound)
		for _, path := range []string{"from", "NUL", `\\.\pipe\x`, `C:\AgentLaunch\plan.json`} {
			want.Code(t, b.write(path, large), protocol.CodeFileRefused)
		}
	})
	t.Run("with no network, no program of Windows' was run", func(t *testing.T) {
		_, err := b.Stat(t.Context(), callsFile)
		want.Code(t, err, protocol.CodeFileNotFound)
	})
	t.Run("a second box is refused, and leaves nothing", func(t *testing.T) {
		_, err := b.Provider.Boot(t.Context(), provider.Spec{Ref: provider.Ref{Box: "b2"}})
		want.Code(t, err, protocol.CodeQuotaExceeded)
		want.Equal(t, must(b.List(t.Context())), []provider.Ref{b.spec.Ref})
	})
}

func TestWindowsMountsDrivesAndFirewall(t *testing.T) {
	site, data := folderWith(t, `E:\code\R&D's site`, "index", "host"), folderWith(t, t.TempDir(), "given", "data")
	b := newTrial(t, provider.Spec{
		Mounts: []protocol.Mount{{At: "/workspace", Host: site}, {At: "/data", Host: data, ReadOnly: true}},
		Config: json.RawMessage(`{"guestWorkspace": "mirror"}`), Allow: []string{"*"},
	}).boot()
	want.Contains(t, b.Notes[0], `C:\Mirror\E\code\R&D's site`)
	want.Equal(t, string(b.run("act", "tell").Stdout.Head), "[] "+site+" ")
	want.Equal(t, b.read("index")+b.read(`C:\data\given`)+b.read("/C:/AgentLaunch/workspace.txt"), "hostdata"+site)
	want.NoError(t, b.write("made", "box"))
	want.Code(t, b.write("/data/given", "changed"), protocol.CodeFileRefused)

	calls := b.read(callsFile)
	want.Equal(t, strings.HasPrefix(calls, `subst E: C:\Mirror\E`+"\n"), true)
	want.Contains(t, calls, "name=Berth-Gateway-UDP dir=out action=block enable=yes profile=any protocol=udp remoteip=172.25.0.1")

	want.NoError(t, stopSandbox(t.Context(), b.Instance.Boot))
	b.spec.Allow = nil
	want.Equal(t, b.boot().read(callsFile), calls)

	want.NoError(t, b.Remove(t.Context(), b.spec.Ref))
	want.Equal(t, string(must(os.ReadFile(site+`\made`))), "box")
}

func TestWindowsABoxWhoseFirewallFailsIsStopped(t *testing.T) {
	b := newTrial(t, provider.Spec{Mounts: []protocol.Mount{{At: "/faults", Host: folderWith(t, t.TempDir(), "netsh", "")}}, Allow: []string{"*"}})
	_, err := b.Provider.Boot(t.Context(), b.spec)
	want.Contains(t, want.Code(t, err, protocol.CodeProviderFailed).Message, "the firewall could not be set")
	want.Equal(t, len(must(runningSandboxes(t.Context()))), 0)
}

func TestWindowsWorkOutlastsServersSandboxesAndRemoval(t *testing.T) {
	archive := must(os.Create(filepath.Join(t.TempDir(), "seed.tar")))
	want.NoError(t, errors.Join(tartree.Pack(archive, folderWith(t, t.TempDir(), "seeded", "start")), archive.Close()))
	b := newTrial(t, provider.Spec{Seed: provider.Seed{Archive: archive.Name()}}).boot()
	want.Equal(t, must(b.RemoveKeeping(t.Context(), b.spec.Ref, "unchanged")), false)

	first := b.boot().Instance.Boot
	id := b.start(provider.Command{Args: []string{"sh", "-c", "cat > typed; exit 3"}, StreamedInput: true})
	want.NoError(t, b.Provider.Close())
	b.Provider = New(b.dir, b.home)
	want.Equal(t, must(b.Probe(t.Context(), b.spec.Ref)), provider.Status{State: provider.Running, Boot: first})
	want.Equal(t, b.boot().Instance.Boot, first)
	stream := must(b.Stream(t.Context(), id))
	want.NoError(t, errors.Join(stream.Send(protocol.Frame{Kind: protocol.FrameStdin, Seq: 1, Data: []byte("work")}), stream.Send(protocol.Frame{Kind: protocol.FrameStdinEnd, Seq: 2})))
	want.Equal(t, b.wait(id).ExitCode, 3)

	want.NoError(t, stopSandbox(t.Context(), first)) // as by closing its window
	want.Equal(t, must(b.Probe(t.Context(), b.spec.Ref)), provider.Status{State: provider.Asleep})
	_, err := b.Connect(t.Context(), b.spec.Ref)
	want.Equal(t, err, provider.ErrAsleep)
	want.Equal(t, b.boot().Start(t.Context(), provider.Command{ID: "late", Boot: first, Args: []string{"act"}}), provider.ErrOtherBoot)

	want.Equal(t, must(b.RemoveKeeping(t.Context(), b.spec.Ref, "point")), true)
	want.Equal(t, len(leftovers(t, b.Provider, b.spec.Ref)), 0)
	b.spec.Seed = provider.Seed{Saved: "point", Last: true}
	want.Equal(t, b.boot().read("seeded")+b.read("typed"), "startwork")
	want.NoError(t, b.DeleteSaved(t.Context(), "point"))
	_, err = b.ReadSaved(t.Context(), "point")
	want.Equal(t, err, provider.ErrNoSaved)
}
