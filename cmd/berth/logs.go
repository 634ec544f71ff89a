package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

func (a *app) logsCommand() *cobra.Command {
	var list bool
	command := &cobra.Command{
		Use:   "logs BOX [EXEC]",
		Short: "Show the commands that a box was given, and their captured output",
		Long: `Show the commands that a box was given, live or ended, each with the first MiB of its two outputs.

With EXEC, an id or the start of one, it prints only that command's output, and to a pipe byte for byte.
Output is there once a command has ended, and until it is erased.`,
		Example: "  berth logs dev\n  berth logs dev --list\n  berth logs dev k3v9 > build.log",
		Args:    takes(1, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			execs := c.Execs(ctx, args[0])
			switch {
			case len(args) == 2:
				return a.showOutput(ctx, c, execs, args[1])
			case list:
				return a.listExecs(execs)
			}
			return a.showExecs(ctx, c, execs)
		}),
	}
	command.Flags().BoolVarP(&list, "list", "l", false, "leave the output out")
	return command
}

func (a *app) listExecs(all iter.Seq2[protocol.Exec, error]) error {
	execs, rows := []protocol.Exec{}, [][]string{}
	for exec, err := range all {
		if err != nil {
			return err
		}
		execs = append(execs, exec)
		rows = append(rows, []string{exec.ID, a.out.time(exec.RequestedAt), exec.Actor, endingOf(exec), scrub.Shorten(commandOf(exec), scrub.MaxCommand)})
	}
	return a.answer(execs, func() error { return a.out.table([]string{"ID", "ASKED", "ACTOR", "OUTCOME", "COMMAND"}, rows) })
}

// showExecs holds the output of one command at a time, however many there are.
func (a *app) showExecs(ctx context.Context, c *client.Client, execs iter.Seq2[protocol.Exec, error]) error {
	array, none := jsonArray{screen: a.out}, true
	for exec, err := range execs {
		if err == nil {
			exec, err = c.Exec(ctx, protocol.ExecQuery{Exec: exec.ID})
		}
		if err != nil {
			return err
		}
		if a.json {
			err = array.add(exec)
		} else {
			err = a.printExec(exec)
		}
		if none = false; err != nil {
			return err
		}
	}
	switch {
	case a.json:
		return array.end()
	case none && a.out.terminal:
		return a.out.linef("No command has been run in it.")
	}
	return nil
}

func (a *app) printExec(exec protocol.Exec) error {
	about := []string{exec.ID, exec.Actor, a.out.time(exec.RequestedAt), endingOf(exec)}
	if exec.User != "" {
		about = append(about, "as "+exec.User)
	}
	if exec.Cwd != "" {
		about = append(about, "in "+word(exec.Cwd))
	}
	text := a.out.paint(bold, "$ "+scrub.Line(commandOf(exec))) + "  " + a.out.paint(faint, "# "+scrub.Line(strings.Join(about, ", "))) + "\n"
	_, err := io.WriteString(a.out, text+a.out.outputsOf(exec))
	return err
}

func (s screen) outputsOf(exec protocol.Exec) (text string) {
	for _, output := range []protocol.Output{exec.Stdout, exec.Stderr} {
		if len(output.Data) > 0 {
			text += strings.TrimSuffix(scrub.Text(string(output.Data)), "\n") + "\n"
		}
		if output.Truncated {
			text += s.paint(faint, "("+whatIsMissing(exec, output)+")") + "\n"
		}
	}
	return text
}

func (a *app) showOutput(ctx context.Context, c *client.Client, execs iter.Seq2[protocol.Exec, error], ref string) error {
	id, err := findExec(execs, ref)
	if err != nil {
		return err
	}
	exec, err := c.Exec(ctx, protocol.ExecQuery{Exec: id})
	if err != nil {
		return err
	}
	return a.answer(exec, func() error {
		if exec.State != protocol.ExecFinished {
			return a.err.linef("berth: the command is still %s; its output is kept once it has ended", exec.State)
		}
		return cmp.Or(a.printOutput(a.out, exec, exec.Stdout), a.printOutput(a.err, exec, exec.Stderr))
	})
}

func (a *app) printOutput(to screen, exec protocol.Exec, output protocol.Output) error {
	data := output.Data
	if to.terminal {
		data = []byte(scrub.Text(string(data)))
	}
	switch _, err := to.Write(data); {
	case err != nil || !output.Truncated:
		return err
	case output.Erased:
		return protocol.Errorf(protocol.CodeContentErased, "`berth events --type retention` says when, and on whose word", "%s", whatIsMissing(exec, output))
	case withheld(exec):
		return protocol.Errorf(protocol.CodeForbidden, "the box's owner can allow that with `berth share --actions logs`", "%s", whatIsMissing(exec, output))
	}
	return a.err.linef("berth: %s", whatIsMissing(exec, output))
}

func findExec(execs iter.Seq2[protocol.Exec, error], ref string) (id string, _ error) {
	for exec, err := range execs {
		switch {
		case err != nil || exec.ID == ref:
			return exec.ID, err
		case !strings.HasPrefix(exec.ID, ref):
		case id != "":
			return "", protocol.Errorf(protocol.CodeInvalidRequest, "give more of the id", "%q is the start of both %s and %s", ref, id, exec.ID)
		default:
			id = exec.ID
		}
	}
	if id == "" {
		return "", protocol.Errorf(protocol.CodeExecNotFound, "`berth logs BOX --list` lists the commands", "that box has had no command with the id %.64q", ref)
	}
	return id, nil
}

func withheld(exec protocol.Exec) bool { return len(exec.Args) == 0 && !exec.Erased }

func whatIsMissing(exec protocol.Exec, output protocol.Output) string {
	size := numberOf(output.Size, "byte") + " of output"
	switch {
	case output.Erased:
		return size + ", erased"
	case withheld(exec):
		return size + ", which you may not read"
	}
	return fmt.Sprintf("%s, of which the first %d were kept", size, len(output.Data))
}

func commandOf(exec protocol.Exec) string {
	switch {
	case exec.Erased:
		return "(erased)"
	case withheld(exec):
		return "(sealed)"
	}
	return words(exec.Args)
}

func endingOf(exec protocol.Exec) string {
	var outcome string
	switch {
	case exec.State != protocol.ExecFinished:
		return string(exec.State)
	case exec.Error != nil:
		return string(exec.Error.Code)
	case exec.TimedOut:
		outcome = "timed out"
	case exec.OutOfMemory:
		outcome = "out of memory"
	case exec.OutOfCPUTime:
		outcome = "out of processor time"
	case exec.ExitCode != nil:
		outcome = fmt.Sprintf("exit %d", *exec.ExitCode)
	default:
		outcome = fmt.Sprintf("signal %d", exec.Signal)
	}
	return fmt.Sprintf("%s after %v", outcome, exec.EndedAt.Sub(exec.StartedAt).Round(time.Millisecond))
}
