package winbox

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/winpath"
	"github.com/berthworks/berth/internal/workers/winbox/winguest"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// minMemory is what Windows Sandbox takes, whatever it is told.
	minMemory = 2048 << 20
	// maxConfiguration leaves room on wsb's command line.
	maxConfiguration = 30_000
)

// settings are this provider's keys in a manifest's config.
type settings struct {
	GuestWorkspace       string `json:"guestWorkspace"`
	VGPU                 bool   `json:"vGPU"`
	ClipboardRedirection bool   `json:"clipboardRedirection"`
	AudioInput           bool   `json:"audioInput"`
	VideoInput           bool   `json:"videoInput"`
	PrinterRedirection   bool   `json:"printerRedirection"`
	ProtectedClient      bool   `json:"protectedClient"`
}

// layout is all that follows from a Spec.
type layout struct {
	wsb   []byte
	plan  winguest.Plan
	notes []string
}

// hostView is what laying out needs to know of the host.
type hostView struct {
	box  boxDir
	home string // berth's, which no box may see
	// folder returns the real path of a folder.
	folder func(path string) (string, error)
}

func cannot(remedy, format string, args ...any) error {
	return protocol.Errorf(protocol.CodeCannotEnforce, remedy, format, args...)
}

func checkAbilities(spec provider.Spec) error {
	switch {
	case spec.CPUs != 0:
		return cannot("leave the limit out, or use another provider", "Windows Sandbox cannot limit a box's processors")
	case spec.MemoryBytes != 0 && spec.MemoryBytes < minMemory:
		return cannot("ask for 2g or more, or leave the limit out", "Windows Sandbox takes at least %d MiB of memory", minMemory>>20)
	case slices.ContainsFunc(spec.Allow, func(host string) bool { return host != "*" }):
		return cannot("give --allow '*' or no --allow, or use another provider", "Windows Sandbox cannot filter a box's traffic by name or port")
	case spec.User != "" || spec.Image != "":
		return cannot("leave them out, or use another provider", "Windows Sandbox has no other user or image than its own")
	}
	return nil
}

func layOut(spec provider.Spec, host hostView) (l layout, err error) {
	if err := checkAbilities(spec); err != nil {
		return l, err
	}
	var s settings
	if len(spec.Config) > 0 {
		if wrong, is := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(spec.Config, &s)); is {
			return l, protocol.Invalid("config."+wrong.Field, "see docs/windows-sandbox.md", "must be a %v", wrong.Type)
		}
	}
	mounts, workspace, err := findSources(spec.Mounts, host)
	if err != nil {
		return l, err
	}
	l.plan.Network = len(spec.Allow) > 0
	if l.plan.Workspace, l.notes, err = placeWorkspace(s.GuestWorkspace, workspace.named, spec.Box); err != nil {
		return l, err
	}
	if workspace.Host == "" {
		mounts = append(mounts, source{Mount: protocol.Mount{At: "/workspace", Host: host.box.path(workspaceFolder)}})
	}

	mappings := []mapping{{host.box.path(launchFolder), winpath.Launch, true}, {host.box.path(runFolder), winpath.Data, false}}
	var places []string
	for _, mount := range mounts {
		place := winpath.Tidy(winpath.InGuest(mount.At, l.plan.Workspace))
		if err := winpath.Check(place); err != nil {
			return l, protocol.Invalid("a mount's place", "name another, as in --mount FOLDER:/workspace or --mount FOLDER:/data", "cannot be %.200q: %v", place, err)
		}
		m := mapping{mount.Host, winpath.SandboxFolder(place), mount.ReadOnly}
		if err := checkMapping(m, mappings); err != nil {
			return l, err
		}
		mappings, places = append(mappings, m), append(places, place)
	}
	l.plan.Drives = winpath.Drives(places)
	if spec.Dir != "" {
		l.plan.Dir = winpath.InGuest(spec.Dir, l.plan.Workspace)
	}

	l.notes = append(l.notes, "only the workspace and the mounts outlast the sandbox's window")
	if l.plan.Network {
		l.notes = append(l.notes, "local networks are shut off by the box's own firewall, which its commands have the right to change; its traffic is not logged")
	}
	l.wsb, err = configuration{
		MemoryInMB: spec.MemoryBytes >> 20, Networking: toggle(l.plan.Network), MappedFolders: mappings,
		VGPU: toggle(s.VGPU), ClipboardRedirection: toggle(s.ClipboardRedirection), AudioInput: toggle(s.AudioInput), VideoInput: toggle(s.VideoInput),
		PrinterRedirection: toggle(s.PrinterRedirection), ProtectedClient: toggle(s.ProtectedClient),
	}.text()
	if len(l.wsb) > maxConfiguration {
		err = protocol.Errorf(protocol.CodeRequestTooLarge, "mount a folder that holds several of them", "the mounts make the .wsb file longer than %d bytes", maxConfiguration)
	}
	return l, err
}

// source is a mount whose Host is the folder's real path.
type source struct {
	protocol.Mount
	named string // as the user knows it
}

func findSources(mounts []protocol.Mount, host hostView) (all []source, workspace source, _ error) {
	for _, mount := range mounts {
		if mount.LinkTo != "" {
			return nil, workspace, cannot("mount the program's folder, or install it in the box", "Windows Sandbox cannot be given links, such as the one at %.200q", mount.At)
		}
		found := source{mount, mount.Host}
		var err error
		// A network path is not even looked at, which would send the user's credentials there.
		if found.Host = mount.Host; winpath.OnDrive(mount.Host) {
			found.Host, err = host.folder(mount.Host)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = protocol.Errorf(protocol.CodeFileNotFound, "check the path; it is one on the box's node", "there is no %.200q to mount", mount.Host)
		case err != nil:
			err = cannot("mount a folder that you can open; for one file, use `berth cp`", "%.200q cannot be mounted: %v", mount.Host, err)
		case !winpath.OnDrive(found.Host):
			err = cannot("copy the folder to a local drive, or use --copy", "%.200q is not on a local drive, and Windows Sandbox maps no network path", mount.Host)
		case overlap(found.Host, host.home):
			err = cannot("mount a folder beside it", "%.200q would show berth's own data to the box", mount.Host)
		}
		if err != nil {
			return nil, workspace, err
		}
		if all = append(all, found); path.Clean(mount.At) == "/workspace" {
			workspace = found
		}
	}
	return all, workspace, nil
}

func placeWorkspace(asked, hostPath, box string) (place string, notes []string, _ error) {
	place = winpath.Workspaces + `\` + box
	if named := winpath.Workspaces + `\` + path.Base(strings.ReplaceAll(hostPath, `\`, "/")); winpath.Check(named) == nil {
		place = named
	}
	var note string
	switch {
	case asked == "":
	case asked == "mirror" && hostPath == "":
		note = "the workspace is at " + place + ", as no folder of the host's is mounted at /workspace to be mirrored"
	case asked == "mirror":
		place, note = winpath.Mirror(hostPath, place)
	default:
		if err := winpath.Check(asked); err != nil {
			return "", nil, protocol.Invalid("config.guestWorkspace", `give mirror, or a path such as D:\work`, "is not a place for it: %v", err)
		}
		place = winpath.Tidy(asked)
	}
	if note != "" {
		notes = append(notes, note)
	}
	return place, notes, nil
}

func overlap(a, b string) bool { return winpath.Within(a, b) || winpath.Within(b, a) }

func checkMapping(m mapping, others []mapping) error {
	for _, folder := range []string{m.HostFolder, m.SandboxFolder} {
		if strings.Count(folder, "%") > 1 {
			return cannot("rename the folder", "Windows Sandbox would read a part of %.200q as a variable", folder)
		}
	}
	if i := slices.IndexFunc(others, func(o mapping) bool {
		return overlap(o.HostFolder, m.HostFolder) || overlap(o.SandboxFolder, m.SandboxFolder)
	}); i >= 0 {
		return cannot("mount folders that lie apart, at places that lie apart", "the folders at %.200q and %.200q overlap, on the host or in the box",
			others[i].SandboxFolder, m.SandboxFolder)
	}
	return nil
}

// boxDir holds all that the host has of one box.
type boxDir string

// Its parts. The guest sees the three folders, and none of the files.
const (
	launchFolder, runFolder, workspaceFolder = "launch", "run", "workspace"
	recordFile, wsbFile                      = "box.json", "box.wsb"
)

func (d boxDir) path(parts ...string) string {
	return filepath.Join(append([]string{string(d)}, parts...)...)
}
