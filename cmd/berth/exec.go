package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

const exitStatusHelp = `Standard output holds only the command's bytes. The exit status is the command's own, 124 after its time-out,
128+N after signal N, 126 or 127 when it cannot be started, and 125 when berth itself failed.`

// execFlags describes a command for run or exec.
type execFlags struct {
	protocol.ExecRequest
	tty, record bool
}

// addExecFlags adds the flags that say how a command runs. Whatever follows the program's name is the program's.
func addExecFlags(flags *pflag.FlagSet, r *execFlags) {
	flags.SetInterspersed(false)
	flags.BoolVarP(&r.StreamedInput, "interactive", "i", false, "pass standard input on to the command")
	flags.BoolVarP(&r.tty, "tty", "t", false, "run it in a terminal, which goes on when this client leaves; Ctrl+] detaches")
	flags.BoolVar(&r.record, "record", false, recordHelp+"; implies -t")
	flags.Var(parsed[int64]{&r.TimeoutMs, parseMillis}, "timeout", "end the command and all that it started after `DURATION`")
	flags.StringVar(&r.Cwd, "cwd", "", "the `DIR` in the box to run in (default /workspace, or the manifest's)")
}

func (a *app) execCommand() *cobra.Command {
	var r execFlags
	command := &cobra.Command{
		Use:     "exec BOX -- CMD [ARG...]",
		Short:   "Run a command in a box",
		Long:    "Run a command in a box, waking the box if need be.\n\n" + exitStatusHelp,
		Example: "  berth exec dev -- uname -a\n  berth exec dev -i --timeout 1m -- sort < names.txt\n  berth exec dev -t -- vim notes.txt",
		Args:    takes(1, -1), ValidArgsFunction: completeBox,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if command.ArgsLenAtDash() == 0 {
			return usagef("the box is missing from: berth %s", command.Use)
		}
		// Flags may also stand between the box and the program.
		if err := command.Flags().Parse(args[1:]); err != nil {
			return usageError{err}
		}
		if help, _ := command.Flags().GetBool("help"); help {
			return command.Help()
		}
		if r.Box, r.Args = args[0], command.Flags().Args(); len(r.Args) == 0 {
			return usagef("the command is missing from: berth %s", command.Use)
		}
		ctx, interrupt := watchInterrupts(ctx)
		defer interrupt.stop()
		return interrupt.exit(a.runInBox(ctx, c, r, r.Box, interrupt))
	})
	addExecFlags(command.Flags(), &r)
	command.Flags().StringVar(&r.User, "user", "", "run as the user `NAME` of the box's /etc/passwd (default the box's user)")
	command.Flags().VarP(envFlag(&r.Env), "env", "e", "set `NAME=value`, or pass NAME on from here")
	return command
}

// runInBox runs a command with this process's input and output, and returns its exit.
func (a *app) runInBox(ctx context.Context, c *client.Client, r execFlags, label string, interrupt *interrupts) error {
	if r.tty || r.record {
		return a.inTerminal(ctx, c, protocol.TerminalRequest{
			Box: r.Box, New: true, Args: r.Args, Env: r.Env, Cwd: r.Cwd, User: r.User, TimeoutMs: r.TimeoutMs, Record: r.record, Holder: r.Holder,
		}, label, interrupt)
	}
	started, err := c.StartExec(a.keyed(ctx, "/exec"), r.ExecRequest)
	if err != nil {
		return err
	}
	defer interrupt.forward(func(signal int) {
		// Should this fail, so will the stream, and then the command's lease ends it.
		_, _ = c.CancelExec(ctx, protocol.CancelExecRequest{Exec: started.ID, Signal: signal})
	})()
	stdio := client.Stdio{Stdout: a.out, Stderr: a.err}
	if r.StreamedInput {
		stdio.Stdin = os.Stdin
	}
	result, err := c.StreamExec(ctx, started.ID, stdio)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return &exit{status: statusSignalBase + int(syscall.SIGPIPE)}
	case err != nil && protocol.CodeOf(err) == "" && ctx.Err() == nil:
		return protocol.Errorf(protocol.CodeTransferFailed, "check what berth's input and output are connected to", "%v", err)
	case err != nil:
		return err
	}
	return a.exitOfProgram(ctx, c, result, r.Args)
}

// exitOfProgram is exitOf, with hints if the box lacks a program that this machine has, or was denied a host.
func (a *app) exitOfProgram(ctx context.Context, c *client.Client, result protocol.Exec, args []string) *exit {
	if result.ExitCode != nil && *result.ExitCode != 0 || result.TimedOut {
		a.hintDenials(ctx, c, result.Box, result.RequestedAt)
	}
	if result.Error != nil && result.Error.Code == protocol.CodeCommandNotFound && len(args) > 0 && !strings.Contains(args[0], "/") {
		if box, _ := c.Box(ctx, result.Box); box.PinnedImage != "" { // where the host's libraries are missing too
			result.Error.Remedy = "its image lacks it: use another, or add it with `berth env propose`"
		} else if _, err := exec.LookPath(args[0]); err == nil {
			result.Error.Remedy = fmt.Sprintf("this machine has it: boot the box with --tool %s", args[0])
		}
	}
	return exitOf(result)
}

func exitOf(result protocol.Exec) *exit {
	ended := &exit{status: statusSignalBase + result.Signal}
	if result.ExitCode != nil {
		ended.status = *result.ExitCode
	}
	switch {
	case result.Error != nil && result.Error.Code == protocol.CodeCommandNotFound:
		return &exit{statusNotFound, result.Error}
	case result.Error != nil && result.Error.Code == protocol.CodeCommandNotRunnable:
		return &exit{statusNotRunnable, result.Error}
	case result.Error != nil:
		return &exit{statusBerthFailed, result.Error}
	case result.TimedOut:
		return &exit{statusTimedOut, protocol.Errorf(protocol.CodeTimedOut, "give it longer, with --timeout or the manifest's limits.timeout_ms", "the command timed out after %v", time.Duration(result.TimeoutMs)*time.Millisecond)}
	case result.OutOfCPUTime:
		return &exit{statusTimedOut, protocol.Errorf(protocol.CodeOutOfCPUTime, "raise limits.cpu_ms in the box's manifest", "the command used up its processor time")}
	case result.OutOfMemory:
		ended.err = protocol.Errorf(protocol.CodeOutOfMemory, "boot the box with a larger --memory", "the command ran out of memory")
	}
	return ended
}
