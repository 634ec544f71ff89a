package berth_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func (v visitor) lacksToken() {
	v.t.Helper()
	v.refused(http.StatusUnauthorized, protocol.CodeUnauthenticated)
}

func TestAPortTokenOpensOnePortAndIsKeptNowhere(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	keyed, request := client.WithRequestKey(n.ctx, "once"), protocol.ExposeRequest{Box: "dev", Port: appPort}
	exposure, err := n.Expose(keyed, request)
	want.NoError(t, err)
	want.Code(t, failure(n.Expose(keyed, request)), protocol.CodeAlreadyIssued)
	v, later := n.visitorOf(exposure), n.expose("dev", appPort, false)
	want.Equal(t, later.Tokens, 2)
	later.reaches("/")

	otherPort, otherBox := n.expose("dev", appPort+1, false), n.expose(n.boot(protocol.BootRequest{}).ID, appPort, false)
	for _, token := range []string{"", v.token() + "x", otherPort.token(), otherBox.token(), n.token()} {
		v.sending(protocol.HeaderPortToken, token).lacksToken()
		v.sending("Cookie", "berth-port="+token).lacksToken()
		v.sending("Authorization", "Bearer "+token).lacksToken()
		v.wantRefusal(v.sending().get("/?berth-port-token="+token), http.StatusUnauthorized, protocol.CodeUnauthenticated)
	}
	status, _ := n.request(http.MethodPost, "/v1/box.list", v.token(), nil)
	want.Equal(t, status, http.StatusUnauthorized)

	arrived := v.sending(protocol.HeaderPortToken, v.token(), "Authorization", "Bearer the-app's", "Referer", v.BrowserURL,
		"Cookie", "berth-port="+v.token()+"; a=1; b=2", "X-Api-Key", n.token()).reaches("/?a=1&berth-port-token=" + v.token() + "&b")
	want.Equal(t, []string{arrived.URI, arrived.Header.Get("Authorization"), arrived.Header.Get("Cookie")}, []string{"/?a=1&b", "Bearer the-app's", "a=1; b=2"})
	want.Equal(t, strings.Contains(fmt.Sprint(arrived), "berth"), false)

	n.stop()
	defer n.start()
	want.NoError(t, filepath.WalkDir(n.config.Home, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Name() == "local" {
			return fs.SkipDir
		}
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(v.token())) {
			t.Errorf("%s holds the token", path)
		}
		return nil
	}))
}

func TestABrowsersCookieServesOnlyThePortsOwnPages(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	v := n.expose("dev", appPort, false)
	traded := v.sending().get("//elsewhere.test/?a=1&berth-port-token=" + v.token())
	want.Equal(t, traded.StatusCode, http.StatusSeeOther)
	want.Equal(t, traded.Header.Get("Location"), v.URL+"//elsewhere.test/?a=1")
	want.Equal(t, traded.Header.Get("Set-Cookie"), "berth-port="+v.token()+"; Path=/; HttpOnly; SameSite=Lax")
	v.at(v.BrowserURL).reaches("")
	v.sending().socket("?berth-port-token=" + v.token())

	const site, dest, user, sibling = "Sec-Fetch-Site", "Sec-Fetch-Dest", "Sec-Fetch-User", "http://8000-another.localhost"
	browser := func(header []string) visitor {
		return v.sending(append(header, "Cookie", "berth-port=tossed; berth-port="+v.token())...)
	}
	for _, header := range [][]string{
		{}, {site, "none"}, {site, "same-origin", "Origin", "null"}, {"Origin", v.URL}, {"Referer", v.URL + "/page"}, {site, "cross-site", dest, "document", user, "?1"},
	} {
		want.Equal(t, browser(header).reaches("/").Header["Cookie"], nil)
	}
	for _, header := range [][]string{
		{site, "same-site", dest, "script"}, {site, "same-site", dest, "iframe", user, "?1"}, {site, "cross-site", dest, "document"},
		{"Origin", sibling, "Connection", "upgrade", "Upgrade", "websocket"}, {"Origin", "null"}, {"Referer", v.URL + "0/"},
		{site, "same-origin", "Service-Worker", "script"},
	} {
		browser(header).refused(http.StatusForbidden, protocol.CodeForbidden)
	}
	form := browser([]string{site, "same-site", dest, "document", user, "?1"})
	v.wantRefusal(form.do(http.MethodPost, "/", strings.NewReader("a=1")), http.StatusForbidden, protocol.CodeForbidden)
}

func TestEachEndOfAccessCutsItsOwnConnectionsAlone(t *testing.T) {
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{})
	admin := n.expose("dev", appPort, false)
	stays := admin.socket("")
	share := func(r protocol.ShareRequest) {
		r.Box, r.Principal = "dev", "guest"
		want.NoError(t, failure(n.Share(n.ctx, r)))
	}
	guest, exposing := n.with(n.enrol("guest", events.RoleMember)), protocol.ShareRequest{Actions: []string{"expose"}}
	var ended []visitor
	for _, end := range []func(){
		func() { share(protocol.ShareRequest{Revoke: true}) },
		func() { share(protocol.ShareRequest{Actions: []string{"exec"}}) },
		func() {
			want.NoError(t, failure(n.RevokeToken(n.ctx, "guest")))
			n.enrol("guest", events.RoleMember)
		},
	} {
		share(exposing)
		v := guest.expose("dev", appPort, false)
		share(protocol.ShareRequest{Actions: []string{"expose", "logs"}})
		socket, feed := v.socket(""), v.get("/events")
		end()
		socket.wantCut()
		v.wantCut(feed)
		ended = append(ended, v)
	}
	share(exposing)
	for _, v := range ended {
		v.lacksToken()
	}

	public := n.expose("dev", appPort, true)
	want.Equal(t, fmt.Sprint(public.Headers, public.BrowserURL), "map[]"+public.URL+"/")
	socket := public.socket("")
	n.expose("dev", appPort, false)
	socket.wantCut()
	public.lacksToken()
	stays.wantEcho()

	want.NoError(t, failure(n.ClosePort(n.ctx, protocol.ClosePortRequest{Box: "dev", Port: appPort})))
	admin.refused(http.StatusNotFound, protocol.CodePortNotExposed)
	stays.wantCut()
	want.Equal(t, n.expose("dev", appPort, false).Tokens, 1)
	admin.lacksToken()
	n.wantEqualReplay()
}

func (n *node) wantPorts(box, wanted string) {
	n.t.Helper()
	ports, err := n.Ports(n.ctx, box)
	want.NoError(n.t, err)
	var got []string
	for _, port := range ports {
		got = append(got, fmt.Sprint(port.Port, port.Public, port.Tokens))
	}
	want.Equal(n.t, strings.Join(got, ", "), wanted)
}

func TestPortsEndWithTheirBoxAndOnlyTheManifestsComeBack(t *testing.T) {
	const fresh = "80 false 0, 8000 false 0"
	n := startWithApp(t, berth.Config{}, protocol.BootRequest{Manifest: []byte(`{"provider":"local","extraPorts":[8000,80]}`), Ports: []int{80}})
	n.wantPorts("dev", fresh)
	v, public := n.expose("dev", appPort, false), n.expose("dev", 9000, true)
	n.expose("dev", 80, true)
	n.wantPorts("dev", "80 true 0, 8000 false 1, 9000 true 0")
	want.NoError(t, failure(n.Fork(n.ctx, protocol.ForkRequest{Box: "dev", Name: "fork"})))
	n.wantPorts("fork", fresh)

	file, _ := n.backUp()
	restored, _ := restoredNode(t, berth.Config{}, file)
	restored.wantPorts("dev", "")
	restored.visitorOf(v.Exposure).refused(http.StatusServiceUnavailable, protocol.CodeBoxNotAdopted)
	want.Code(t, failure(restored.Expose(n.ctx, protocol.ExposeRequest{Box: "dev", Port: appPort})), protocol.CodeBoxNotAdopted)
	restored.wantEqualReplay()

	socket := v.socket("")
	n.remove("dev")
	socket.wantCut()
	n.wantPorts("dev", "")
	v.refused(http.StatusGone, protocol.CodeBoxRemoved)
	want.Equal(t, strings.Contains(public.refused(http.StatusGone, protocol.CodeBoxRemoved).Message, "dev"), false)
	v.sending().refused(http.StatusNotFound, protocol.CodePortNotExposed)

	want.NoError(t, failure(n.Undelete(n.ctx, protocol.UndeleteRequest{Box: "dev"})))
	n.wantPorts("dev", fresh)
	v.lacksToken()
	public.refused(http.StatusNotFound, protocol.CodePortNotExposed)
	n.wantEqualReplay()
}
