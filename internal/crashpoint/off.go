//go:build !crashpoints

package crashpoint

import "time"

// Reach marks a step after which a crash leaves something different behind.
func Reach(string) {}

// Now is a server's clock.
func Now() time.Time { return time.Now() }

// Planted reports whether to commit the bug with that name.
func Planted(string) bool { return false }
