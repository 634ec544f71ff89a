package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

const recordHelp = "keep a recording of the terminal, which 'berth terminals recording' prints"

func (a *app) terminalCommands() []*cobra.Command {
	return []*cobra.Command{a.termCommand(), a.terminalsCommand()}
}

func (a *app) termCommand() *cobra.Command {
	var r protocol.TerminalRequest
	command := &cobra.Command{
		Use:   "term [BOX] [NAME] [-- CMD [ARG...]]",
		Short: "Join a terminal in a box, or start one",
		Long: `Join the terminal of that name, or start it with CMD or a shell. Ctrl+] detaches, and the terminal goes on.

Without NAME it joins the terminal that runs CMD, or without that too the box's only one, such as that of a run -t.
Without BOX it joins the only terminal that you have running.
The exit status is the command's own, as from exec, or 0 after Ctrl+].`,
		Example: "  berth term dev\n  berth term dev agent --record -- some-agent --resume",
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: completeBox,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		if dash := command.ArgsLenAtDash(); dash >= 0 {
			args, r.Args = args[:dash], args[dash:]
		} else if len(args) == 0 && !r.New {
			if args, err = onlyTerminal(ctx, c); err != nil {
				return err
			}
		}
		if len(args) < 1 || len(args) > 2 {
			return usagef("give a box, then perhaps a name, and a command only after --: berth %s", command.Use)
		}
		r.Box, r.Name = boxAndName(args)
		ctx, interrupt := watchInterrupts(ctx)
		defer interrupt.stop()
		return interrupt.exit(a.inTerminal(ctx, c, r, r.Box, interrupt))
	})
	flags := command.Flags()
	flags.BoolVar(&r.New, "new", false, "start a terminal, even if there is one to join")
	flags.BoolVar(&r.Record, "record", false, recordHelp)
	flags.StringVar(&r.Cwd, "cwd", "", "the `DIR` in the box to start in (default /workspace, or the manifest's)")
	flags.VarP(envFlag(&r.Env), "env", "e", "set `NAME=value`, or pass NAME on from here")
	return command
}

// onlyTerminal returns the box and the name of the caller's one terminal.
func onlyTerminal(ctx context.Context, c *client.Client) (args []string, _ error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	boxes, err := c.Boxes(ctx, protocol.BoxListRequest{})
	if err != nil {
		return nil, err
	}
	var choices []string
	for _, box := range boxes {
		running, _ := c.Terminals(ctx, box.ID) // it may have ended meanwhile
		for _, t := range running {
			if t.Actor == status.Actor {
				args, choices = []string{labelOf(box), t.Name}, append(choices, "`berth term "+labelOf(box)+" "+t.Name+"`")
			}
		}
	}
	switch len(choices) {
	case 0:
		return nil, usagef("you have no terminal running; `berth term BOX` starts one")
	case 1:
		return args, nil
	}
	return nil, usagef("you have %d terminals running; choose one, such as %s", len(choices), strings.Join(choices[:min(len(choices), 5)], " or "))
}

func boxAndName(args []string) (box, name string) {
	if len(args) > 1 {
		name = args[1]
	}
	return args[0], name
}

func (a *app) terminalsCommand() *cobra.Command {
	list := a.connected(a.listTerminals)
	command := &cobra.Command{
		Use:     "terminals BOX",
		Short:   "List a box's terminals; restart or end one, or print its recording",
		Long:    "List the terminals that run in a box, with their viewers. That wakes nothing.",
		Example: "  berth terminals dev\n  berth terminals restart dev agent",
		Args:    takes(1, 1), ValidArgsFunction: completeBox, RunE: list,
	}
	command.AddCommand(&cobra.Command{
		Use: "ls BOX", Aliases: []string{"list"}, Short: "List the terminals that run in a box", Example: "  berth terminals ls dev",
		Args: takes(1, 1), ValidArgsFunction: completeBox, RunE: list,
	}, &cobra.Command{
		Use: "restart BOX [NAME]", Short: "End a terminal's command and start it again, for every viewer", Example: "  berth terminals restart dev agent",
		Args: takes(1, 2), ValidArgsFunction: completeBox,
		RunE: a.withTerminal("restarted", func(ctx context.Context, c *client.Client, t protocol.Terminal) error {
			return c.RestartTerminal(ctx, t)
		}),
	}, &cobra.Command{
		Use: "end BOX [NAME]", Aliases: []string{"rm", "kill"}, Short: "Hang a terminal up, and end all that runs in it", Example: "  berth terminals end dev agent",
		Args: takes(1, 2), ValidArgsFunction: completeBox,
		RunE: a.withTerminal("ended", func(ctx context.Context, c *client.Client, t protocol.Terminal) error {
			_, err := c.CancelExec(a.keyed(ctx, ""), protocol.CancelExecRequest{Exec: t.Exec, Signal: int(syscall.SIGHUP)})
			if err == nil {
				_, err = c.Exec(ctx, protocol.ExecQuery{Exec: t.Exec, Wait: true})
			}
			return err
		}),
	}, &cobra.Command{
		Use:     "recording BOX [NAME]",
		Short:   "Print a terminal's recording as asciicast v2",
		Long:    "Print the recording of a terminal that was started with --record, running or ended. NAME may also be its command's id.",
		Example: "  berth terminals recording dev agent > agent.cast",
		Args:    takes(1, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			box, name := boxAndName(args)
			recording, err := c.Recording(ctx, box, name)
			if err != nil {
				return err
			}
			defer recording.Close()
			_, err = io.Copy(a.out, recording)
			return err
		}),
	})
	return command
}

func (a *app) listTerminals(ctx context.Context, c *client.Client, args []string) error {
	running, err := c.Terminals(ctx, args[0])
	if err != nil {
		return err
	}
	return a.answer(running, func() error {
		if len(running) == 0 && a.out.terminal {
			return a.out.linef("No terminal runs in it. `berth term %s` starts one.", args[0])
		}
		rows := make([][]string, len(running))
		for i, t := range running {
			runs := commandOf(protocol.Exec{Args: t.Args})
			if t.Shell {
				runs = "(shell)"
			}
			rows[i] = []string{t.Name, t.Exec, a.out.time(t.RequestedAt), t.Actor, viewersOf(t), scrub.Shorten(runs, scrub.MaxCommand)}
		}
		return a.out.table([]string{"NAME", "EXEC", "STARTED", "ACTOR", "VIEWERS", "COMMAND"}, rows)
	})
}

func viewersOf(t protocol.Terminal) string {
	if t.Viewers == nil || t.RemoteViewers == nil {
		return "unknown"
	}
	who := slices.Compact(slices.Sorted(slices.Values(t.Watchers)))
	if inside := *t.Viewers - *t.RemoteViewers; inside > 0 {
		who = append(who, fmt.Sprintf("%d in the box", inside))
	}
	if *t.Viewers == 0 || len(who) == 0 {
		return fmt.Sprint(*t.Viewers)
	}
	return fmt.Sprintf("%d (%s)", *t.Viewers, strings.Join(who, ", "))
}

// withTerminal does something to the running terminal that the arguments name, and says that it is done.
func (a *app) withTerminal(done string, do func(context.Context, *client.Client, protocol.Terminal) error) func(*cobra.Command, []string) error {
	return a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		box, name := boxAndName(args)
		running, err := c.Terminals(ctx, box)
		if err != nil {
			return err
		}
		running = slices.DeleteFunc(running, func(t protocol.Terminal) bool { return name != "" && name != t.Name && name != t.Exec })
		switch remedy := "`berth terminals " + box + "` lists those that do"; {
		case len(running) > 1:
			return protocol.Errorf(protocol.CodeInvalidRequest, "name one; "+remedy, "%d terminals run in box %s", len(running), box)
		case len(running) == 0:
			return protocol.Errorf(protocol.CodeExecNotFound, remedy, "no such terminal runs in box %s", box)
		}
		if err := do(ctx, c, running[0]); err != nil {
			return err
		}
		return a.answer(running[0], func() error { return a.out.linef("terminal %s has been %s", running[0].Name, done) })
	})
}
