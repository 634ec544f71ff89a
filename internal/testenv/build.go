package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// buildBesideTest returns the path of the program, which is static.
func buildBesideTest(name, source string, env ...string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), name)
	build := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, source)
	build.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if said, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, said)
	}
	return path, nil
}

var buildGuest = sync.OnceValue(func() error {
	_, err := buildBesideTest("berth-linux-"+runtime.GOARCH, "github.com/berthworks/berth/internal/workers/guest/testdata/guest", "GOOS=linux")
	return err
})

// LinuxGuest puts a statically linked guest beside the test's program, which under the race detector cannot be its own.
func LinuxGuest(t testing.TB) {
	t.Helper()
	if err := buildGuest(); err != nil {
		t.Fatalf("building the guest: %v", err)
	}
}
