package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workflowfile"
)

const detachUsage = "print the run's id, and do not wait for it"

func (a *app) workflowRunCommand() *cobra.Command {
	var detach bool
	inputs := map[string]string{}
	command := &cobra.Command{
		Use:   "run FILE|NAME",
		Short: "Run a workflow file, or a registered workflow",
		Long: `Run a workflow file, or a registered workflow, print the run's id, and wait for its end.

Progress goes to standard error. The exit status is 1 unless the run has succeeded. Ctrl-C stops the waiting, and not the run.
An input is text, unless its default is not; then it is read as JSON.`,
		Example: "  berth workflow run release.yaml --input ref=v2 --input 'targets=[\"linux\"]'\n  berth workflow run nightly --detach",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			var request protocol.StartRunRequest
			var file workflowfile.File
			var err error
			if namesFile(args[0]) {
				file, request, err = a.requestForFile(ctx, c, args[0], inputs)
			} else {
				request, err = requestForName(ctx, c, args[0], inputs)
			}
			if err != nil {
				return err
			}
			return a.beginRun(ctx, c, detach, func(ctx context.Context) (protocol.Run, error) {
				run, err := c.StartRun(a.keyed(ctx, ""), request)
				return run, a.withLines(args[0], file, err)
			})
		}),
	}
	command.Flags().VarP(inputFlag(inputs), "input", "i", "give an input as `NAME=VALUE`")
	command.Flags().BoolVarP(&detach, "detach", "d", false, detachUsage)
	return command
}

func inputFlag(into map[string]string) repeated {
	return func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if _, again := into[name]; again {
			return errors.New("that input is given twice")
		} else if !ok {
			return errors.New("an input reads NAME=VALUE")
		}
		into[name] = value
		return nil
	}
}

// namesFile does not let a folder such as test hide the workflow of that name.
func namesFile(arg string) bool {
	info, err := os.Stat(arg)
	return strings.ContainsAny(arg, `./\`) || err == nil && !info.IsDir()
}

func (a *app) requestForFile(ctx context.Context, c *client.Client, name string, inputs map[string]string) (file workflowfile.File, r protocol.StartRunRequest, err error) {
	if file, err = a.readWorkflow(ctx, c, name); err != nil {
		return file, r, err
	}
	r.Workflow = new(file.Workflow)
	if r.Inputs, err = workflowfile.Inputs(file.Workflow.Inputs, inputs); err != nil {
		return file, r, err
	}
	return file, r, a.completeBoots(ctx, c, file)
}

func requestForName(ctx context.Context, c *client.Client, name string, inputs map[string]string) (r protocol.StartRunRequest, _ error) {
	workflows, err := c.Workflows(ctx)
	if err != nil {
		return r, err
	}
	at := slices.IndexFunc(workflows, func(w protocol.RegisteredWorkflow) bool { return w.Yours && w.Name == name })
	if at < 0 {
		return r, protocol.Errorf(protocol.CodeWorkflowNotFound, "give a file's path, or a name of yours that `berth workflow registered` lists",
			"there is neither a file nor a registered workflow called %.100q", name)
	}
	r.Name = name
	r.Inputs, err = workflowfile.Inputs(workflows[at].Inputs, inputs)
	return r, err
}

// beginRun lets a first interrupt wait for begin's answer, so that no run goes on without its id being told.
func (a *app) beginRun(ctx context.Context, c *client.Client, detach bool, begin func(context.Context) (protocol.Run, error)) error {
	ctx, interrupts := watchInterrupts(ctx)
	defer interrupts.stop()
	run, err := begin(ctx)
	switch {
	case errors.Is(err, context.Canceled):
		return interrupts.exit(err)
	case err != nil:
		return err
	case detach:
		return a.answer(run, func() error { return a.out.linef("%s", run.ID) })
	case !a.json:
		if err := a.out.linef("%s", run.ID); err != nil {
			return err
		}
	}
	return a.awaitRun(ctx, c, interrupts, run)
}

func (a *app) workflowWaitCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "wait RUN",
		Short:   "Show a run's progress until it ends, and exit 1 unless it has succeeded",
		Example: "  berth workflow wait k3v9\n  berth workflow wait k3v9 --json | jq .outputs",
		Args:    takes(1, 1), ValidArgsFunction: completing(recentRuns),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			run, err := c.WorkflowRun(ctx, protocol.RunQuery{Run: args[0]})
			if err != nil {
				return err
			}
			ctx, interrupts := watchInterrupts(ctx)
			defer interrupts.stop()
			return a.awaitRun(ctx, c, interrupts, run)
		}),
	}
}

func (a *app) workflowRetryCommand() *cobra.Command {
	var detach bool
	command := &cobra.Command{
		Use:     "retry RUN",
		Short:   "Go on with a run that failed or was cancelled, from the steps that did not succeed",
		Example: "  berth workflow retry k3v9",
		Args:    takes(1, 1), ValidArgsFunction: completing(recentRuns),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.beginRun(ctx, c, detach, func(ctx context.Context) (protocol.Run, error) { return c.RetryRun(a.keyed(ctx, ""), args[0]) })
		}),
	}
	command.Flags().BoolVarP(&detach, "detach", "d", false, detachUsage)
	return command
}

func (a *app) workflowCancelCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:     "cancel RUN",
		Short:   "End a run's steps; those of finally still run",
		Long:    "End a run's steps. Those of finally still run, and berth workflow wait follows them.",
		Example: "  berth workflow cancel k3v9\n  berth workflow cancel k3v9 --force",
		Args:    takes(1, 1), ValidArgsFunction: completing(recentRuns),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.answerRunState(c.CancelRun(a.keyed(ctx, ""), protocol.CancelRunRequest{Run: args[0], Force: force}))
		}),
	}
	command.Flags().BoolVar(&force, "force", false, "end the steps of finally too")
	return command
}

func (a *app) workflowSignalCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "signal RUN NAME [JSON]",
		Short:   "Give a run a signal, which is kept until a step waits for it",
		Example: "  berth workflow signal k3v9 approve\n  berth workflow signal k3v9 approve '{\"by\": \"ana\"}'",
		Args:    takes(2, 3), ValidArgsFunction: completing(recentRuns),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r := protocol.SignalRequest{Run: args[0], Name: args[1]}
			if len(args) == 3 {
				if r.Data = []byte(args[2]); !json.Valid(r.Data) {
					return usagef(`the data is not JSON; text goes in double quotes, as in '"yes"'`)
				}
			}
			return a.answerRunState(c.SignalRun(a.keyed(ctx, ""), r))
		}),
	}
}

func (a *app) answerRunState(run protocol.Run, err error) error {
	if err != nil {
		return err
	}
	return a.answer(run, func() error { return a.out.linef("%s %s", run.ID, run.State) })
}
