// Package git runs the git program with no hook, monitor, prompt or fetch, and gives its failures a code.
//
//	head, err := git.User(ctx, "project").Line("rev-parse", "HEAD")
package git

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

const (
	// maxOutput bounds an answer that is kept in memory. A few small objects can describe a tree of any size.
	maxOutput = 256 << 20
	// maxComplaint is how much of git's standard error is kept.
	maxComplaint = 600
)

// Runner runs git in one folder.
type Runner struct {
	ctx context.Context
	dir string
	env []string
}

// User runs git with the user's configuration, on the repository that holds dir.
func User(ctx context.Context, dir string) Runner {
	// The rest, such as GIT_DIR in a hook, would point git at another repository.
	return Runner{ctx, dir, environment("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CEILING_", "GIT_DISCOVERY_", "GIT_EXEC_PATH")}
}

// Private runs git with none of the user's or the machine's configuration.
func Private(ctx context.Context, dir string) Runner {
	return Runner{ctx, dir, environment("GIT_EXEC_PATH")}.With(
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "HOME="+os.DevNull, "XDG_CONFIG_HOME="+os.DevNull)
}

func environment(kept ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !slices.ContainsFunc(kept, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	return append(env, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1", "GIT_ALLOW_PROTOCOL=none")
}

// With adds environment variables.
func (r Runner) With(variables ...string) Runner {
	r.env = slices.Concat(r.env, variables)
	return r
}

// Failure is an exit with a status other than 0. It wraps a git_failed error.
type Failure struct {
	Status    int
	Complaint string
	coded     error
}

func (f *Failure) Error() string { return f.coded.Error() }
func (f *Failure) Unwrap() error { return f.coded }

// Said reports whether err is git exiting with that status, which for many commands is an answer.
func Said(err error, status int) bool {
	failure, exited := errors.AsType[*Failure](err)
	return exited && failure.Status == status
}

// Stream runs one command. In and out may be nil.
func (r Runner) Stream(in io.Reader, out io.Writer, args ...string) error {
	quiet := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}
	command := exec.CommandContext(r.ctx, "git", append(quiet, args...)...)
	var complaint head
	command.Dir, command.Env, command.Stdin, command.Stderr = r.dir, r.env, in, &complaint
	written := watched{Writer: out}
	if out != nil {
		command.Stdout = &written
	}
	err := command.Run()
	if err == nil {
		return nil
	}
	exited, ran := errors.AsType[*exec.ExitError](err)
	_, missing := errors.AsType[*exec.Error](err)
	switch {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case written.err != nil:
		return written.err
	case missing:
		return protocol.Errorf(protocol.CodeGitFailed, "install git 2.32 or later on this machine, and put it on PATH", "this needs git: %v", err)
	case !ran:
		return err
	}
	for args[0] == "-c" {
		args = args[2:]
	}
	text := scrub.Line(strings.Join(strings.Fields(string(complaint)), " "))
	return &Failure{exited.ExitCode(), text, protocol.Errorf(protocol.CodeGitFailed,
		"put right what git names, and see that it is version 2.32 or later", "git %s failed (%v): %s", args[0], err, text)}
}

// Output runs one command on some input, and returns all that it printed.
func (r Runner) Output(input string, args ...string) (string, error) {
	var out bounded
	err := r.Stream(strings.NewReader(input), &out, args...)
	return out.kept.String(), err
}

// Line returns an answer without its last line break.
func (r Runner) Line(args ...string) (string, error) {
	out, err := r.Output("", args...)
	return strings.TrimSuffix(out, "\n"), err
}

// Records returns the parts of an answer that each end in NUL.
func (r Runner) Records(input string, args ...string) ([]string, error) {
	out, err := r.Output(input, args...)
	records := strings.Split(out, "\x00")
	return records[:len(records)-1], err
}

// NoRepository reports whether err says that git found no repository, as opposed to one that it will not use.
func NoRepository(err error) bool {
	failure, exited := errors.AsType[*Failure](err)
	return exited && (strings.Contains(failure.Complaint, "not a git repository") || strings.Contains(failure.Complaint, "invalid gitfile"))
}

type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxComplaint-len(*h))]...)
	return len(p), nil
}

// watched keeps a writer's error, which git's death by a broken pipe would hide.
type watched struct {
	io.Writer
	err error
}

func (w *watched) Write(p []byte) (n int, err error) {
	n, w.err = w.Writer.Write(p)
	return n, w.err
}

type bounded struct{ kept bytes.Buffer }

func (b *bounded) Write(p []byte) (int, error) {
	if b.kept.Len()+len(p) > maxOutput {
		return 0, protocol.Errorf(protocol.CodeLimitReached, "take the files out with `berth cp`", "git listed more than %d MiB of names", maxOutput>>20)
	}
	return b.kept.Write(p)
}
