//go:build !crashpoints

package crashpoint

// Reach marks a step after which a crash leaves something different behind.
func Reach(string) {}
