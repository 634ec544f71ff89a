//go:build crashpoints

package crashpoint

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

var (
	mu      sync.Mutex
	reached int
)

// Reach acts while the folder named by BERTH_CRASHPOINTS holds a file "armed" with a number N or a step's name: the
// Nth step from then on, or that one, is written to the file "crashed", and the process kills itself with SIGKILL. Steps
// that run side by side have no fixed number, so only a name is sure to reach one.
func Reach(step string) {
	dir := os.Getenv("BERTH_CRASHPOINTS")
	if dir == "" {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	armed, err := os.ReadFile(filepath.Join(dir, "armed"))
	if err != nil {
		return
	}
	reached++
	if at := strings.TrimSpace(string(armed)); at != strconv.Itoa(reached) && at != step {
		return
	}
	_ = os.Rename(filepath.Join(dir, "armed"), filepath.Join(dir, "crashed"))
	_ = os.WriteFile(filepath.Join(dir, "crashed"), []byte(step), 0o600)
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Kill()
	}
	select {}
}
