package agent

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

var defaultEnv = []string{
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"LANG=C.UTF-8",
}

// program is a command that is ready for exec.
type program struct {
	path, dir string
	args, env []string
	user      user // the zero value is root
	// controlsTerminal makes its standard input the terminal of its session.
	controlsTerminal bool
	// tree, unless it is zero, is the one that it joins.
	tree tree
}

// prepare finds a command's program and folder. Its reasons are stored in the clear, so they quote nothing of the command.
func prepare(cmd *wire.Command, imageEnv []string) (program, *wire.Fault) {
	p := program{dir: inBox(string(cmd.Dir), workspace)}
	var fault *wire.Fault
	if p.user, fault = lookUpUser(cmd.User); fault != nil {
		return p, fault
	}
	switch info, err := os.Stat(p.dir); {
	case errors.Is(err, os.ErrNotExist):
		return p, notRunnable("the working folder does not exist")
	case err != nil:
		return p, notRunnable("the working folder cannot be entered: " + errnoText(err))
	case !info.IsDir():
		return p, notRunnable("the working folder is not a folder")
	case isCgroup(p.dir):
		return p, notRunnable("the working folder is not one of the box's")
	}
	for _, arg := range cmd.Args {
		p.args = append(p.args, string(arg))
	}

	places := map[string]int{}
	set := func(entry string) {
		name, _, _ := strings.Cut(entry, "=")
		if place, ok := places[name]; ok {
			p.env[place] = entry
			return
		}
		places[name] = len(p.env)
		p.env = append(p.env, entry)
	}
	for _, entry := range slices.Concat(defaultEnv, imageEnv, p.user.env()) {
		set(entry)
	}
	for _, entry := range cmd.Env {
		if strings.IndexByte(string(entry), '=') < 1 {
			return p, notRunnable("an environment entry is not of the form NAME=value")
		}
		set(string(entry))
	}

	if len(cmd.Path) > 0 {
		folders := string(bytes.Join(cmd.Path, []byte(":")))
		if strings.Count(folders, ":") >= len(cmd.Path) {
			return p, notRunnable("a folder for PATH has a colon in its name")
		}
		// An empty last entry would stand for the working folder.
		if rest := strings.TrimPrefix(p.env[places["PATH"]], "PATH="); rest != "" {
			folders += ":" + rest
		}
		set("PATH=" + folders)
	}

	p.path, fault = lookUp(p.args[0], strings.TrimPrefix(p.env[places["PATH"]], "PATH="), p.dir)
	return p, fault
}

// lookUp searches like a shell: a file that cannot be run counts only if there is no better one.
func lookUp(name, searchPath, dir string) (string, *wire.Fault) {
	if strings.Contains(name, "/") {
		return name, runnable(inBox(name, dir))
	}
	fault := &wire.Fault{Kind: wire.FaultNotFound, Reason: "no such program on the box's PATH"}
	for folder := range strings.SplitSeq(searchPath, ":") {
		path := inBox(folder, dir) + "/" + name
		var stat unix.Stat_t
		if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			continue
		}
		if fault = runnable(path); fault == nil {
			return path, nil
		}
	}
	return "", fault
}

func runnable(path string) *wire.Fault {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return &wire.Fault{Kind: wire.FaultNotFound, Reason: "no such file or directory"}
	case err != nil:
		return notRunnable(errnoText(err))
	case info.IsDir():
		return notRunnable("it is a folder")
	case info.Mode()&0o111 == 0:
		return notRunnable("permission denied: the file is not executable")
	}
	return nil
}

// whyNotStarted explains the failure to start a program that exists.
func whyNotStarted(err error) *wire.Fault {
	switch {
	case errors.Is(err, unix.ENOENT):
		return notRunnable("the interpreter or loader that it names does not exist")
	case errors.Is(err, unix.ENOEXEC):
		return notRunnable("it is neither a program for this machine nor a script that starts with #!")
	case errors.Is(err, unix.EAGAIN):
		return notRunnable("the box has reached its limit of processes")
	}
	return notRunnable(errnoText(err))
}

// errnoText leaves out the path that an error may carry.
func errnoText(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno.Error()
	}
	return "it could not be started"
}
