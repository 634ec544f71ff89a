// Package gittest makes folders and repositories for tests, apart from the machine's git configuration.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// Isolate gives the test a home with no git identity, and fails it if it leaves temporary files. It returns an empty folder.
func Isolate(t testing.TB) string {
	t.Helper()
	for _, program := range []string{"git", "sh"} {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Missing(t, program, "install git")
		}
	}
	dir, home, temporary := t.TempDir(), t.TempDir(), t.TempDir()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "EMAIL" {
			t.Setenv(name, "")
			want.NoError(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("BERTH_HOME", filepath.Join(home, "berth"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("TMPDIR", temporary)
	t.Cleanup(func() {
		left, err := filepath.Glob(filepath.Join(temporary, "*"))
		want.NoError(t, err)
		want.Equal(t, left, nil)
	})
	return dir
}

// Sh runs a script in dir as the author Ana, and returns its output without the space around it.
func Sh(t testing.TB, dir, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	var complaint strings.Builder
	command.Dir, command.Stderr = dir, &complaint
	command.Env = append(os.Environ(), "LC_ALL=C",
		"GIT_AUTHOR_NAME=Ana", "GIT_AUTHOR_EMAIL=ana@example.com", "GIT_COMMITTER_NAME=Ana", "GIT_COMMITTER_EMAIL=ana@example.com",
		"GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=init.defaultBranch", "GIT_CONFIG_VALUE_0=main",
		"GIT_CONFIG_KEY_1=protocol.file.allow", "GIT_CONFIG_VALUE_1=always")
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s\n%v\n%s%s", script, err, out, &complaint)
	}
	return strings.TrimSpace(string(out))
}
