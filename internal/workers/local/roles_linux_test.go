//go:build amd64 || arm64

package local

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// roleVariable names a part that the test program plays in place of running its tests.
const roleVariable = "BERTH_TEST_ROLE"

var roles = map[string]func(args []string) error{}

func TestMain(m *testing.M) {
	name := os.Getenv(roleVariable)
	if name == "" {
		os.Exit(m.Run())
	}
	_ = os.Unsetenv(roleVariable)
	if err := roles[name](os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(1)
	}
}

// self returns a command that runs the test program again, in a role if that is not empty.
func self(t *testing.T, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), runningProgram, args...)
	cmd.Env = append(os.Environ(), roleEnv(role)...)
	return cmd
}

// roleEnv also spares the program the second for which the race detector sleeps at exit.
func roleEnv(role string) []string {
	return []string{roleVariable + "=" + role, "GORACE=atexit_sleep_ms=0"}
}

// onlyThisTest is the flag that selects t in another run of the test program.
func onlyThisTest(t *testing.T) string {
	return "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
}

// wantTestsPass runs a test program, and passes its verdict on.
func wantTestsPass(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	cmd.Args = append(cmd.Args, "-test.v", "-test.timeout="+(5*patience).String())
	out, err := cmd.CombinedOutput()
	report := regexp.MustCompile(`(?m)^=== .*\n`).ReplaceAllString(string(out), "")
	switch {
	case err != nil:
		t.Fatalf("%v\n%s", err, regexp.MustCompile(`(?m)^ *--- PASS.*\n`).ReplaceAllString(report, ""))
	case !strings.Contains(report, "--- PASS"):
		t.Fatalf("no test ran:\n%s", report)
	}
	for _, skipped := range regexp.MustCompile(`--- SKIP.*`).FindAllString(report, -1) {
		t.Log(skipped)
	}
}
