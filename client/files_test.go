package client_test

import (
	"os"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) {
	berth.Init()
	os.Exit(m.Run())
}

func failure[T any](_ T, err error) error { return err }

func TestFiles(t *testing.T) {
	n := testnode.Start(t, berth.Config{})
	n.Box(protocol.BootRequest{Name: "dev"})
	at := func(path string) protocol.PathRequest { return protocol.PathRequest{Box: "dev", Path: path} }
	sh := func(t *testing.T, script string) string {
		exec, err := n.Run(n.Ctx, protocol.ExecRequest{Box: "dev", Args: []string{"sh", "-ec", script}})
		want.NoError(t, err)
		want.Equal(t, string(exec.Stderr.Data), "")
		return string(exec.Stdout.Data)
	}

	t.Run("each change is in the log, with its paths sealed", func(t *testing.T) {
		want.NoError(t, failure(n.MakeFolder(n.Ctx, at("private"))))
		want.NoError(t, failure(n.MoveFile(n.Ctx, protocol.MoveFileRequest{PathRequest: at("private"), To: "private2"})))
		want.NoError(t, n.RemoveFile(n.Ctx, protocol.RemoveFileRequest{PathRequest: at("private2")}))
		want.Code(t, n.RemoveFile(n.Ctx, protocol.RemoveFileRequest{PathRequest: at("private2")}), protocol.CodeFileNotFound)
		var story []string
		for event, err := range n.Events(n.Ctx, protocol.EventsRequest{Type: "transfer"}) {
			want.NoError(t, err)
			want.Equal(t, strings.Contains(string(event.Data), "private"), false)
			payload, err := event.Payload()
			want.NoError(t, err)
			if started, is := payload.(*events.TransferStarted); is {
				story = append(story, string(started.Change)+" "+string(event.Unsealed["path"]))
			} else if failed := payload.(*events.TransferFinished).Error; failed != nil {
				story = append(story, failed.Code)
			}
		}
		want.Equal(t, story, []string{`mkdir "private"`, `move ["private","private2"]`, `remove "private2"`, `remove "private2"`, "file_not_found"})
	})

	t.Run("a repeat under a key does not act again", func(t *testing.T) {
		sh(t, "echo first > from")
		move := protocol.MoveFileRequest{PathRequest: at("from"), To: "to"}
		for range 2 {
			moved, err := n.MoveFile(client.WithRequestKey(n.Ctx, "move"), move)
			want.NoError(t, err)
			want.Equal(t, moved.Path, "/workspace/to")
			want.Equal(t, sh(t, "echo second > from; cat to"), "first\n")
		}
		for range 2 {
			want.Code(t, n.RemoveFile(client.WithRequestKey(n.Ctx, "remove"), protocol.RemoveFileRequest{PathRequest: at("late")}), protocol.CodeFileNotFound)
			sh(t, "touch late")
		}
	})

	t.Run("a write has metadata, and belongs to the box's user", func(t *testing.T) {
		n.Box(protocol.BootRequest{Name: "theirs", User: protocol.OrdinaryUser})
		metadata := map[string]string{"ä": "b&c"}
		for user, owner := range map[string]string{"": "user", "root": "root"} {
			written, err := n.WriteFileWithMetadata(n.Ctx, protocol.PathRequest{Box: "theirs", Path: "~/file", User: user}, 0o600, metadata, strings.NewReader("x"))
			want.NoError(t, err)
			file, err := n.Stat(n.Ctx, protocol.PathRequest{Box: "theirs", Path: written.Path})
			want.NoError(t, err)
			want.Equal(t, file.Owner, owner)
			want.Equal(t, file.Metadata, metadata)
		}
		for _, bad := range []map[string]string{{"overlay.opaque": "y"}, {"key": "\xff"}, {"\xff": "value"}} {
			want.Code(t, failure(n.WriteFileWithMetadata(n.Ctx, at("f"), 0o600, bad, strings.NewReader("x"))), protocol.CodeInvalidRequest)
		}
	})

	t.Run("a read-only box is listed and not changed", func(t *testing.T) {
		n.Box(protocol.BootRequest{Name: "fixed", ReadOnly: true})
		tmp := protocol.PathRequest{Box: "fixed", Path: "/tmp"}
		want.Code(t, failure(n.MakeFolder(n.Ctx, tmp)), protocol.CodeReadOnly)
		want.Code(t, failure(n.MoveFile(n.Ctx, protocol.MoveFileRequest{PathRequest: tmp, To: "x"})), protocol.CodeReadOnly)
		want.Code(t, n.RemoveFile(n.Ctx, protocol.RemoveFileRequest{PathRequest: tmp}), protocol.CodeReadOnly)
		want.NoError(t, failure(n.ListFiles(n.Ctx, protocol.ListFilesRequest{PathRequest: tmp})))
		for _, r := range []protocol.ListFilesRequest{{PathRequest: tmp, Depth: 65}, {PathRequest: tmp, Limit: 10_001}, {PathRequest: tmp, Depth: -1}} {
			want.Code(t, failure(n.ListFiles(n.Ctx, r)), protocol.CodeInvalidRequest)
		}
	})

	t.Run("a watch ends with the right to copy", func(t *testing.T) {
		guest, err := client.New(client.Options{URL: n.Server.URL(), Token: n.Token("guest", events.RoleMember)})
		want.NoError(t, err)
		defer guest.Close()
		want.NoError(t, failure(n.Share(n.Ctx, protocol.ShareRequest{Box: "dev", Principal: "guest", Actions: []string{"cp"}})))
		watch, err := guest.WatchFiles(n.Ctx, protocol.WatchRequest{PathRequest: at(".")})
		want.NoError(t, err)
		defer watch.Close()
		sh(t, "mkdir seen")
		change, err := watch.Next()
		want.NoError(t, err)
		want.Equal(t, change, protocol.FileChange{Kind: protocol.ChangeCreated, Name: "seen"})
		want.NoError(t, failure(n.Share(n.Ctx, protocol.ShareRequest{Box: "dev", Principal: "guest", Actions: []string{"exec"}})))
		want.Code(t, failure(watch.Next()), protocol.CodeForbidden)
		want.Code(t, failure(guest.MakeFolder(n.Ctx, at("no"))), protocol.CodeForbidden)
	})

	t.Run("a watch lasts through a pause, and ends with a sleep", func(t *testing.T) {
		watch, err := n.WatchFiles(n.Ctx, protocol.WatchRequest{PathRequest: at(".")})
		want.NoError(t, err)
		defer watch.Close()
		want.NoError(t, failure(n.Pause(n.Ctx, "dev")))
		want.NoError(t, failure(n.MakeFolder(n.Ctx, at("woken"))))
		change, err := watch.Next()
		want.NoError(t, err)
		want.Equal(t, change.Name, "woken")
		want.NoError(t, failure(n.Sleep(n.Ctx, "dev")))
		want.Code(t, failure(watch.Next()), protocol.CodeTransferFailed)
	})

	t.Run("a watch that falls behind says so", func(t *testing.T) {
		watch, err := n.WatchFiles(n.Ctx, protocol.WatchRequest{PathRequest: at("/dev/shm")})
		want.NoError(t, err)
		defer watch.Close()
		// Twice what the kernel queues, which is far more than the sockets hold.
		sh(t, "cd /dev/shm; exec 3>a 4>b; for i in $(seq $(cat /proc/sys/fs/inotify/max_queued_events)); do echo >&3; echo >&4; done")
		for err == nil {
			_, err = watch.Next()
		}
		want.Contains(t, want.Code(t, err, protocol.CodeLimitReached).Message, "some were lost")
	})

	t.Run("a box has only so many watches", func(t *testing.T) {
		n.Box(protocol.BootRequest{Name: "watched"})
		request := protocol.WatchRequest{PathRequest: protocol.PathRequest{Box: "watched", Path: "."}}
		for range 16 {
			watch, err := n.WatchFiles(n.Ctx, request)
			want.NoError(t, err)
			t.Cleanup(func() { _ = watch.Close() })
		}
		want.Code(t, failure(n.WatchFiles(n.Ctx, request)), protocol.CodeLimitReached)
	})
}
