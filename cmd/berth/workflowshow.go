package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

func (a *app) workflowLsCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List the runs that are under way, newest first",
		Example: "  berth workflow ls\n  berth workflow ls --all",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error { return a.listRuns(ctx, c, all) }),
	}
	command.Flags().BoolVarP(&all, "all", "a", false, "also those that have ended")
	return command
}

func (a *app) listRuns(ctx context.Context, c *client.Client, all bool) error {
	runs := []protocol.Run{}
	for r := (protocol.RunListRequest{All: all}); ; {
		page, err := c.WorkflowRuns(ctx, r)
		if err != nil {
			return err
		}
		if runs, r.Before = append(runs, page.Runs...), page.Next; page.Next == 0 {
			break
		}
	}
	return a.answer(runs, func() error {
		var rows [][]string
		for _, run := range runs {
			rows = append(rows, []string{run.ID, run.Workflow, string(run.State), a.out.time(run.StartedAt), lasted(run.StartedAt, run.EndedAt), run.Owner})
		}
		return a.out.table([]string{"ID", "WORKFLOW", "STATE", "STARTED", "TIME", "OWNER"}, rows)
	})
}

func (a *app) workflowShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show RUN",
		Short:   "Say how a run and each of its steps stand",
		Example: "  berth workflow show k3v9\n  berth workflow show k3v9 --json | jq -r .boxes.ci",
		Args:    takes(1, 1), ValidArgsFunction: completing(recentRuns),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			run, err := c.WorkflowRun(ctx, protocol.RunQuery{Run: args[0]})
			for i := 0; err == nil && i < len(run.Steps); i++ {
				err = addFailedItems(ctx, c, run.ID, &run.Steps[i])
			}
			if err != nil {
				return err
			}
			return a.answer(run, func() error { return a.showRun(run) })
		}),
	}
}

// addFailedItems adds some of the failures that come after the first items, which are all that a run is described with.
func addFailedItems(ctx context.Context, c *client.Client, run string, step *protocol.RunStep) error {
	const most = 32
	missing := min(step.Failed, most)
	for _, item := range step.Items {
		if item.State == events.RunFailed {
			missing--
		}
	}
	for from := len(step.Items) + 1; missing > 0 && from <= step.Count; {
		page, err := c.WorkflowRun(ctx, protocol.RunQuery{Run: run, Step: step.ID, From: from})
		if err != nil || len(page.Steps) == 0 || len(page.Steps[0].Items) == 0 {
			return err
		}
		for _, item := range page.Steps[0].Items {
			if from = item.Item + 1; item.State == events.RunFailed && missing > 0 {
				step.Items, missing = append(step.Items, item), missing-1
			}
		}
	}
	return nil
}

func (a *app) showRun(run protocol.Run) error {
	fields := [][2]string{
		{"Run", run.ID}, {"Workflow", run.Workflow}, {"State", string(run.State)}, {"Owner", run.Owner}, {"Trigger", run.Trigger}, {"Parent", run.Parent},
		{"Started", a.out.time(run.StartedAt)}, {"Ended", a.out.time(run.EndedAt)}, {"Inputs", string(run.Inputs)}, {"Outputs", string(run.Outputs)},
	}
	if run.Error != nil {
		fields = append(fields, [2]string{"Error", run.Error.Message})
	}
	for _, name := range slices.Sorted(maps.Keys(run.Boxes)) {
		fields = append(fields, [2]string{"Box " + name, run.Boxes[name]})
	}
	for _, artifact := range run.Artifacts {
		sort := "a file of "
		if artifact.Tree {
			sort = "a folder of "
		}
		fields = append(fields, [2]string{"Artifact " + artifact.Name, sort + units.BytesSize(float64(artifact.Size))})
	}
	if err := a.out.fields(fields); err != nil {
		return err
	}
	var rows [][]string
	for _, whole := range run.Steps {
		for _, step := range append([]protocol.RunStep{whole}, itemsOf(whole)...) {
			rows = append(rows, []string{stepLabel(step), whole.Kind, string(step.State), strconv.Itoa(step.Attempts), lasted(step.StartedAt, step.EndedAt), a.out.noteOn(step)})
		}
	}
	fmt.Fprintln(a.out)
	return a.out.table([]string{"STEP", "KIND", "STATE", "ATTEMPTS", "TIME", "NOTE"}, rows)
}

// itemsOf returns a copy of a step's items, each with the step's id.
func itemsOf(step protocol.RunStep) []protocol.RunStep {
	items := slices.Clone(step.Items)
	for i := range items {
		items[i].ID = step.ID
	}
	return items
}

func stepLabel(step protocol.RunStep) string {
	if step.Item == 0 {
		return step.ID
	}
	return joinGiven(" ", fmt.Sprintf("%s[%d]", step.ID, step.Item), opening(string(step.Matrix)))
}

func attemptOf(step protocol.RunStep) string {
	if step.Attempts < 2 || step.Count > 0 {
		return ""
	}
	return fmt.Sprintf("attempt %d", step.Attempts)
}

// noteOn says what a step waits for, how far its matrix has come, and what went wrong.
func (s screen) noteOn(step protocol.RunStep) string {
	var notes []string
	if step.Count > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d succeeded", step.Succeeded, step.Count))
	}
	if step.Failed > 0 {
		notes = append(notes, fmt.Sprintf("%d failed", step.Failed))
	}
	if step.WaitsFor != "" && underWay(step) {
		notes = append(notes, "waits for "+step.WaitsFor)
	}
	if step.State == events.RunWaiting && !step.Until.IsZero() {
		until := "until "
		if s.terminal {
			until = "ends "
		}
		notes = append(notes, until+s.time(step.Until))
	}
	if step.Child != "" {
		notes = append(notes, "run "+step.Child)
	}
	if step.Error != nil && step.Failed == 0 {
		notes = append(notes, scrub.Shorten(step.Error.Message, 300))
	}
	return joinGiven(", ", notes...)
}

// lasted counts up to now for what has not ended.
func lasted(from, to time.Time) string {
	switch took := to.Sub(from); {
	case from.IsZero():
		return ""
	case to.IsZero():
		return max(time.Since(from), 0).Truncate(time.Second).String()
	case took < time.Second:
		return took.Round(time.Millisecond).String()
	default:
		return took.Round(100 * time.Millisecond).String()
	}
}
