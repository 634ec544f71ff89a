package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workflowfile"
)

// workflowVerdict is the answer of workflow check.
type workflowVerdict struct {
	Valid    bool               `json:"valid"`
	Errors   []protocol.Problem `json:"errors"`
	Warnings []protocol.Problem `json:"warnings"`
}

func (a *app) workflowCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "workflow",
		Short: "Run steps over boxes, and have them survive any restart",
		Long: `Run steps over boxes: commands, copies, forks, approvals and clean-up. The server carries a run on, so it survives
this terminal and any restart, and its boxes end with it.

RUN is a run's id, or a unique start of one.`,
		Example: "  berth workflow run release.yaml --input ref=main\n  berth workflow ls\n  berth workflow signal k3v9 approve",
		Args:    takes(0, 0), RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.workflowRunCommand(), a.workflowLsCommand(), a.workflowShowCommand(), a.workflowWaitCommand(), a.workflowLogsCommand(),
		a.workflowArtifactCommand(), a.workflowSignalCommand(), a.workflowCancelCommand(), a.workflowRetryCommand())
	command.AddCommand(&cobra.Command{
		Use:     "check FILE",
		Short:   "List all that is wrong with a workflow file",
		Long:    "List all that is wrong with a workflow file, each with its line and field. Only a box that refers to an @owner/slug needs a server.",
		Example: "  berth workflow check release.yaml",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.checkWorkflow(ctx, c, args[0])
		}),
	}, &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a workflow file",
		Example: "  berth workflow schema > workflow.schema.json",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: standalone(func(context.Context, []string) error { return a.out.encode(workflowfile.Schema(), "  ") }),
	}, &cobra.Command{
		Use:   "add FILE",
		Short: "Register a workflow under its name, and start its triggers",
		Long: `Register a workflow in the place of any of yours with that name, and start its triggers.

Its folders, tools and passed variables are taken as they are now; add it again to renew them. Runs keep the definition they began with.`,
		Example: "  berth workflow add nightly.yaml\n  berth workflow run nightly",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.addWorkflow(ctx, c, args[0])
		}),
	}, &cobra.Command{
		Use:     "registered",
		Short:   "List the registered workflows, with their triggers",
		Example: "  berth workflow registered",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error { return a.listWorkflows(ctx, c) }),
	}, &cobra.Command{
		Use:     "rm NAME",
		Aliases: []string{"remove"},
		Short:   "End a workflow's registration and its triggers; its runs go on",
		Long:    "End a workflow's registration and its triggers. Its runs go on. An admin can name another's as OWNER/NAME.",
		Example: "  berth workflow rm nightly",
		Args:    takes(1, 1), ValidArgsFunction: completing(registeredNames),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.answerRegistered(c.RemoveWorkflow(a.keyed(ctx, ""), args[0]))
		}),
	})
	return command
}

// readWorkflow lists the file's problems too.
func (a *app) readWorkflow(ctx context.Context, c *client.Client, name string) (workflowfile.File, error) {
	file, err := workflowfile.Load(name, func(id string) (protocol.Spec, error) { return c.Spec(ctx, id) })
	a.listFindings(name, file.Warnings, err)
	return file, err
}

// withLines places the problems that only a server can find in the file.
func (a *app) withLines(name string, file workflowfile.File, err error) error {
	if protocol.CodeOf(err) != protocol.CodeWorkflowInvalid {
		return err
	}
	failure := *coded(err)
	failure.Problems = file.Locate(failure.Problems)
	a.listProblems(name, "", failure.Problems)
	return &failure
}

func (a *app) checkWorkflow(ctx context.Context, c *client.Client, name string) error {
	file, err := a.readWorkflow(ctx, c, name)
	verdict := workflowVerdict{Valid: err == nil, Errors: []protocol.Problem{}, Warnings: append([]protocol.Problem{}, file.Warnings...)}
	if err != nil {
		if verdict.Errors = coded(err).Problems; len(verdict.Errors) == 0 {
			return err // no workflow was read
		}
	}
	return errors.Join(err, a.answer(verdict, func() error {
		if err != nil {
			return nil
		}
		return a.out.linef("%s is valid", name)
	}))
}

// completeBoots does for each box what bootRequest does for one. Boxes that copy the same folder share its upload.
func (a *app) completeBoots(ctx context.Context, c *client.Client, file workflowfile.File) (err error) {
	uploads := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(file.Boots)) {
		boot, request := file.Boots[name], file.Workflow.Boxes[name].Boot
		request.Env = boot.Spec.CallerEnv(os.LookupEnv)
		for _, tool := range boot.Tools {
			if err := addTool(request, tool); err != nil {
				return err
			}
		}
		if boot.Copy != "" && uploads[boot.Copy] == "" {
			if uploads[boot.Copy], err = a.upload(ctx, c, boot.Copy); err != nil {
				return err
			}
		}
		request.Upload = uploads[boot.Copy]
	}
	return nil
}

func (a *app) addWorkflow(ctx context.Context, c *client.Client, name string) error {
	file, err := a.readWorkflow(ctx, c, name)
	if err == nil {
		err = a.completeBoots(ctx, c, file)
	}
	if err != nil {
		return err
	}
	added, err := c.AddWorkflow(a.keyed(ctx, ""), file.Workflow)
	return a.answerRegistered(added, a.withLines(name, file, err))
}

func (a *app) answerRegistered(workflow protocol.RegisteredWorkflow, err error) error {
	if err != nil {
		return err
	}
	return a.answer(workflow, func() error { return a.out.linef("%s", workflow.Name) })
}

func (a *app) listWorkflows(ctx context.Context, c *client.Client) error {
	workflows, err := c.Workflows(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, w := range workflows {
		rows = append(rows, []string{w.Name, w.Owner, a.out.time(w.RegisteredAt), a.out.time(w.NextAt), triggersOf(w.On)})
	}
	return a.answer(append([]protocol.RegisteredWorkflow{}, workflows...), func() error {
		return a.out.table([]string{"NAME", "OWNER", "REGISTERED", "NEXT", "TRIGGERS"}, rows)
	})
}

func triggersOf(on *events.Triggers) string {
	if on == nil {
		return ""
	}
	return joinGiven("; ", joinGiven(" if ", on.Event, on.If), joinGiven(" in ", on.Cron, on.Timezone))
}
