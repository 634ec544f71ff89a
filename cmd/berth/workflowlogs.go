package main

import (
	"context"
	"encoding/json"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

// stepLog is one entry in the answer of workflow logs.
type stepLog struct {
	Step   string          `json:"step"`
	Item   int             `json:"item,omitzero"`
	Matrix json.RawMessage `json:"matrix,omitzero"`
	Exec   protocol.Exec   `json:"exec"`
}

func (a *app) workflowLogsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logs RUN [STEP]",
		Short: "Show the output of a run's commands",
		Long: `Show the output of a run's commands: for each step, and each combination of its matrix, that of the latest attempt.

With a STEP that has no matrix, it prints only that output, and to a pipe byte for byte. Output is there once a command has ended.`,
		Example: "  berth workflow logs k3v9\n  berth workflow logs k3v9 test > test.log",
		Args:    takes(1, 2), ValidArgsFunction: completing(recentRuns),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			run, err := c.WorkflowRun(ctx, protocol.RunQuery{Run: args[0]})
			if err != nil {
				return err
			} else if len(args) == 1 {
				return a.showStepLogs(ctx, c, run, run.Steps)
			}
			step, err := stepWithOutput(run, args[1])
			switch {
			case err != nil:
				return err
			case step.Count > 0 || a.json:
				return a.showStepLogs(ctx, c, run, []protocol.RunStep{step})
			case step.Exec == "":
				return a.err.linef("berth: the step has run no command; its state is %s", step.State)
			}
			return a.showOutput(ctx, c, func(yield func(protocol.Exec, error) bool) { yield(protocol.Exec{ID: step.Exec}, nil) }, step.Exec)
		}),
	}
}

func stepWithOutput(run protocol.Run, id string) (protocol.RunStep, error) {
	var ids []string
	for _, step := range run.Steps {
		if step.Kind == "run" && step.ID == id {
			return step, nil
		} else if step.Kind == "run" {
			ids = append(ids, step.ID)
		}
	}
	remedy := "`berth workflow show " + run.ID + "` lists its steps"
	if len(ids) > 0 {
		remedy = "choose from " + scrub.Shorten(strings.Join(ids, ", "), 300)
	}
	return protocol.RunStep{}, protocol.Errorf(protocol.CodeInvalidRequest, remedy, "run %s has no step %.70q that runs a command", run.ID, id)
}

// commandsOf gives the step, or each item of its matrix, if it has begun a command.
func commandsOf(ctx context.Context, c *client.Client, run protocol.Run, step protocol.RunStep) iter.Seq2[protocol.RunStep, error] {
	return func(yield func(protocol.RunStep, error) bool) {
		if step.Count == 0 && step.Exec != "" {
			yield(step, nil)
		}
		for from := 1; step.Kind == "run" && from <= step.Count; {
			page, err := c.WorkflowRun(ctx, protocol.RunQuery{Run: run.ID, Step: step.ID, From: from})
			if err != nil {
				yield(step, err)
			}
			if len(page.Steps) == 0 || len(page.Steps[0].Items) == 0 {
				return
			}
			for _, item := range itemsOf(page.Steps[0]) {
				if from = item.Item + 1; item.Exec != "" && !yield(item, nil) {
					return
				}
			}
		}
	}
}

// showStepLogs holds the output of one command at a time, however many there are.
func (a *app) showStepLogs(ctx context.Context, c *client.Client, run protocol.Run, steps []protocol.RunStep) error {
	array, none := jsonArray{screen: a.out}, true
	for _, whole := range steps {
		for step, err := range commandsOf(ctx, c, run, whole) {
			log := stepLog{Step: step.ID, Item: step.Item, Matrix: step.Matrix}
			if err == nil {
				log.Exec, err = c.Exec(ctx, protocol.ExecQuery{Exec: step.Exec})
			}
			if err != nil {
				return err
			}
			if a.json {
				err = array.add(log)
			} else {
				err = a.out.passage(stepLabel(step)+": "+endingOf(log.Exec), screen{}.outputsOf(log.Exec), nil)
			}
			if none = false; err != nil {
				return err
			}
		}
	}
	switch {
	case a.json:
		return array.end()
	case none && a.out.terminal:
		return a.out.linef("No command has been run.")
	}
	return nil
}
