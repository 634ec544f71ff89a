package image_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) {
	berth.Init()
	_ = os.Setenv("DOCKER_CONFIG", "/nonexistent") // so that no test uses this machine's credentials
	os.Exit(m.Run())
}

func versioned(t *testing.T, version string) testimage.Image {
	return testimage.Busybox(t).With(testimage.File("etc/version", version))
}

func sh(t *testing.T, c *client.Client, box, script string) string {
	t.Helper()
	exec, err := c.Run(t.Context(), protocol.ExecRequest{Box: box, Args: []string{"sh", "-c", script}})
	want.NoError(t, err)
	return string(exec.Stdout.Data) + string(exec.Stderr.Data)
}

func fine[T any](t *testing.T) func(T, error) T {
	return func(answer T, err error) T {
		t.Helper()
		want.NoError(t, err)
		return answer
	}
}

func TestABoxKeepsItsImageThroughAllOfItsLife(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("Key")) }))
	defer site.Close()
	registry, box := testimage.StartRegistry(t), fine[protocol.Box](t)
	n := testnode.Start(t, berth.Config{Egress: berth.EgressConfig{HostAliases: []string{"site.test=" + site.Listener.Addr().String()}}})
	name := registry.Push("app:1", versioned(t, "old"))
	fine[protocol.Secret](t)(n.SetSecret(n.Ctx, protocol.SecretRequest{Name: "KEY", Value: "sesame-sesame", Hosts: []string{"http://site.test", "secure.test"}}))
	dev := n.Box(protocol.BootRequest{
		Name: "dev", Allow: []string{"site.test", "secure.test"}, Secrets: []string{"KEY"}, Manifest: []byte(`{"provider":"local","config":{"image":"` + name + `"}}`),
	})
	want.Contains(t, dev.PinnedImage, registry.Host+"/app@sha256:")
	want.Equal(t, sh(t, n.Client, "dev", `wget -qO- --header "Key: through" http://site.test/; grep -c BEGIN $SSL_CERT_FILE`), "through1\n")
	sh(t, n.Client, "dev", "echo -n +tool > /bin/tool; echo -n +work > work")
	const look = "cat /etc/version /bin/tool work 2>/dev/null"

	registry.Push("app:1", versioned(t, "new"))
	want.Equal(t, n.Box(protocol.BootRequest{Image: name}).PinnedImage, dev.PinnedImage)
	want.Equal(t, sh(t, n.Client, n.Box(protocol.BootRequest{Image: name, RefreshImage: true}).ID, look), "new")
	registry.Close()
	want.Equal(t, sh(t, n.Client, n.Box(protocol.BootRequest{Image: name}).ID, look), "new")

	box(n.Sleep(n.Ctx, "dev"))
	n.Restart()
	want.Equal(t, sh(t, n.Client, "dev", look), "old+tool+work")
	want.Equal(t, sh(t, n.Client, box(n.Fork(n.Ctx, protocol.ForkRequest{Box: "dev"})).ID, look), "old+tool+work")
	fine[protocol.Snapshot](t)(n.Snapshot(n.Ctx, protocol.SnapshotRequest{Box: "dev", Name: "ready"}))
	want.Equal(t, sh(t, n.Client, n.Box(protocol.BootRequest{From: "ready"}).ID, look), "old+tool+work")
	for _, other := range []protocol.BootRequest{{From: "ready", Image: name + "0"}, {Name: "dev", Reuse: true, Image: name + "0"}} {
		_, err := n.Boot(n.Ctx, other)
		want.Code(t, err, protocol.CodeCannotEnforce)
	}
	box(n.Remove(n.Ctx, protocol.RemoveRequest{Box: "dev"}))
	box(n.Undelete(n.Ctx, protocol.UndeleteRequest{Box: "dev"}))
	want.Equal(t, sh(t, n.Client, "dev", look), "old+work")

	_, err := n.RemoveImage(n.Ctx, protocol.RemoveImageRequest{Image: name})
	want.Code(t, err, protocol.CodeImageInUse)
	testnode.RemoveBoxes(t, n.Client)
	_, err = n.RemoveImage(n.Ctx, protocol.RemoveImageRequest{Image: dev.PinnedImage})
	want.Contains(t, want.Code(t, err, protocol.CodeImageInUse).Message, "snapshot")
	images := fine[[]protocol.Image](t)
	want.Equal(t, len(images(n.RemoveImage(n.Ctx, protocol.RemoveImageRequest{Image: name}))), 1)
	left := images(n.Images(n.Ctx))
	want.Equal(t, len(left) == 1 && strings.HasSuffix(dev.PinnedImage, left[0].Digest), true)
}

func TestAMemberPullsFromAPrivateAddressOnlyIfThatIsAllowed(t *testing.T) {
	t.Parallel()
	allowed, private := testimage.StartRegistry(t), testimage.StartRegistry(t)
	n := testnode.Start(t, berth.Config{Egress: berth.EgressConfig{ImageRegistries: []string{allowed.Host}}})
	member := fine[*client.Client](t)(client.New(client.Options{URL: n.Server.URL(), Token: n.Token("ana", events.RoleMember)}))
	defer member.Close()
	secret := private.Push("secret:1", versioned(t, "secret"))
	n.Box(protocol.BootRequest{Image: secret})
	var reached atomic.Bool
	private.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { reached.Store(true) })
	_, err := member.Boot(n.Ctx, protocol.BootRequest{Image: secret})
	want.Code(t, err, protocol.CodeImageForbidden)
	want.Equal(t, reached.Load(), false)
	upload := fine[protocol.Upload](t)(n.Upload(n.Ctx, "", strings.NewReader("the admin's")))
	_, err = member.Boot(n.Ctx, protocol.BootRequest{ImageUpload: upload.ID})
	want.Code(t, err, protocol.CodeUploadNotFound)
	_, err = member.Boot(n.Ctx, protocol.BootRequest{Image: "ana:password@" + allowed.Host + "/app"})
	want.Code(t, err, protocol.CodeInvalidRequest)

	// The last layer is held back until its owner, and nobody else, has seen how far the pull has come.
	seen, blobs := make(chan struct{}), new(atomic.Int64)
	release := sync.OnceFunc(func() { close(seen) })
	defer release()
	allowed.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/blobs/") && blobs.Add(1) == 3 {
			<-seen
		}
		next.ServeHTTP(w, r)
	})
	box := fine[protocol.Box](t)(member.Boot(n.Ctx, protocol.BootRequest{Image: allowed.Push("app:1", versioned(t, "allowed")), NoWait: true}))
	pulls := fine[[]protocol.ImagePull](t)
	for tick := time.Tick(10 * time.Millisecond); ; <-tick {
		if now := pulls(member.ImagePulls(n.Ctx)); len(now) > 0 && now[0].Done > 0 {
			want.Equal(t, now[0].Box == box.ID && now[0].Done < now[0].Total, true)
			break
		}
	}
	want.Equal(t, len(pulls(n.ImagePulls(n.Ctx))), 0)
	release()
	want.Equal(t, sh(t, member, box.ID, "cat /etc/version"), "allowed")
}

func TestImagesFollowTheirBoxesToAnotherNodeAndIntoABackup(t *testing.T) {
	t.Parallel()
	registry, n := testimage.StartRegistry(t), testnode.Start(t, berth.Config{})
	invitation := fine[protocol.NodeInvitation](t)(n.InviteNode(n.Ctx, protocol.InviteNodeRequest{Role: events.NodeWorker}))
	worker := berth.Config{Home: t.TempDir()}
	worker.Fleet.Join, worker.Fleet.Name = invitation.JoinURL, "old"
	defer fine[*berth.Server](t)(berth.Start(n.Ctx, worker)).Close()
	defer testnode.RemoveBoxes(t, n.Client)
	upload := fine[protocol.Upload](t)(n.Upload(n.Ctx, "", bytes.NewReader(versioned(t, "archive").Layout())))
	n.Box(protocol.BootRequest{Name: "a", Node: "old", ImageUpload: upload.ID})
	n.Box(protocol.BootRequest{Name: "b", Node: "old", Image: registry.Push("app:1", versioned(t, "registry"))})
	sh(t, n.Client, "a", "echo -n +changed >> /etc/version")
	fine[protocol.Snapshot](t)(n.Snapshot(n.Ctx, protocol.SnapshotRequest{Box: "a", Name: "ready"}))

	for moving := true; moving; {
		drain := fine[protocol.Node](t)(n.DrainNode(n.Ctx, protocol.DrainNodeRequest{Node: "old"})).Drain
		moving = drain.Pending > 0
	}
	for name, version := range map[string]string{"a": "archive+changed", "b": "registry"} {
		want.Equal(t, sh(t, n.Client, name, "cat /etc/version"), version)
		want.Equal(t, fine[protocol.Box](t)(n.Client.Box(n.Ctx, name)).Node == "old", false)
	}

	var file bytes.Buffer
	fine[protocol.Backup](t)(n.Backup(n.Ctx, &file))
	testnode.RemoveBoxes(t, n.Client)
	home := filepath.Join(t.TempDir(), "restored")
	fine[protocol.Restored](t)(berth.Restore(n.Ctx, home, &file))
	server := fine[*berth.Server](t)(berth.Start(n.Ctx, berth.Config{Home: home}))
	defer server.Close()
	restored := fine[*client.Client](t)(client.New(client.Options{Home: home}))
	defer restored.Close()
	box := fine[protocol.Box](t)(restored.Boot(n.Ctx, protocol.BootRequest{From: "ready"}))
	defer func() {
		fine[protocol.Box](t)(restored.Remove(n.Ctx, protocol.RemoveRequest{Box: box.ID, Purge: true}))
	}()
	want.Equal(t, sh(t, restored, box.ID, "cat /etc/version"), "archive+changed")
}
