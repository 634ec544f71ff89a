package hosttool

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

// headBytes is enough for a wrapper script.
const headBytes = 16 << 10

// head returns the start of a file, or nothing if it cannot be read: a binary runs without that.
func head(file string) string {
	opened, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer opened.Close()
	start, _ := io.ReadAll(io.LimitReader(opened, headBytes))
	return string(start)
}

// shebang returns a script's interpreter, and the command that env is asked for, if that is the interpreter.
func shebang(text string) (interpreter, command string) {
	line, _, _ := strings.Cut(text, "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\r' }) // a path may have other spaces
	if !isScript || len(words) == 0 {
		return "", ""
	}
	if filepath.Base(words[0]) != "env" {
		return words[0], ""
	}
	for i := 1; i < len(words); i++ {
		word := strings.Trim(strings.TrimPrefix(strings.TrimPrefix(words[i], "--split-string="), "-S"), `"'`)
		switch {
		case slices.Contains([]string{"-u", "--unset", "-C", "--chdir"}, word):
			i++
		case word != "" && word[0] != '-' && !strings.Contains(word, "="):
			return words[0], word
		}
	}
	return words[0], ""
}

func language(text string) string {
	interpreter, command := shebang(text)
	if command == "" {
		command = interpreter
	}
	return strings.TrimRight(filepath.Base(command), "0123456789.")
}

func isNodeScript(file string) bool {
	return slices.Contains([]string{"node", "nodejs", "bun"}, language(head(file)))
}

// script adds what runs a file, if it is a script.
func (f *finder) script(file string) error {
	text := head(file)
	interpreter, command := shebang(text)
	if interpreter == "" {
		return nil
	}
	if !filepath.IsAbs(interpreter) {
		return protocol.Errorf(protocol.CodeCommandNotRunnable, "give the interpreter's whole path in its first line", "%.200q names its interpreter by the relative path %.200q", file, interpreter)
	}
	err := f.program(interpreter)
	if err == nil && command != "" {
		err = f.needs(command)
	}
	if protocol.CodeOf(err) == protocol.CodeCommandNotFound {
		return protocol.Errorf(protocol.CodeCommandNotRunnable, "install the interpreter and put it on PATH, or install the program again",
			"%.200q needs the interpreter %.200q, which cannot be found or run here", file, strings.TrimSpace(interpreter+" "+command))
	}
	if err != nil {
		return err
	}
	switch language(text) {
	case "python":
		f.userPackages(file)
	case "sh", "bash", "dash":
		return f.wrapper(file, text)
	}
	return nil
}

func (f *finder) needs(command string) error {
	program, err := lookUp(command)
	if err != nil {
		return err
	}
	return f.command(program)
}

// wrapper follows the two kinds of shell script that installers write: pnpm's shims, and pip's for an interpreter
// whose path is too long for #! or has spaces.
func (f *finder) wrapper(file, text string) error {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if rest, ok := strings.CutPrefix(line, "'''exec' "); ok {
			interpreter, _, _ := strings.Cut(rest, ` "$0"`)
			if interpreter = strings.Trim(interpreter, `"'`); filepath.IsAbs(interpreter) {
				return f.program(interpreter)
			}
		}
		if !strings.HasPrefix(line, "exec ") && !strings.HasPrefix(line, `"$basedir/`) {
			continue
		}
		for _, quoted := range strings.Split(line, `"$basedir/`)[1:] {
			below, _, _ := strings.Cut(quoted, `"`)
			target := filepath.Dir(file) + "/" + below
			if _, err := os.Stat(target); err != nil {
				continue // a shim also tries what may not be there
			}
			if err := f.program(target); err != nil {
				return err
			}
		}
		if strings.HasPrefix(line, "exec node ") && !has(filepath.Dir(file), "node") {
			if err := f.needs("node"); err != nil {
				return err
			}
		}
	}
	return nil
}

// behindShim returns the program that a shim of pyenv or its kin would start. The shim itself needs all of its manager.
func behindShim(program string) (string, error) {
	dir, name := filepath.Split(program)
	dir = filepath.Clean(dir)
	if filepath.Base(dir) != "shims" && !strings.HasSuffix(dir, "/.volta/bin") {
		return program, nil
	}
	root := filepath.Dir(dir)
	manager := strings.TrimPrefix(filepath.Base(root), ".")
	for _, version := range chosenVersions(root, manager) {
		if bin := filepath.Join(root, "versions", version, "bin"); has(bin, name) {
			return filepath.Join(bin, name), nil
		}
	}
	return "", protocol.Errorf(protocol.CodeCommandNotRunnable, "give the program's own path, which `"+manager+" which "+name+"` prints",
		"%.200q is a shim of %s, which picks a version each time that it runs", program, manager)
}

func chosenVersions(root, manager string) []string {
	local, known := map[string]string{"pyenv": ".python-version", "rbenv": ".ruby-version", "nodenv": ".node-version"}[manager]
	if !known {
		return nil
	}
	if chosen := os.Getenv(strings.ToUpper(manager) + "_VERSION"); chosen != "" {
		return strings.Split(chosen, ":")
	}
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if has(dir, local) {
			return strings.Fields(head(filepath.Join(dir, local)))
		}
	}
	return strings.Fields(head(root + "/version"))
}
