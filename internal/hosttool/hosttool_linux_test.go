package hosttool

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// home makes a home of files and, where the content begins with an arrow, links. A tilde stands for its path.
func home(t *testing.T, path string, files map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	want.NoError(t, err)
	t.Setenv("HOME", dir)
	t.Setenv("PYENV_VERSION", "")
	t.Setenv("PATH", strings.ReplaceAll(path, "~", dir))
	t.Chdir(dir)
	for name, content := range files {
		want.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		if target, link := strings.CutPrefix(strings.ReplaceAll(content, "~", dir), "-> "); link {
			want.NoError(t, os.Symlink(target, name))
		} else {
			want.NoError(t, os.WriteFile(name, []byte(target), 0o700))
		}
	}
	return dir
}

func TestInstallationsAreShownAndNothingBesideThem(t *testing.T) {
	const node = "#!/usr/bin/env node\n"
	for name, c := range map[string]struct {
		path   string
		files  map[string]string
		mounts string
		front  string
	}{
		"a binary": {"~/.cargo/bin", map[string]string{".cargo/bin/x": "", ".cargo/credentials": "", ".cargo/lib/x": ""}, "~/.cargo/bin/x", "~/.cargo/bin"},
		"in ~/go":  {"~/go/bin", map[string]string{"go/bin/x": "", "go/bin/y": "", "go/pkg/mod/z": ""}, "~/go/bin/x", "~/go/bin"},
		"a script beside a package.json in the home": {"~/bin", map[string]string{"bin/x": node, "bin/node": "", "package.json": "", "lib/node_modules/npm": ""},
			"~/bin/node ~/bin/x", "~/bin"},
		"nvm and a prefix": {"~/.local/bin:~/.nvm/current/bin", map[string]string{
			".local/bin/x": "-> ../lib/node_modules/x/cli.js", ".local/lib/node_modules/x/cli.js": "#!/usr/bin/env -S -u A B=1 node --flag\n", ".local/share/keys": "",
			".nvm/current": "-> v1", ".nvm/v1/bin/node": "", ".nvm/v1/include/node/h": "", ".nvm/v1/etc/npmrc": "",
		}, "~/.local/bin/x>~/.local/lib/node_modules/x/cli.js ~/.local/lib/node_modules ~/.nvm/current>~/.nvm/v1 ~/.nvm/v1/bin ~/.nvm/v1/include", "~/.local/bin ~/.nvm/v1/bin"},
		"a project's": {"~/p/node_modules/.bin:~/n", map[string]string{"p/node_modules/.bin/x": "-> ../x/cli.js", "p/node_modules/x/cli.js": node, "p/.env": "", "n/node": ""},
			"~/n/node ~/p/node_modules", "~/p/node_modules/.bin ~/n"},
		"npm link": {"~/bin", map[string]string{"bin/x": "-> ~/p/cli.js", "p/cli.js": node, "p/package.json": "", "p/.env": "", "bin/node": ""},
			"~/bin/node ~/bin/x>~/p/cli.js ~/p/cli.js ~/p/package.json", "~/bin"},
		"pnpm": {"~/pnpm:~/n", map[string]string{
			"pnpm/x":                "#!/bin/sh\n  exec \"$basedir/node\"  \"$basedir/g/node_modules/x/cli.js\" \"$@\"\n  exec node  \"$basedir/g/node_modules/x/cli.js\" \"$@\"\n",
			"pnpm/g/node_modules/x": "-> ../.pnpm/x@1/node_modules/x", "pnpm/g/.pnpm/x@1/node_modules/x/cli.js": "", "n/node": "",
		}, "~/n/node ~/pnpm/g/.pnpm ~/pnpm/g/node_modules/x>~/pnpm/g/.pnpm/x@1/node_modules/x ~/pnpm/x", "~/pnpm ~/n"},
		"pipx": {"~/.local/bin", map[string]string{
			".local/bin/x": "-> ~/v/bin/x", "v/bin/x": "#!/bin/sh\n'''exec' \"~/v/bin/python\" \"$0\" \"$@\"\n", "v/bin/python": "-> ~/py/bin/python3",
			"v/pyvenv.cfg": "home = ~/py/bin", "v/lib/m": "", "v/pip.conf": "", "py/bin/python3": "", "py/lib/python3.12/os.py": "",
		}, "~/.local/bin/x>~/v/bin/x ~/py/bin ~/py/lib ~/v/bin ~/v/lib ~/v/pyvenv.cfg", "~/.local/bin"},
		"pip --user": {"~/.local/bin", map[string]string{".local/bin/x": "#!~/python3\n", "python3": "", ".local/lib/python3.12/m": "", ".local/lib/other": ""},
			"~/.local/bin/x ~/.local/lib/python3.12 ~/python3", "~/.local/bin"},
		"pyenv": {"~/.pyenv/shims", map[string]string{".pyenv/shims/x": "", ".pyenv/version": "3.12\n", ".pyenv/versions/3.12/bin/x": ""},
			"~/.pyenv/versions/3.12/bin/x", "~/.pyenv/versions/3.12/bin"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := home(t, c.path, c.files)
			mounts, path, err := Find("x")
			want.NoError(t, err)
			var shown []string
			for _, m := range mounts {
				if m.LinkTo != "" {
					shown = append(shown, m.At+">"+m.LinkTo)
					continue
				}
				want.Equal(t, m, protocol.Mount{At: m.At, Host: m.At, ReadOnly: true})
				shown = append(shown, m.At)
			}
			want.Equal(t, strings.ReplaceAll(strings.Join(shown, " "), dir, "~"), c.mounts)
			want.Equal(t, strings.ReplaceAll(strings.Join(path, " "), dir, "~"), c.front)
		})
	}
}

func TestASystemProgramNeedsNothing(t *testing.T) {
	mounts, path, err := Find("/bin/sh")
	want.NoError(t, err)
	want.Equal(t, len(mounts)+len(path), 0)
}

func TestFailuresAreCoded(t *testing.T) {
	home(t, "~/t:~/bin:~/.asdf/shims", map[string]string{
		"t/orphan": "#!/usr/bin/env absent\n", "t/loop": "-> loop", "t/broken": "-> absent", ".asdf/shims/shim": "", "bin/python": "", "pyvenv.cfg": "",
	})
	for name, code := range map[string]protocol.Code{
		"absent": protocol.CodeCommandNotFound, "t/broken": protocol.CodeCommandNotFound, "./t": protocol.CodeCommandNotRunnable, "t/loop": protocol.CodeCommandNotRunnable,
		"shim": protocol.CodeCommandNotRunnable, "python": protocol.CodeFileRefused, "orphan": protocol.CodeCommandNotRunnable,
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := Find(name)
			want.Code(t, err, code)
		})
	}
}
