package errand

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const (
	maxRefLength  = 200
	maxDirLength  = 4096
	maxPatterns   = 64
	maxPatternLen = 256

	alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	// unsafeInFolders has what one shell or another acts on, with the quotation marks that PowerShell takes for its own.
	unsafeInFolders = "\"'`$;|&%\u2018\u2019\u201a\u201b\u201c\u201d\u201e"
)

var commands = []string{
	protocol.CommandMirrorOn, protocol.CommandMirrorOff, protocol.CommandMirrorIgnore, protocol.CommandMirrorUnignore,
	protocol.CommandSyncPause, protocol.CommandSyncResume, protocol.CommandSyncInstall, protocol.CommandSyncUnpair, protocol.CommandSyncClean,
	protocol.CommandDevRestart, protocol.CommandDevRebuild, protocol.CommandDevRebuildLog,
}

// Check refuses a request that is not of the closed set, and names the field.
func Check(r protocol.DeviceCommandRequest) error {
	const aBox = "give the name or id of a box, as `berth ls` lists them"
	ofPort := r.Command == protocol.CommandMirrorIgnore || r.Command == protocol.CommandMirrorUnignore
	switch {
	case r.Device == "" || len(r.Device) > maxRefLength:
		return protocol.Invalid("id", "give a device's name, as `berth device ls` lists them", "must have 1 to %d characters", maxRefLength)
	case !slices.Contains(commands, r.Command):
		return protocol.Invalid("command", "choose among "+strings.Join(commands, ", "), "is no device command")
	case r.Box != nil && !isRef(*r.Box):
		return protocol.Invalid("sandboxId", aBox, "must have 1 to %d ASCII letters, digits, _, . and -, the first a letter or digit", maxRefLength)
	case r.Box == nil && (ofPort || r.Command == protocol.CommandSyncUnpair):
		return protocol.Invalid("sandboxId", aBox+", with --box", "is needed for %s", r.Command)
	case r.Port != nil && (*r.Port < 1 || *r.Port > math.MaxUint16), r.Port == nil && ofPort:
		return protocol.Invalid("port", "give the port that the program in the box listens on, with --port", "must be from 1 to %d", math.MaxUint16)
	case r.Mode != "" && r.Mode != events.ModeSync && r.Mode != events.ModeMirror:
		return protocol.Invalid("mode", "sync is for a folder, and mirror for ports alone", "must be sync or mirror")
	case r.LocalDir == nil:
		return nil
	case strings.ContainsAny(*r.LocalDir, unsafeInFolders) || strings.Contains(*r.LocalDir, ".."):
		return protocol.Invalid("localDir", "choose another folder, or run `berth sync start` on the device", "may hold no quotation mark, `..`, $, ;, |, & or %%")
	}
	return checkLocalDir(*r.LocalDir)
}

func isRef(ref string) bool {
	return ref != "" && len(ref) <= maxRefLength && strings.Trim(ref, alphanumerics+"_.-") == "" && strings.Trim(ref[:1], alphanumerics) == ""
}

// checkLocalDir knows no system, and leaves it to the device whether the path is one of its own.
func checkLocalDir(dir string) error {
	slashed := strings.ReplaceAll(dir, `\`, "/")
	onDrive := len(dir) > 2 && unicode.IsLetter(rune(dir[0])) && slashed[1:3] == ":/"
	rooted := strings.HasPrefix(dir, "/") && !strings.HasPrefix(slashed, "//")
	switch {
	case utf8.RuneCountInString(dir) > maxDirLength || strings.ContainsFunc(dir, unicode.IsControl):
		return protocol.Invalid("localDir", "choose another folder", "may have %d characters, and no control character", maxDirLength)
	case !onDrive && !rooted && dir != "~" && !strings.HasPrefix(slashed, "~/"):
		return protocol.Invalid("localDir", `give one such as /home/ana/site, ~/site or D:\site`, "must be absolute or start with ~, and be no network share")
	}
	return nil
}

// setupOf returns the pairing that a request asks for, with the old one's settings where it gives none.
func setupOf(r protocol.StartSyncRequest, old events.PairingSetup) (events.PairingSetup, error) {
	if r.Ignore == nil {
		r.Ignore = old.Ignore
	}
	deliver, mirroring := *cmp.Or(r.Deliver, &old.Deliver), *cmp.Or(r.Mirroring, &old.Mirroring)
	remote := r.RemoteDir
	if !strings.HasPrefix(remote, "/") {
		remote = workspace + "/" + remote
	}
	parts := slices.DeleteFunc(strings.Split(remote, "/"), func(part string) bool { return part == "" || part == "." })
	remote = "/" + strings.Join(parts, "/")
	tooLong := func(pattern string) bool { return len(pattern) > maxPatternLen }
	var err error
	switch {
	case len(parts) == 0 || slices.Contains(parts, "..") || len(remote) > maxDirLength || strings.ContainsFunc(remote, unicode.IsControl):
		err = protocol.Invalid("remoteDir", "give a folder in the box, such as /workspace/site", "may have %d bytes, no `..` and no control character, and cannot be the root", maxDirLength)
	case len(r.Ignore) > maxPatterns || slices.ContainsFunc(r.Ignore, tooLong):
		err = protocol.Invalid("ignore", "put them in the folder's .gitignore", "may have %d patterns of %d bytes", maxPatterns, maxPatternLen)
	case deliver && remote != workspace:
		err = protocol.Invalid("deliver", "sync with /workspace, or leave it off", "needs the box's whole workspace")
	}
	setup := events.PairingSetup{Mode: events.ModeSync, LocalDir: r.LocalDir, RemoteDir: remote, Ignore: r.Ignore, Deliver: deliver, Mirroring: mirroring}
	return setup, cmp.Or(checkLocalDir(r.LocalDir), err)
}
