package berth_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
)

// skippingClock is the machine's, and can be put forward.
type skippingClock struct{ ahead atomic.Int64 }

func (c *skippingClock) now() time.Time       { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *skippingClock) skip(d time.Duration) { c.ahead.Add(int64(d)) }

// filesHolding returns the files of the home that hold a text, as it is or in base64 at any offset.
func (n *node) filesHolding(text string) (found []string) {
	forms := [][]byte{[]byte(text)}
	for offset := range 3 {
		whole := text[offset:]
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, []byte(whole[:len(whole)/3*3])))
	}
	want.NoError(n.t, filepath.WalkDir(n.config.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil // a box's files may be another user's, and stores replace theirs
		}
		if info, err := entry.Info(); err != nil || info.Size() > 30<<20 { // the reserve, and the guest program
			return nil
		}
		content, _ := os.ReadFile(path)
		if slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(content, form) }) {
			found = append(found, strings.TrimPrefix(path, n.config.Home))
		}
		return nil
	}))
	return found
}

func (n *node) keys() map[string]string {
	keys := map[string]string{}
	paths, _ := filepath.Glob(filepath.Join(n.config.Home, home.Keys, "*"))
	for _, path := range paths {
		material, err := os.ReadFile(path)
		want.NoError(n.t, err)
		keys[filepath.Base(path)] = string(material)
	}
	return keys
}

func (n *node) erase(r protocol.EraseRequest) protocol.Erasure {
	n.t.Helper()
	erasure, err := n.Erase(n.ctx, r)
	want.NoError(n.t, err)
	return erasure
}

var everyClass = []events.Class{events.ClassCommands, events.ClassOutput, events.ClassManifests}

func TestErasedTextCannotBeRecovered(t *testing.T) {
	private := rand.Text() // a constant would be found in the guest, which is this program
	serverLog, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	want.NoError(t, err)
	defer serverLog.Close()
	n := startNode(t, berth.Config{Logger: slog.New(slog.NewTextHandler(serverLog, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	member := n.with(n.enrol("leaver", events.RoleMember))
	id := member.boot(protocol.BootRequest{Env: []string{"A=" + private}, Manifest: []byte(`{"provider":"local","metadata":{"a":"` + private + `"}}`)}).ID
	for _, r := range []protocol.ExecRequest{
		shell(id, "echo "+private+"; yes $A | head -c 100000 >&2"), {Box: id, Args: []string{private}}, {Box: id, Args: []string{"true"}, Cwd: private},
		{Box: id, Args: []string{"cat"}, Input: []byte(strings.Repeat(private, 1000)), Env: []string{"B=" + private}},
	} {
		_, err := member.Run(n.ctx, r)
		want.NoError(t, err)
	}
	_, err = member.ReadFile(n.ctx, protocol.PathRequest{Box: id, Path: private})
	want.Code(t, err, protocol.CodeFileNotFound)
	_, err = member.Remove(n.ctx, protocol.RemoveRequest{Box: id, Purge: true})
	want.NoError(t, err)
	n.sh(n.boot(protocol.BootRequest{Name: "other"}).ID, "echo kept")

	everything := func(ref string) string {
		box, err := n.Box(n.ctx, ref)
		want.NoError(t, err)
		all := []any{box, n.events(protocol.EventsRequest{Box: ref})}
		for exec, err := range n.Execs(n.ctx, ref) {
			want.NoError(t, err)
			exec, err = n.Exec(n.ctx, protocol.ExecQuery{Exec: exec.ID})
			want.NoError(t, err)
			all = append(all, exec, string(exec.Stdout.Data), string(exec.Stderr.Data))
		}
		text, err := json.Marshal(all)
		want.NoError(t, err)
		return string(text)
	}
	request, keys := protocol.EraseRequest{Classes: everyClass, Owner: "leaver", DryRun: true}, n.keys()
	planned := n.erase(request)
	want.Contains(t, everything(id), private)
	want.Equal(t, len(n.filesHolding(keys[planned.Keys[0]])), 1)

	// A stream at the NATS door is one more copy of the events.
	reader := n.dialNATS(n.token())
	reader.streamThrough(reader.publish("mark", "").Position)
	receipt := n.exported(ofBox(id))
	want.Contains(t, string(receipt), private)

	request.DryRun = false
	want.Equal(t, n.erase(request), planned)
	n.restart()
	want.Equal(t, strings.Contains(everything(id), private), false)
	want.Contains(t, everything("other"), `"kept\n"`)
	want.Equal(t, n.filesHolding(private), []string(nil))
	for _, key := range planned.Keys {
		want.Equal(t, n.filesHolding(keys[key][:32]), []string(nil))
	}
	blobs, _ := filepath.Glob(filepath.Join(n.config.Home, home.Blobs, "*"))
	want.Equal(t, blobs, []string(nil))
	logged, err := os.ReadFile(serverLog.Name())
	want.NoError(t, err)
	want.Equal(t, bytes.Contains(logged, []byte(private)), false)
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "retention.erased", Actor: "admin"})), len(everyClass))
	for _, export := range [][]byte{n.exported(ofBox(id)), n.exported(protocol.ExportRequest{})} {
		n.verified(export, nil)
		want.Equal(t, bytes.Contains(export, []byte(private)), false)
	}
	n.verified(n.exported(protocol.ExportRequest{}), receipt)
	replay, err := n.Replay(n.ctx)
	want.NoError(t, err)
	want.Equal(t, replay.Equal, true)
}

func TestWhatIsInUseOutlivesAnErasure(t *testing.T) {
	n := startNode(t, berth.Config{})
	for _, name := range []string{"live", "ended"} {
		n.sh(n.boot(protocol.BootRequest{Name: name, Env: []string{"A=" + name}, Manifest: []byte(`{"provider":"local"}`)}).ID, "mkfifo gate; touch work")
	}
	_, err := n.Remove(n.ctx, protocol.RemoveRequest{Box: "ended"})
	want.NoError(t, err)
	_, err = n.AddSpec(n.ctx, protocol.AddSpecRequest{FrontMatter: []byte(`{"id":"@a/b","provider":"local"}`)})
	want.NoError(t, err)
	running, err := n.StartExec(n.ctx, shell("live", "cat gate"))
	want.NoError(t, err)

	old := n.keys()
	want.Equal(t, len(n.erase(protocol.EraseRequest{Classes: everyClass}).Kept), 4)
	for name := range n.keys() {
		want.Equal(t, old[name], "")
	}
	n.restart() // so that the running command is unsealed again
	n.sh("live", "echo $A > gate")
	var output bytes.Buffer
	_, err = n.StreamExec(n.ctx, running.ID, client.Stdio{Stdout: &output, Stderr: &output})
	want.NoError(t, err)
	want.Equal(t, output.String(), "live\n")
	_, err = n.Undelete(n.ctx, protocol.UndeleteRequest{Box: "ended"})
	want.NoError(t, err)
	want.Equal(t, n.sh("ended", "echo $A"), "ended\n")
	_, err = n.Spec(n.ctx, "@a/b")
	want.NoError(t, err)
	box, err := n.Box(n.ctx, "live")
	want.NoError(t, err)
	want.Contains(t, string(box.Manifest), "local")
}

func TestErasuresBreakNoCommandThatRunsBesideThem(t *testing.T) {
	n := startNode(t, berth.Config{})
	var users sync.WaitGroup
	for range 3 {
		id := n.boot(protocol.BootRequest{Env: []string{"A=a"}}).ID
		users.Go(func() {
			for range 30 {
				if exec, err := n.Run(n.ctx, shell(id, "test $A = a")); err != nil || exec.ExitCode == nil || *exec.ExitCode != 0 {
					t.Errorf("%+v: %v: %v", exec, exec.Error, err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		users.Wait()
		close(done)
	}()
	for {
		n.erase(protocol.EraseRequest{Classes: everyClass})
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestRetentionErasesWholeDaysOnceTheyAreOldEnough(t *testing.T) {
	const day = 24 * time.Hour
	clock := &skippingClock{}
	clock.skip(time.Until(time.Now().Truncate(day).Add(day + day/2)))
	n := startNode(t, berth.Config{}.WithClock(clock.now))
	n.boot(protocol.BootRequest{Name: "dev", TTLMs: protocol.NoTTL})
	var execs []string
	kept := func() (outputs []string) {
		for _, id := range execs {
			exec, err := n.Exec(n.ctx, protocol.ExecQuery{Exec: id})
			want.NoError(t, err)
			want.Equal(t, []any{exec.Erased, exec.Stdout.Size, exec.Stdout.Erased}, []any{false, int64(2), exec.Stdout.Data == nil})
			outputs = append(outputs, strings.Fields(string(exec.Stdout.Data))...)
		}
		return outputs
	}
	for _, text := range []string{"a", "b", "c"} {
		exec, err := n.Run(n.ctx, shell("dev", "echo "+text))
		want.NoError(t, err)
		execs = append(execs, exec.ID)
		clock.skip(day)
	}
	_, err := n.SetRetention(n.ctx, protocol.Retention{Class: events.ClassOutput, Days: 2})
	want.NoError(t, err)
	want.Equal(t, kept(), []string{"b", "c"})
	clock.skip(day)
	n.restart()
	want.Equal(t, kept(), []string{"c"})
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "retention.erased"})), 2)
}

func TestAKeyThatTheLogHasGivenUpIsDestroyedAtTheNextStart(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.sh(n.boot(protocol.BootRequest{}).ID, "echo output")
	keys := n.keys()
	erased := n.erase(protocol.EraseRequest{Classes: []events.Class{events.ClassOutput}}).Keys[0]
	n.stop()
	// As a crash between the event and the deletion leaves it.
	want.NoError(t, os.WriteFile(filepath.Join(n.config.Home, home.Keys, erased), []byte(keys[erased]), 0o600))
	n.start()
	delete(keys, erased)
	want.Equal(t, n.keys(), keys)
}
