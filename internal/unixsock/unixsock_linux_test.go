package unixsock

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASocketWorksAtAnyPath(t *testing.T) {
	t.Chdir(t.TempDir())
	paths := []string{
		"short", "@not abstract", "Zoë Müller/家/s",
		strings.Repeat("é", 60) + "/long in bytes only",
		strings.Repeat(strings.Repeat("deep", 50)+"/", 10) + "s",
	}
	for length := maxAddress - 1; length <= maxAddress+7; length++ {
		paths = append(paths, strings.Repeat("a", length-len("/s"))+"/s")
	}
	for _, path := range paths {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		listener, err := Listen(path)
		must(t, err)
		client, err := Dial(t.Context(), path)
		must(t, err)
		server, err := listener.Accept()
		must(t, err)
		_, err = io.WriteString(server, path)
		must(t, errors.Join(err, server.Close()))
		if got, err := io.ReadAll(client); err != nil || string(got) != path {
			t.Errorf("%s: read %q, %v", path, got, err)
		}

		must(t, errors.Join(client.Close(), listener.Close()))
		if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
			t.Errorf("%s: closing left no socket file: %v", path, err)
		}
	}
}

func TestFailuresKeepTheirCauseAndNameThePath(t *testing.T) {
	t.Chdir(t.TempDir())
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, dir := range []string{"short", strings.Repeat("long", 40)} {
		path := filepath.Join(dir, "s")
		want := func(cause error) func(any, error) {
			return func(_ any, err error) {
				t.Helper()
				if !errors.Is(err, cause) || !strings.Contains(err.Error(), dir) {
					t.Errorf("got %v, want %v for %s", err, cause, path)
				}
			}
		}
		want(fs.ErrNotExist)(Listen(path))
		want(fs.ErrNotExist)(Dial(t.Context(), path))
		must(t, os.Mkdir(dir, 0o700))
		want(fs.ErrNotExist)(Dial(t.Context(), path))

		listener, err := Listen(path)
		must(t, err)
		want(syscall.EADDRINUSE)(Listen(path))
		want(context.Canceled)(Dial(cancelled, path))
		must(t, listener.Close())
		want(syscall.ECONNREFUSED)(Dial(t.Context(), path))
	}
	if _, err := Listen(strings.Repeat("n", 200)); !errors.Is(err, ErrTooLong) {
		t.Errorf("a socket whose own name is too long: %v", err)
	}
}
