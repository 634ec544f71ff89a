// Package winpath knows where things lie in a Windows Sandbox guest, and rewrites paths in text that crosses to or from one.
// It works on strings, so it gives the same answers on every system.
package winpath

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The guest's own folders.
const (
	// Launch is read-only, and holds the guest program and its plan.
	Launch = `C:\AgentLaunch`
	// Data is the run folder.
	Data = `C:\AgentData`
	// Workspaces holds the workspace, unless that is mirrored.
	Workspaces = `C:\Workspace`
	// WorkspaceFile, in Launch, holds the path of the workspace.
	WorkspaceFile = "workspace.txt"

	mirrorRoot = `C:\Mirror`
	// maxLength leaves room below the 260 characters that many programs still stop at.
	maxLength = 200
)

var reserved = []string{"Windows", "Program Files", "Program Files (x86)", "ProgramData", "Users", "AgentLaunch", "AgentData", "HostTools", "nvm", "Mirror"}

// drive returns the upper-case letter of a path that starts like `C:\`, or else 0.
func drive(path string) byte {
	if len(path) < 3 || path[1:3] != `:\` || path[0]|0x20 < 'a' || path[0]|0x20 > 'z' {
		return 0
	}
	return path[0] &^ 0x20
}

// OnDrive reports whether a path starts with a drive's letter and root, as no network path does.
func OnDrive(path string) bool { return drive(path) != 0 }

// Check says why a folder cannot be shown at that path in a guest.
func Check(path string) error {
	letter := drive(path)
	if letter < 'C' {
		return errors.New(`it must start with a drive from C:\ to Z:\`)
	}
	rest := strings.TrimRight(path[3:], `\`)
	if rest == "" {
		return errors.New("it is a drive's root")
	} else if utf8.RuneCountInString(path) > maxLength {
		return fmt.Errorf("it has more than %d characters", maxLength)
	}
	names := strings.Split(rest, `\`)
	if slices.ContainsFunc(reserved, func(name string) bool { return Within(path, `C:\`+name) }) {
		return fmt.Errorf(`the guest keeps C:\%s for itself`, names[0])
	}
	for _, name := range names {
		if err := checkName(name); err != nil {
			return err
		}
	}
	return nil
}

func checkName(name string) error {
	stem, _, _ := strings.Cut(name, ".")
	stem = strings.ToUpper(strings.TrimRight(stem, " "))
	_, afterTilde, _ := strings.Cut(stem, "~")
	switch {
	case name == "" || strings.HasSuffix(name, ".") || strings.HasSuffix(name, " "):
		return errors.New("a name in it is empty, or ends with a dot or a space")
	case strings.ContainsAny(name, `<>:"/|?*`) || strings.ContainsFunc(name, unicode.IsControl) || !utf8.ValidString(name):
		return fmt.Errorf("%q has a character that Windows does not allow in a name", name)
	case isDevice(stem):
		return fmt.Errorf("%q names a device", name)
	case utf8.RuneCountInString(stem) <= 8 && afterTilde != "" && strings.Trim(afterTilde, "0123456789") == "":
		return fmt.Errorf("%q is a short name, which may stand for another folder", name)
	}
	return nil
}

func isDevice(stem string) bool {
	if strings.HasPrefix(stem, "COM") || strings.HasPrefix(stem, "LPT") {
		return utf8.RuneCountInString(stem) == 4 && strings.ContainsAny(stem[3:], "0123456789¹²³")
	}
	return slices.Contains([]string{"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"}, stem)
}

// SandboxFolder returns where a guest's path really lies. The guest has only C:, and other drives are folders on it.
func SandboxFolder(path string) string {
	letter := drive(path)
	if letter == 0 || letter == 'C' {
		return path
	}
	return strings.TrimRight(mirrorRoot+`\`+string(letter)+path[2:], `\`)
}

// Drive is a letter that the guest gives to a folder.
type Drive struct {
	Letter string `json:"letter"`
	Target string `json:"target"`
}

// Drives returns those that the paths need, in order.
func Drives(paths []string) []Drive {
	drives := []Drive{}
	for letter := byte('A'); letter <= 'Z'; letter++ {
		if letter != 'C' && slices.ContainsFunc(paths, func(path string) bool { return drive(path) == letter }) {
			drives = append(drives, Drive{string(letter), SandboxFolder(string(letter) + `:\`)})
		}
	}
	return drives
}

// Mirror places a workspace at the host's own path, or else at the fallback. The note is for the user, and may be empty.
func Mirror(host, fallback string) (guest, note string) {
	if err := Check(host); err != nil {
		return fallback, fmt.Sprintf("the workspace is at %s, as the host's path cannot be mirrored: %v", fallback, err)
	}
	guest = Tidy(host)
	if folder := SandboxFolder(guest); folder != guest {
		note = fmt.Sprintf("drive %s in the box stands for a folder, so some programs show the workspace as %s", guest[:2], folder)
	}
	return guest, note
}

// Tidy raises a path's drive letter, and drops the backslashes at its end.
func Tidy(path string) string {
	if letter := drive(path); letter != 0 {
		path = string(letter) + path[1:]
	}
	return strings.TrimRight(path, `\`)
}

// Within reports whether path is folder, or lies below it.
func Within(path, folder string) bool {
	return strings.HasPrefix(strings.ToUpper(Tidy(path))+`\`, strings.ToUpper(Tidy(folder))+`\`)
}

// InGuest turns a path as berth's API takes it into the guest's own. /workspace and a relative path start from the
// workspace, /E:/x is E:\x, and any other absolute path is on C:.
func InGuest(path, workspace string) string {
	path = strings.ReplaceAll(path, "/", `\`)
	rest, isAbsolute := strings.CutPrefix(path, `\`)
	switch {
	case path == "":
		return workspace
	case OnDrive(path), strings.HasPrefix(path, `\\`):
		return path
	case !isAbsolute:
		return workspace + `\` + path
	case OnDrive(rest):
		return rest
	case OnDrive(rest + `\`):
		return rest + `\`
	case strings.HasPrefix(rest+`\`, `workspace\`):
		return workspace + rest[len("workspace"):]
	}
	return `C:` + path
}
