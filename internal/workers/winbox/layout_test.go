package winbox

import (
	"encoding/json"
	"encoding/xml"
	"io/fs"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/winpath"
	"github.com/berthworks/berth/workers/provider"
)

var someHost = hostView{box: `C:\berth\b`, home: `C:\berth`, folder: func(path string) (string, error) {
	switch path {
	case `D:\missing`:
		return "", fs.ErrNotExist
	case `N:\share`:
		return `UNC\nas\share`, nil
	case `D:\junction`:
		return `C:\berth\keys`, nil
	}
	return path, nil
}}

func specWith(config string, hostsAndPlaces ...string) provider.Spec {
	spec := provider.Spec{Ref: provider.Ref{Box: "b1"}, Config: json.RawMessage(config)}
	for i := 0; i < len(hostsAndPlaces); i += 2 {
		spec.Mounts = append(spec.Mounts, protocol.Mount{Host: hostsAndPlaces[i], At: hostsAndPlaces[i+1]})
	}
	return spec
}

func laidOut(t *testing.T, spec provider.Spec) layout {
	t.Helper()
	l, err := layOut(spec, someHost)
	want.NoError(t, err)
	return l
}

func TestAllIsOffUnlessAskedFor(t *testing.T) {
	switches := []string{"vGPU", "Networking", "ClipboardRedirection", "AudioInput", "VideoInput", "PrinterRedirection", "ProtectedClient"}
	plain := string(laidOut(t, specWith("")).wsb)
	spec := specWith(`{"vGPU":true,"clipboardRedirection":true,"audioInput":true,"videoInput":true,"printerRedirection":true,"protectedClient":true,"other":1}`)
	spec.Allow, spec.MemoryBytes = []string{"*"}, 4<<30
	asked := string(laidOut(t, spec).wsb)
	for _, name := range switches {
		want.Contains(t, plain, "<"+name+">Disable</"+name+">")
		want.Contains(t, asked, "<"+name+">Enable</"+name+">")
	}
	want.Equal(t, strings.Contains(plain, "MemoryInMB"), false)
	want.Contains(t, asked, "<Configuration><MemoryInMB>4096</MemoryInMB>")
	want.Contains(t, plain, `<SandboxFolder>C:\AgentLaunch</SandboxFolder><ReadOnly>true</ReadOnly>`)
	want.Contains(t, plain, `<SandboxFolder>C:\AgentData</SandboxFolder><ReadOnly>false</ReadOnly>`)
}

func TestAFoldersNameStaysText(t *testing.T) {
	const folder = `D:\a&amp;b' 100% ]]></HostFolder><!--`
	var read configuredFolders
	want.NoError(t, xml.Unmarshal(laidOut(t, specWith(`{"guestWorkspace":"E:\\x & calc"}`, folder, "/workspace")).wsb, &read))
	want.Equal(t, read.Folders[2:], []mapping{{folder, `C:\Mirror\E\x & calc`, false}})
	want.Equal(t, read.Command, `C:\AgentLaunch\berth.exe berth-windows-guest`)
}

// configuredFolders reads a .wsb file by the names in Microsoft's documentation, and not through the type that wrote it.
type configuredFolders struct {
	Folders []mapping `xml:"MappedFolders>MappedFolder"`
	Command string    `xml:"LogonCommand>Command"`
}

func TestWhereTheWorkspaceGoes(t *testing.T) {
	const mirror = `{"guestWorkspace":"mirror"}`
	for _, c := range []struct {
		spec        provider.Spec
		place, note string
	}{
		{specWith(""), `C:\Workspace\b1`, "only the workspace"},
		{specWith("", `D:\code\site`, "/workspace"), `C:\Workspace\site`, "only the workspace"},
		{specWith(mirror), `C:\Workspace\b1`, "no folder of the host's"},
		{specWith(mirror, `c:\code\site`, "/workspace/"), `C:\code\site`, "only the workspace"},
		{specWith(mirror, `C:\Users\kim\site`, "/workspace"), `C:\Workspace\site`, `keeps C:\Users for itself`},
	} {
		l := laidOut(t, c.spec)
		want.Equal(t, l.plan.Workspace, c.place)
		want.Contains(t, l.notes[0], c.note)
	}
	want.Equal(t, laidOut(t, specWith("", `G:\art`, "/G:/art")).plan.Drives, []winpath.Drive{{Letter: "G", Target: `C:\Mirror\G`}})
}

func TestWhatCannotBeGivenIsRefused(t *testing.T) {
	for code, specs := range map[protocol.Code][]provider.Spec{
		protocol.CodeCannotEnforce: {
			{CPUs: 1}, {MemoryBytes: 1 << 30}, {User: "user"}, {Allow: []string{"*", "example.test"}}, {Allow: []string{"*:443"}},
			{Mounts: []protocol.Mount{{At: "/a", LinkTo: "/b"}}},
			specWith("", `\\nas\share`, "/a"), specWith("", `N:\share`, "/a"), specWith("", `C:\`, "/a"), specWith("", `D:\junction`, "/a"),
			specWith("", `D:\%USERPROFILE%`, "/a"), specWith("", `D:\a`, "/workspace/in"), specWith("", `D:\a`, "/a", `D:\b`, "/A/b"),
			specWith("", `D:\a`, "/a", `d:\A\b`, "/b"),
		},
		protocol.CodeInvalidRequest: {
			specWith(`{"vGPU":"yes"}`), specWith(`{"guestWorkspace":"work"}`), specWith("", `D:\a`, "/Windows/x"), specWith("", `D:\a`, "/a/NUL"),
		},
		protocol.CodeFileNotFound: {specWith("", `D:\missing`, "/a")},
	} {
		for _, spec := range specs {
			spec.Box = "b1"
			if _, err := layOut(spec, someHost); protocol.CodeOf(err) != code {
				t.Errorf("%+v: got %v, want %s", spec, err, code)
			}
		}
	}
}

func TestWithoutWindowsSandboxOnlyABootFails(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	home := t.TempDir()
	p := New(home+"/windows", home)
	_, err := p.Boot(t.Context(), specWith(""))
	want.Code(t, err, protocol.CodeIsolationUnavailable)
	want.Equal(t, p.Check(t.Context())[0].Status, protocol.CheckLimited)
	refs, err := p.List(t.Context())
	want.NoError(t, err)
	want.Equal(t, len(refs), 0)
	want.Equal(t, exists(p.dir), false)
}
