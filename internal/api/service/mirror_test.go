package service_test

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
)

// mirroredTerm starts a service on one of three servers, with a link to one other.
func mirroredTerm(t *testing.T, rig *testrig.Rig, at, follower home.Dir) (s *service.Service, end func()) {
	sealer, err := vault.Open(at.Path(home.Keys), at.Path(home.Blobs), rig.Clock.Now)
	want.NoError(t, err)
	host := workers.NewHost(workers.HostConfig{})
	s = &service.Service{Engine: rig.Engine, Vault: sealer, Node: testrig.Node}
	s.Boxes = workers.NewBoxes(workers.BoxesConfig{Node: s.Node, Host: host, Vault: sealer, Uploads: at.Path(home.Uploads)})
	s.Mirror = mirror.Lead(mirror.LeadConfig{Home: at, Quorum: func() (int, int) { return 1, 2 }, GivenUp: s.GivenUp})
	sealer.UseMirror(s.Mirror)
	s.Boxes.UseMirror(s.Mirror)

	routes, served := nodelink.Routes{}, make(chan struct{})
	mirror.Follow(mirror.Config{Home: follower}, routes)
	far, near := nodelink.Pipe()
	go func() {
		defer close(served)
		far.Serve(t.Context(), routes)
	}()
	s.Mirror.Attach("follower", near)
	want.NoError(t, s.Mirror.Recover(t.Context()))
	return s, func() {
		want.NoError(t, s.Mirror.Close())
		want.NoError(t, near.Close())
		want.NoError(t, host.Close())
		<-served
	}
}

func TestTheRowsDecideWhichFilesOutliveAFailover(t *testing.T) {
	t.Parallel()
	rig, ctx := testrig.New(t), t.Context()
	admin := service.Caller{Session: &service.Session{Actor: access.Admin, Role: events.RoleAdmin}}
	a, b, c := home.Dir(t.TempDir()), home.Dir(t.TempDir()), home.Dir(t.TempDir())
	has := func(at home.Dir, path string) bool {
		_, err := os.Stat(at.Path(path))
		return err == nil
	}
	auditKey := func(s *service.Service, at home.Dir) string {
		key, err := audit.NewNotary(audit.Config{Installation: "test", KeyPath: at.Path(home.AuditKey), Mirror: s.Mirror}).Key()
		want.NoError(t, err)
		return key
	}
	setSecret := func(s *service.Service, value string) (key string) {
		_, err := s.SetSecret(ctx, admin, protocol.SecretRequest{Name: "TOKEN", Value: value})
		want.NoError(t, err)
		keys, err := s.Vault.SecretKeys()
		want.NoError(t, err)
		want.Equal(t, len(keys), 1)
		return mirror.KeyPath(keys[0])
	}

	s, end := mirroredTerm(t, rig, a, b)
	signedBy, replaced := auditKey(s, a), setSecret(s, "first")
	erased, err := s.Vault.Seal(access.Admin, vault.Output, []byte("output"))
	want.NoError(t, err)
	expired, err := s.StoreUpload(ctx, admin, "", strings.NewReader("expires"))
	want.NoError(t, err)
	end()

	s, end = mirroredTerm(t, rig, c, b)
	want.Equal(t, auditKey(s, c), signedBy)
	archive, err := s.Boxes.ReadUpload(expired.ID)
	want.NoError(t, err)
	content, _ := io.ReadAll(archive)
	want.NoError(t, archive.Close())
	want.Equal(t, string(content), "expires")
	current := setSecret(s, "second")
	_, err = s.Erase(ctx, admin, protocol.EraseRequest{Classes: []events.Class{events.ClassOutput}})
	want.NoError(t, err)
	rig.Pass(2 * time.Hour)
	_, err = s.StoreUpload(ctx, admin, "", strings.NewReader("an archive that stays"))
	want.NoError(t, err)
	uncommitted, err := s.Vault.SealSecret(access.Admin, "on its way")
	want.NoError(t, err)
	gone, err := s.GivenUp(ctx, mirror.KeyPath(uncommitted.Key))
	want.NoError(t, err)
	want.Equal(t, gone, false)
	end()

	s, end = mirroredTerm(t, rig, a, b)
	defer end()
	var backup bytes.Buffer
	want.NoError(t, s.Backup(ctx, admin, &backup))
	want.Contains(t, backup.String(), "an archive that stays")
	want.NoError(t, s.Mirror.Level(ctx))
	for _, at := range []home.Dir{a, b} {
		want.Equal(t, has(at, current), true)
		for _, path := range []string{replaced, mirror.KeyPath(erased.Key), mirror.KeyPath(uncommitted.Key), mirror.UploadPath(expired.ID)} {
			if has(at, path) {
				t.Errorf("%s is still in %s", path, at)
			}
		}
	}
	_, err = s.Vault.Unseal(erased)
	want.Code(t, err, protocol.CodeContentErased)
}
