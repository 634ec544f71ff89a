// Berth runs commands in isolated boxes, and keeps every step as a durable event.
//
//	berth run -- sh -c 'echo hello'
//	berth events
//
// Commands reach their server only through package client. Run `berth --help` for the list.
package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth"
)

func main() {
	berth.Init()
	os.Exit(execute(context.Background(), os.Args[1:]))
}

func execute(ctx context.Context, args []string) int {
	a := &app{out: newScreen(os.Stdout), err: newScreen(os.Stderr)}
	root := a.rootCommand(args...)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	ended, ran := errors.AsType[*exit](err)
	if !ran {
		// Parsing may have stopped before it came to the flag.
		a.json = a.json || asksForJSON(args)
		ended = usageExit(command, err)
	}
	if ended.err != nil {
		a.report(inTermsOfFlags(command, ended.err))
	}
	return ended.status
}

func asksForJSON(args []string) bool {
	if dash := slices.Index(args, "--"); dash >= 0 {
		args = args[:dash]
	}
	return slices.Contains(args, "--json")
}

// rootCommand has all commands, or for a command line about boxes, whose speed counts most, only that group.
func (a *app) rootCommand(args ...string) *cobra.Command {
	root := &cobra.Command{
		Use:   "berth",
		Short: "Run commands in isolated boxes, with every step kept as a durable event",
		Long: `Run commands in isolated boxes, with every step kept as a durable event.

Data lives in BERTH_HOME, and a server for it is started in the background when none runs.
BERTH_URL and BERTH_TOKEN name another server.`,
		Example:       "  berth run -- sh -c 'echo hello'\n  berth events",
		Version:       berth.Version(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print answers and errors as JSON")
	root.PersistentFlags().StringVar(&a.requestID, "request-id", "", "make a change safe to repeat: for 24 hours the same `KEY` gets the first answer")

	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	add("Boxes", a.runCommand(), a.upCommand(), a.execCommand(), a.cpCommand(), a.lsCommand(), a.showCommand(), a.whyCommand(),
		a.logsCommand(), a.attachCommand(), a.detachCommand(), a.rmCommand(), a.specCommand(), a.imageCommand())
	if len(args) > 0 && slices.ContainsFunc(root.Commands(), func(command *cobra.Command) bool { return command.Name() == args[0] }) {
		return root
	}
	add("Power, lifetime and size", append(a.powerCommands(), a.extendCommand(), a.deadlineCommand(), a.shapeCommand(), a.usageCommand(), a.gcCommand())...)
	add("Network, secrets, ports and terminals", slices.Concat(a.egressCommands(), []*cobra.Command{a.secretCommand()}, a.portCommands(), a.terminalCommands())...)
	add("Keeping work", a.diffCommand(), a.applyCommand(), a.snapshotCommand(), a.snapshotsCommand(), a.forkCommand(), a.undeleteCommand())
	add("Environments", a.envCommand())
	add("Workflows", a.workflowCommand())
	add("Tools for models", a.mcpCommand())
	add("Your own machines", a.syncCommand(), a.deviceCommand())
	add("Drafts and conversations", a.draftCommands()...)
	add("Access and privacy", a.accessCommands()...)
	add("The log", append([]*cobra.Command{a.eventsCommand(), a.publishCommand()}, a.auditCommands()...)...)
	add("The server", slices.Concat([]*cobra.Command{a.consoleCommand(), a.serveCommand(), a.serverCommand(), a.nodeCommand(), a.providerCommand()}, a.backupCommands(), []*cobra.Command{a.doctorCommand(), a.versionCommand()})...)
	return root
}
