package berth_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

func TestAHomeHasOneServerAndKeepsItsPort(t *testing.T) {
	n := startNode(t, berth.Config{})
	_, err := berth.Start(n.ctx, n.config)
	want.Code(t, err, protocol.CodeHomeInUse)
	url := n.server.URL()
	_, err = berth.Start(n.ctx, berth.Config{Home: t.TempDir(), Listen: strings.TrimPrefix(url, "http://")})
	want.Code(t, err, protocol.CodeListenFailed)
	n.restart()
	want.Equal(t, n.server.URL(), url)
}

func TestAStreamLosesAndDoublesNothingAcrossRestarts(t *testing.T) {
	n := startNode(t, berth.Config{})
	request := shell(n.boot(protocol.BootRequest{}).ID, "echo started >> runs; cat")
	request.StreamedInput = true
	started, err := n.StartExec(n.ctx, request)
	want.NoError(t, err)

	sent := make([]byte, 12<<20)
	_, _ = rand.Read(sent)
	output, into := io.Pipe()
	var result protocol.Exec
	go func() {
		var err error
		result, err = n.StreamExec(n.ctx, started.ID, client.Stdio{Stdin: bytes.NewReader(sent), Stdout: into})
		into.CloseWithError(err)
	}()
	var received bytes.Buffer
	for range 3 {
		_, err := io.CopyN(&received, output, 3<<20)
		want.NoError(t, err)
		n.restart()
	}
	_, err = io.Copy(&received, output)
	want.NoError(t, err)
	want.Equal(t, bytes.Equal(received.Bytes(), sent), true)
	want.Equal(t, result.ExitCode, new(0))
	want.Equal(t, n.sh(request.Box, "cat runs"), "started\n")

	kept, err := n.Exec(n.ctx, protocol.ExecQuery{Exec: started.ID})
	want.NoError(t, err)
	sum := sha256.Sum256(sent)
	want.Equal(t, kept.Stdout.SHA256, hex.EncodeToString(sum[:]))
	want.Equal(t, kept.Stdout.Truncated && kept.Stdout.Size == int64(len(sent)) && bytes.Equal(kept.Stdout.Data, sent[:1<<20]), true)
}

func TestInputThatFailsIsNotTakenForItsEnd(t *testing.T) {
	n := startNode(t, berth.Config{})
	request := shell(n.boot(protocol.BootRequest{}).ID, "cat && touch complete")
	request.StreamedInput = true
	started, err := n.StartExec(n.ctx, request)
	want.NoError(t, err)
	broken := errors.New("planted")
	result, err := n.StreamExec(n.ctx, started.ID, client.Stdio{Stdin: iotest.ErrReader(broken)})
	want.Equal(t, errors.Is(err, broken), true)
	want.Equal(t, result.Signal, 15)

	file := protocol.PathRequest{Box: request.Box, Path: "half"}
	_, err = n.WriteFile(n.ctx, file, 0o644, io.MultiReader(strings.NewReader("part"), iotest.ErrReader(broken)))
	want.Code(t, err, protocol.CodeTransferFailed)
	n.sh(request.Box, "! test -e half && ! test -e complete")
}

func TestARepeatedRequestRunsNothingAgain(t *testing.T) {
	n := startNode(t, berth.Config{})
	request := shell(n.boot(protocol.BootRequest{}).ID, "echo once >> runs; cat runs")
	keyed := client.WithRequestKey(n.ctx, "key-1")
	first, err := n.Run(keyed, request)
	want.NoError(t, err)
	n.restart()
	again, err := n.Run(keyed, request)
	want.NoError(t, err)
	want.Equal(t, again, first)
	_, err = n.Run(keyed, shell(request.Box, "true"))
	want.Code(t, err, protocol.CodeRequestKeyReused)
	want.Equal(t, n.sh(request.Box, "cat runs"), "once\n")
}

func TestFollowingMissesAndRepeatsNothingAcrossARestart(t *testing.T) {
	n := startNode(t, berth.Config{})
	var position uint64
	for event, err := range n.Events(n.ctx, protocol.EventsRequest{Wait: true, Limit: 2}) {
		want.NoError(t, err)
		position++
		want.Equal(t, event.Position, position)
		switch {
		case position == 1:
			n.boot(protocol.BootRequest{Name: "dev"})
		case event.Type == "box.booted":
			n.restart()
			n.sh("dev", "true")
		case event.Type == "exec.finished":
			return
		}
	}
}

func TestPrivateContentIsNowhereInTheClear(t *testing.T) {
	n := startNode(t, berth.Config{})
	canary := "canary" + rand.Text()
	box := n.boot(protocol.BootRequest{Name: "public-name", Env: []string{"A=" + canary}})
	for _, request := range []protocol.ExecRequest{
		{Args: []string{"sh", "-c", `cat; echo $A $B ` + canary + `; yes $A | head -c 99999 >&2`}, Env: []string{"B=" + canary}, Input: []byte(canary)},
		{Args: []string{canary}},
		{Args: []string{"true"}, Cwd: canary},
	} {
		request.Box = box.ID
		exec, err := n.Run(n.ctx, request)
		want.NoError(t, err)
		if exec.Error != nil {
			want.Contains(t, exec.Error.Message, canary)
		} else {
			want.Equal(t, strings.Count(string(exec.Stdout.Data), canary), 4)
		}
	}
	_, err := n.ReadFile(n.ctx, protocol.PathRequest{Box: box.ID, Path: canary})
	want.Code(t, err, protocol.CodeFileNotFound)
	n.restart() // which writes the projections out

	sawLog := false
	for _, part := range []string{"log", "projections", "blobs", "keys"} {
		want.NoError(t, filepath.WalkDir(filepath.Join(n.config.Home, part), func(path string, _ fs.DirEntry, err error) error {
			content, _ := os.ReadFile(path)
			sawLog = sawLog || bytes.Contains(content, []byte("public-name"))
			if bytes.Contains(content, []byte(canary)) {
				t.Errorf("%s holds it", path)
			}
			return err
		}))
	}
	want.Equal(t, sawLog, true)

	// Without its keys the log still verifies, and only the content is gone.
	n.stop()
	want.NoError(t, os.RemoveAll(filepath.Join(n.config.Home, "keys")))
	n.start()
	replay, err := n.Replay(n.ctx)
	want.NoError(t, err)
	want.Equal(t, replay.Equal, true)
	for event, err := range n.Events(n.ctx, protocol.EventsRequest{}) {
		want.NoError(t, err)
		want.Equal(t, len(event.Unsealed), 0)
	}
}

// failing is a provider whose boots fail, and leave something behind until they are removed.
type failing struct {
	provider.Provider
	failure        error
	boots, removes chan provider.Ref
}

func (failing) ID() string   { return "failing" }
func (failing) Close() error { return nil }

func (failing) Abilities() provider.Abilities { return provider.Abilities{} }

func (f failing) Boot(_ context.Context, spec provider.Spec) (provider.Instance, error) {
	f.boots <- spec.Ref
	return provider.Instance{}, f.failure
}

func (f failing) Remove(_ context.Context, ref provider.Ref) error {
	f.removes <- ref
	return nil
}

func TestAFailedBootIsExplainedAndCleanedAway(t *testing.T) {
	for _, c := range []struct {
		failure  error
		code     protocol.Code
		attempts int
	}{
		{protocol.Errorf(protocol.CodeCannotEnforce, "ask for less", "planted"), protocol.CodeCannotEnforce, 1},
		{errors.New("planted\x1b[2J"), protocol.CodeProviderFailed, 4},
	} {
		p := failing{failure: c.failure, boots: make(chan provider.Ref, 9), removes: make(chan provider.Ref, 9)}
		n := startNode(t, berth.Config{Providers: []provider.Provider{p}})
		_, err := n.Boot(n.ctx, protocol.BootRequest{Name: "dev", Provider: "failing"})
		message := want.Code(t, err, c.code).Message
		want.Equal(t, strings.Contains(message, "planted") && !strings.Contains(message, "\x1b"), true)
		want.Equal(t, len(p.boots), c.attempts)
		want.Equal(t, <-p.removes, <-p.boots)
		box, err := n.Box(n.ctx, "dev")
		want.NoError(t, err)
		want.Equal(t, box.State, protocol.BoxFailed)
	}
}

// stuck is a writer that says when it is first called, and then waits to be let go.
type stuck struct {
	bytes.Buffer
	entered, release chan struct{}
}

func newStuck() *stuck { return &stuck{entered: make(chan struct{}), release: make(chan struct{})} }

func (s *stuck) Write(p []byte) (int, error) {
	if s.Len() == 0 {
		close(s.entered)
		<-s.release
	}
	return s.Buffer.Write(p)
}

func TestAClientWhoseWriterBlocksStillComesBackAndCanGiveUp(t *testing.T) {
	n := startNode(t, berth.Config{})
	request := shell(n.boot(protocol.BootRequest{}).ID, "echo first; read line; touch reconnected")
	request.StreamedInput = true
	started, err := n.StartExec(n.ctx, request)
	want.NoError(t, err)
	input, typed := io.Pipe()
	defer typed.Close()
	out, ended := newStuck(), make(chan error)
	defer close(out.release)
	ctx, giveUp := context.WithCancel(n.ctx)
	go func() {
		_, err := n.StreamExec(ctx, started.ID, client.Stdio{Stdin: input, Stdout: out})
		ended <- err
	}()
	<-out.entered
	n.restart()
	_, err = typed.Write([]byte("\n"))
	want.NoError(t, err)
	n.sh(request.Box, "until test -e reconnected; do :; done")
	giveUp()
	want.Equal(t, errors.Is(<-ended, context.Canceled), true)
}

// leaves is a writer that ends its client's stream once a frame has been acknowledged.
type leaves struct {
	frames int
	next   io.Writer
	leave  func()
}

func (l *leaves) Write(p []byte) (int, error) {
	if l.frames++; l.frames == 1 {
		_, _ = l.next.Write([]byte("\n"))
	} else {
		l.leave()
	}
	return len(p), nil
}

func TestASecondClientGetsTheWholeOutputOrIsToldThatItDoesNot(t *testing.T) {
	n := startNode(t, berth.Config{})
	box := n.boot(protocol.BootRequest{}).ID
	for size, code := range map[int]protocol.Code{100: "", 3 << 20: protocol.CodeOutputTruncated} {
		request := shell(box, fmt.Sprintf("echo first; read line; head -c %d /dev/zero", size))
		request.StreamedInput = true
		started, err := n.StartExec(n.ctx, request)
		want.NoError(t, err)
		ctx, leave := context.WithCancel(n.ctx)
		input, typed := io.Pipe()
		_, _ = n.StreamExec(ctx, started.ID, client.Stdio{Stdin: input, Stdout: &leaves{next: typed, leave: leave}})
		want.NoError(t, typed.Close())

		var out bytes.Buffer
		_, err = n.StreamExec(n.ctx, started.ID, client.Stdio{Stdout: &out})
		want.Equal(t, protocol.CodeOf(err), code)
		want.Equal(t, out.String() == "first\n"+strings.Repeat("\x00", min(size, 1<<20-6)), true)
	}
}

func TestDeletingTheSocketLetsNoSecondServerInAndStopsTheFirst(t *testing.T) {
	n := startNode(t, berth.Config{})
	want.NoError(t, os.RemoveAll(filepath.Join(n.config.Home, "run")))
	_, err := berth.Start(n.ctx, n.config)
	want.Code(t, err, protocol.CodeHomeInUse)
	<-n.server.StopRequested()
	n.restart()
}
