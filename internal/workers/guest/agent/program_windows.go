package agent

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"

	"golang.org/x/sys/windows"

	"github.com/berthworks/berth/internal/winpath"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// maxCommandLine is Windows' own bound, in UTF-16 units.
const maxCommandLine = 32766

// program is a command that is ready for CreateProcess. Each text ends with a NUL.
type program struct{ path, line, dir, env []uint16 }

// environment holds entries by their names in upper case, as Windows ignores case in them.
type environment map[string]string

func (e environment) set(entry string) bool {
	name, _, found := strings.Cut(entry, "=")
	if found = found && name != "" && !strings.ContainsRune(entry, 0); found {
		e[strings.ToUpper(name)] = entry
	}
	return found
}

func (e environment) get(name string) string {
	_, value, _ := strings.Cut(e[name], "=")
	return value
}

func (e environment) block() (block []uint16) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		block = append(append(block, utf16.Encode([]rune(e[name]))...), 0)
	}
	return append(block, 0, 0)
}

// prepare finds a command's program and folder. Its reasons are stored in the clear, so they quote nothing of the command.
func prepare(cmd *wire.Command, workspace string) (p program, _ *wire.Fault) {
	dir := filepath.Clean(winpath.InGuest(string(cmd.Dir), workspace))
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return p, notRunnable("the working folder does not exist, or is not a folder")
	}
	env := environment{}
	for _, entry := range os.Environ() {
		env.set(entry)
	}
	for _, entry := range cmd.Env {
		if !env.set(string(entry)) {
			return p, notRunnable("an environment entry is not of the form NAME=value")
		}
	}
	for _, folder := range slices.Backward(cmd.Path) {
		env.set("PATH=" + winpath.InGuest(string(folder), workspace) + ";" + env.get("PATH"))
	}
	var args []string
	for _, arg := range cmd.Args {
		args = append(args, string(arg))
	}
	path, fault := lookUp(args[0], env, dir, workspace)
	if fault != nil {
		return p, fault
	}
	args[0] = path
	line := windows.ComposeCommandLine(args)
	if ending := strings.ToLower(filepath.Ext(path)); ending == ".cmd" || ending == ".bat" {
		if path, line, fault = throughCmd(args); fault != nil {
			return p, fault
		}
	}
	var errs [3]error
	p.path, errs[0] = windows.UTF16FromString(path)
	p.line, errs[1] = windows.UTF16FromString(line)
	p.dir, errs[2] = windows.UTF16FromString(dir)
	if cmp.Or(errs[:]...) != nil || len(p.line) > maxCommandLine {
		return p, notRunnable("the command has a NUL in it, or more than 32,765 characters")
	}
	p.env = env.block()
	return p, nil
}

// throughCmd runs a batch file, whose arguments cmd.exe reads as a script. What no quoting keeps as text is refused.
func throughCmd(args []string) (path, line string, _ *wire.Fault) {
	var words []string
	for _, arg := range args {
		if strings.ContainsAny(arg, "\"%\r\n") {
			return "", "", notRunnable("a batch file cannot be given a quote, a percent sign or a line break in an argument")
		}
		if arg == "" || strings.ContainsAny(arg, " \t&|<>^(),;=!") {
			// Doubled, the last backslashes do not escape the quote for the program that the file passes them to.
			arg = `"` + arg + arg[len(strings.TrimRight(arg, `\`)):] + `"`
		}
		words = append(words, arg)
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return "", "", whyNotStarted(err)
	}
	return system + `\cmd.exe`, `cmd.exe /d /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

// lookUp differs from Windows' own search in that a bare name is never found in the working folder.
func lookUp(name string, env environment, dir, workspace string) (string, *wire.Fault) {
	var places []string
	switch {
	case strings.HasPrefix(name, "/"):
		places = []string{winpath.InGuest(name, workspace)}
	case strings.ContainsAny(name, `/\`):
		places = []string{winpath.InGuest(name, dir)}
	default:
		for _, folder := range filepath.SplitList(env.get("PATH")) {
			if folder != "" {
				places = append(places, winpath.InGuest(folder, dir)+`\`+name)
			}
		}
	}
	endings := []string{".com", ".exe", ".bat", ".cmd"}
	if filepath.Ext(name) != "" {
		endings = slices.Insert(endings, 0, "")
	}
	for _, place := range places {
		for _, ending := range endings {
			// Windows drops dots and spaces from the end of a name, which would hide that it is a batch file's.
			if path, err := windows.FullPath(place + ending); err == nil {
				if info, err := os.Stat(path); err == nil && !info.IsDir() {
					return path, nil
				}
			}
		}
	}
	return "", &wire.Fault{Kind: wire.FaultNotFound, Reason: "the box has no such program; a command of the shell's, such as dir, needs cmd /c"}
}

// whyNotStarted explains the failure to start a program that exists.
func whyNotStarted(err error) *wire.Fault {
	if errors.Is(err, windows.ERROR_BAD_EXE_FORMAT) || errors.Is(err, windows.ERROR_EXE_MACHINE_TYPE_MISMATCH) {
		return notRunnable("it is neither a program for this machine nor a batch file")
	} else if errno, ok := errors.AsType[windows.Errno](err); ok {
		return notRunnable(errno.Error())
	}
	return notRunnable("it could not be started")
}
