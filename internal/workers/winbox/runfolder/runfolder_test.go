package runfolder

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func open(t *testing.T, dir string) *Folder {
	f, err := Open(dir)
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, f.Close()) })
	return f
}

func startGuest(t *testing.T, serve func(net.Conn)) (dir string) {
	dir = t.TempDir()
	guest := open(t, dir)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { guest.Serve(ctx, serve) })
	t.Cleanup(func() {
		cancel()
		serving.Wait()
	})
	return dir
}

func link(t *testing.T, dir string) *Link {
	l, err := open(t, dir).Link()
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, l.Close()) })
	return l
}

func dial(t *testing.T, l *Link) net.Conn {
	conn, err := l.Dial(t.Context())
	want.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func echo(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}

func wantEcho(t *testing.T, conn net.Conn, size int) {
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.Read(sent)
	go func() { _, _ = conn.Write(sent) }()
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d bytes came back changed: %v", size, err)
	}
}

func TestConnectionsRunSideBySideAndOneThatIsNotReadHoldsUpNone(t *testing.T) {
	l := link(t, startGuest(t, echo))
	stalled := dial(t, l)
	go func() { _, _ = stalled.Write(make([]byte, 3*window)) }()
	var all sync.WaitGroup
	for i := range 2 * backlog {
		conn := dial(t, l)
		all.Go(func() { wantEcho(t, conn, 1+i) })
	}
	wantEcho(t, dial(t, l), window+1)
	all.Wait()
}

func TestAHangUpEndsAWriteAndKeepsTheAnswer(t *testing.T) {
	conn := dial(t, link(t, startGuest(t, func(conn net.Conn) {
		_, _ = conn.Write([]byte("refused"))
		_ = conn.Close()
	})))
	var err error
	for err == nil {
		_, err = conn.Write(make([]byte, pieceSize))
	}
	answer, err := io.ReadAll(conn)
	want.NoError(t, err)
	want.Equal(t, string(answer), "refused")
}

func TestANewHostEndsTheConnectionsOfOneThatDied(t *testing.T) {
	ended := make(chan struct{}, 2)
	dir := startGuest(t, func(conn net.Conn) {
		echo(conn)
		ended <- struct{}{}
	})
	first := link(t, dir)
	wantEcho(t, dial(t, first), 10)
	want.NoError(t, first.Close())
	wantEcho(t, dial(t, link(t, dir)), 10)
	<-ended
}

func TestWhatIsNoSoundMessageIsAbsent(t *testing.T) {
	const ready = `{"phase":"ready"}`
	dir := t.TempDir()
	f, path := open(t, dir), filepath.Join(dir, "sandbox.json")
	want.Equal(t, f.Status(), Status{})
	for text, wanted := range map[string]Phase{
		ready: Ready, "\ufeff" + ready: Ready, ready + strings.Repeat(" ", maxMessage-len(ready)): Ready,
		"": "", ready[:10]: "", `{"phase":"ready","error":1}`: "", ready + strings.Repeat(" ", maxMessage): "",
	} {
		want.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		want.Equal(t, f.Status().Phase, wanted)
	}

	want.NoError(t, os.WriteFile(filepath.Join(dir, "other"), []byte(ready), 0o600))
	want.NoError(t, os.Remove(path))
	want.NoError(t, os.Symlink("other", path))
	want.Equal(t, f.Status(), Status{})
}

func TestALinkInThePlaceOfAFolderIsRefused(t *testing.T) {
	dir := t.TempDir()
	want.NoError(t, os.Symlink(t.TempDir(), filepath.Join(dir, "responses")))
	_, err := Open(dir)
	if err == nil || !strings.Contains(err.Error(), "not a folder") {
		t.Fatalf("got %v", err)
	}
}

func TestNonsenseFromTheGuestCutsTheLink(t *testing.T) {
	dir := t.TempDir()
	l, guest := link(t, dir), open(t, dir)
	conn := dial(t, l)
	var host announcement
	want.Equal(t, guest.sessions.read(sessionID, &host), true)
	want.NoError(t, guest.responses.write(host.Session+"-0", message{[]byte("this is no frame at all")}))
	_, err := conn.Read(make([]byte, 1))
	want.Equal(t, err != nil && l.IsCut(), true)
}

func TestTheFullestMessageFits(t *testing.T) {
	text, err := json.Marshal(message{make([]byte, maxData)})
	want.NoError(t, err)
	want.Equal(t, len(text) <= maxMessage, true)
}
