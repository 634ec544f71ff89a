package hosttool

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

// privateFolders lists the places where many programs keep their files, credentials among them.
func privateFolders() []string {
	folders := strings.Fields("/home /root /etc /var /var/lib /run /tmp /mnt /srv")
	if home, err := os.UserHomeDir(); err == nil {
		for _, below := range strings.Fields(". .local/share .local/state .config .cache .cargo .ssh .aws .gnupg Documents Desktop Downloads") {
			folders = append(folders, filepath.Join(home, below))
		}
		if target, err := filepath.EvalSymlinks(home); err == nil {
			folders = append(folders, target, target+"/.local/share")
		}
	}
	for _, name := range strings.Fields("BERTH_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME CARGO_HOME") {
		if dir := os.Getenv(name); filepath.IsAbs(dir) {
			folders = append(folders, filepath.Clean(dir))
		}
	}
	for _, dir := range folders {
		if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir {
			folders = append(folders, target)
		}
	}
	return folders
}

// isPrivate reports whether dir is or holds a private folder, or looks like someone's home.
func (f *finder) isPrivate(dir string) bool {
	return slices.ContainsFunc(f.private, func(private string) bool { return within(private, dir) }) ||
		filepath.Dir(dir) == "/home" || slices.Contains([]string{".local", ".config", ".cargo"}, filepath.Base(dir)) || has(dir, ".ssh")
}

func has(dir string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// showIn adds those entries of dir that match a pattern.
func (f *finder) showIn(dir string, patterns ...string) {
	entries, _ := os.ReadDir(dir) // each part is optional
	for _, entry := range entries {
		if slices.ContainsFunc(patterns, func(pattern string) bool { ok, _ := filepath.Match(pattern, entry.Name()); return ok }) {
			if target, err := f.walk(filepath.Join(dir, entry.Name())); err == nil && !f.isPrivate(target) {
				f.show(target)
			}
		}
	}
}

// installation adds a program's file, and the code that it loads from around it.
func (f *finder) installation(file string) {
	if f.inBox(file) {
		return
	}
	f.show(file)
	dir, base := filepath.Dir(file), filepath.Base(file)
	prefix := filepath.Dir(dir)
	switch inBin := filepath.Base(dir) == "bin"; {
	case strings.Contains(file, "/node_modules/"):
		if filepath.Base(dir) != ".bin" {
			f.modules(file)
		}
	case inBin && strings.HasPrefix(base, "python") && f.isPrivate(prefix):
		f.showIn(prefix+"/lib", "python[23]*", "libpython*")
	case inBin && !f.isPrivate(prefix) && isPrefix(prefix, base):
		// The parts for running, and not etc, where npm and others keep tokens.
		f.showIn(prefix, "bin", "lib", "lib64", "libexec", "include", "share")
		if has(prefix, "pkg/tool") {
			f.showIn(prefix, "pkg", "src", "api", "go.env", "VERSION")
		}
	case isNodeScript(file):
		f.linkedPackage(file)
	}
}

// isPrefix recognises the folder that a runtime was installed into. A bin folder is no proof: ~/go and projects have one.
func isPrefix(dir, program string) bool {
	switch {
	case has(dir, ".git"):
		return false
	case program == "node":
		return has(dir, "include/node", "lib/node_modules/npm")
	}
	entries, _ := os.ReadDir(dir + "/lib") // none without that folder
	return has(dir, "conda-meta", "pkg/tool", "lib/rustlib", "lib/ruby", "lib/perl5", "lib/jvm.cfg", "libexec", "lib/"+program, "share/"+program) ||
		slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
			return strings.HasPrefix(entry.Name(), "python") || strings.HasPrefix(entry.Name(), "pypy") || strings.Contains(entry.Name(), ".so")
		})
}

// modules adds the outermost node_modules, since a package's dependencies may lie anywhere in it.
func (f *finder) modules(file string) {
	before, _, _ := strings.Cut(file, "/node_modules/")
	if store, _, found := strings.Cut(before, "/.pnpm/"); found {
		f.show(store + "/.pnpm")
	}
	f.show(before + "/node_modules")
}

// linkedPackage adds the package around a script that is outside node_modules, as after npm link.
func (f *finder) linkedPackage(file string) {
	for dir := filepath.Dir(file); !f.isPrivate(dir); dir = filepath.Dir(dir) {
		if has(dir, "package.json") {
			// Hidden files, such as .env, .npmrc and .git, are the developer's and not the program's.
			f.showIn(dir, "[^.]*")
			return
		}
	}
}

// environment adds the Python virtual environment whose bin folder holds a program, if there is one.
func (f *finder) environment(program string) error {
	dir, _ := filepath.Split(program)
	dir, err := f.walk(dir)
	if err != nil {
		return err
	}
	root := filepath.Dir(dir)
	if filepath.Base(dir) != "bin" || !has(root, "pyvenv.cfg") || slices.Contains(f.programs, root) {
		return nil
	}
	if f.isPrivate(root) {
		return protocol.Errorf(protocol.CodeFileRefused, "make the virtual environment in a folder of its own",
			"%.200q belongs to a virtual environment in %.200q, which also holds private files", program, root)
	}
	f.programs = append(f.programs, root)
	f.showIn(root, "pyvenv.cfg", "bin", "lib", "lib64", "include", "share")
	// An interpreter that was copied in still loads its library from where it came.
	for line := range strings.Lines(head(root + "/pyvenv.cfg")) {
		key, value, _ := strings.Cut(line, "=")
		if home := strings.TrimSpace(value); strings.TrimSpace(key) == "home" && filepath.IsAbs(home) && has(home, "python3") {
			return f.program(home + "/python3")
		}
	}
	return nil
}

// userPackages adds what pip install --user put beside a script in ~/.local/bin.
func (f *finder) userPackages(script string) {
	if prefix := filepath.Dir(filepath.Dir(script)); filepath.Base(prefix) == ".local" {
		f.showIn(prefix+"/lib", "python[23]*")
	}
}
