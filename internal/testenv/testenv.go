// Package testenv lets a test say what it needs of the machine.
//
//	if _, err := exec.LookPath("runc"); err != nil {
//		testenv.Missing(t, "runc", "install the package runc")
//	}
package testenv

import (
	"os"
	"testing"
)

// No test may reach the machine's own Docker daemon, for which a server looks when it lists its providers.
func init() {
	if testing.Testing() {
		_ = os.Setenv("DOCKER_HOST", "unix://"+os.DevNull+"/none") // the name is valid
	}
}

// Missing skips the test and says how to get what it lacks. With CI=true it fails instead, so that no test is left out
// there unnoticed.
func Missing(t testing.TB, what, howToGet string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s, and CI skips nothing: %s", what, howToGet)
	} else {
		t.Skipf("this test needs %s: %s", what, howToGet)
	}
}

// MissingCgroups is Missing for a machine on which boxes can be neither limited nor measured.
func MissingCgroups(t *testing.T) {
	t.Helper()
	Missing(t, "cgroups that this user may change", "`berth doctor` says how to get them")
}
