//go:build !windows

package winguest

// MainIfAsked does nothing on this system.
func MainIfAsked() {}
