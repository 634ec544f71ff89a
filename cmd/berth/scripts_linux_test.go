package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berthworks/berth/internal/want"
)

func TestScripts(t *testing.T) {
	needBoxes(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			// Longer than a socket's path may be, with spaces and an accent.
			dir := filepath.Join(env.T().(testing.TB).TempDir(), "my dätä "+strings.Repeat("x", 100))
			env.Setenv("BERTH_HOME", userIn(env.T().(testing.TB), dir).home)
			env.Setenv("DOCKER_HOST", os.Getenv("DOCKER_HOST"))
			env.Setenv("PATH", filepath.Dir(program)+":"+env.Getenv("PATH"))
			return os.Mkdir(dir, 0o700)
		},
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, errors.New("there is no such condition")
			}
			return os.Geteuid() == 0, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS PROGRAM ARG... runs a program, and wants that exit status.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				err := ts.Exec(args[1], args[2:]...)
				if failed, ok := errors.AsType[*exec.ExitError](err); ok {
					status, err = failed.ExitCode(), nil
				}
				if ts.Check(err); strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d", status)
				}
			},
			// keep NAME sets a variable to the last output.
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
		},
	})
}

func TestAnOrdinaryUserRunsABox(t *testing.T) {
	needBoxes(t)
	u := ordinaryUser(t)
	want.Equal(t, u.must("run", "--", "sh", "-c", "echo hello > file; cat file; ! cat /etc/shadow"), "hello\n")
	want.Contains(t, u.must("events"), "box.removed")
	u.must("doctor")
	u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
}
