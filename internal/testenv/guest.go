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

var buildGuest = sync.OnceValue(func() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	build := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-ldflags=-s -w",
		"-o", filepath.Join(filepath.Dir(self), "berth-linux-"+runtime.GOARCH), "github.com/berthworks/berth/internal/workers/guest/testdata/guest")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if said, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
})

// LinuxGuest puts a statically linked guest beside the test's program, which under the race detector cannot be its own.
func LinuxGuest(t testing.TB) {
	t.Helper()
	if err := buildGuest(); err != nil {
		t.Fatalf("building the guest: %v", err)
	}
}
