//go:build crashpoints

package crashpoint

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// chaosDir is where the chaos suite leaves its orders for this process.
var chaosDir = os.Getenv("BERTH_CHAOS")

func order(name string) string {
	if chaosDir == "" {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(chaosDir, name)) // none is the usual
	return string(text)
}

// Now is off by the duration in the file "clock" of the folder named by BERTH_CHAOS.
func Now() time.Time {
	if offset, err := time.ParseDuration(order("clock")); err == nil {
		return time.Now().Round(0).Add(offset)
	}
	return time.Now()
}

// Planted is true every other time, at random, while that folder's file "bug" holds the name.
func Planted(bug string) bool { return order("bug") == bug && rand.N(2) == 0 }
