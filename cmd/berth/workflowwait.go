package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

const (
	// askPause keeps a run with very many events from being described after each.
	askPause = 50 * time.Millisecond

	shownFailures = 3
	shownLines    = 20
	shownBytes    = 4096
)

// awaitRun follows a run to its end, and fails unless it has succeeded.
func (a *app) awaitRun(ctx context.Context, c *client.Client, interrupts *interrupts, run protocol.Run) error {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer interrupts.forward(func(int) { giveUp() })()
	progress := a.newRunProgress()
	run, err := followRun(waiting, c, run, progress.show)
	progress.close()
	if number, interrupted := errors.AsType[caught](interrupts.pending()); interrupted && err != nil {
		return &exit{statusSignalBase + int(number), a.answer(run, func() error {
			return a.err.linef("berth: the run goes on; `berth workflow cancel %s` ends it, and `berth workflow wait %[1]s` follows it", run.ID)
		})}
	} else if err != nil {
		return err
	}
	if run.State == events.RunFailed && !a.json {
		a.showFailedOutput(ctx, c, run)
	}
	return errors.Join(failureOfRun(run), a.answer(run, func() error {
		if run.State != events.RunSucceeded {
			return nil
		}
		return a.err.linef("%s", joinGiven(", with the outputs ", fmt.Sprintf("%s succeeded in %s", run.Workflow, lasted(run.StartedAt, run.EndedAt)), string(run.Outputs)))
	}))
}

// followRun returns the last that it has seen, also with an error.
func followRun(ctx context.Context, c *client.Client, run protocol.Run, show func(protocol.Run)) (protocol.Run, error) {
	for show(run); !run.State.Ended(); show(run) {
		pause := time.After(askPause)
		next, err := c.WorkflowRun(ctx, protocol.RunQuery{Run: run.ID, After: run.Position})
		if err != nil {
			return run, err
		}
		if run = next; !run.State.Ended() {
			<-pause
		}
	}
	return run, nil
}

func failureOfRun(run protocol.Run) error {
	if run.State == events.RunSucceeded {
		return nil
	}
	remedy := fmt.Sprintf("`berth workflow logs %s` has the commands' output, and `berth workflow retry %[1]s` goes on from there", run.ID)
	if run.State == events.RunCancelled {
		return protocol.Errorf(protocol.CodeRunEnded, remedy, "run %s was cancelled", run.ID)
	}
	cause := cmp.Or(run.Error, &protocol.Error{Code: protocol.CodeStepFailed})
	byCommand := func(step protocol.RunStep) bool {
		return step.State == events.RunFailed && step.Kind == "run" && (step.Exec != "" || step.Failed > 0)
	}
	if cause.Code == protocol.CodeExpressionFailed || !slices.ContainsFunc(run.Steps, byCommand) {
		remedy = cmp.Or(cause.Remedy, remedy)
	}
	return protocol.Errorf(cause.Code, remedy, "%s", joinGiven(": ", "run "+run.ID+" failed", cause.Message))
}

// showFailedOutput passes over what it cannot get, since the run's own failure is reported next.
func (a *app) showFailedOutput(ctx context.Context, c *client.Client, run protocol.Run) {
	shown := 0
	for _, step := range run.Steps {
		if step.State != events.RunFailed {
			continue
		}
		for attempt, err := range commandsOf(ctx, c, run, step) {
			if err != nil || shown == shownFailures {
				return
			} else if attempt.State != events.RunFailed {
				continue
			}
			exec, err := c.Exec(ctx, protocol.ExecQuery{Exec: attempt.Exec})
			if text := endOf(exec.Stdout) + endOf(exec.Stderr); err == nil && text != "" {
				shown++
				_ = a.err.passage("The output of "+stepLabel(attempt)+" ends with:", scrub.Text(text), nil)
			}
		}
	}
}

func endOf(output protocol.Output) string {
	text := strings.TrimRight(string(output.Data[max(len(output.Data)-shownBytes, 0):]), "\r\n")
	if text == "" {
		return ""
	}
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	if lines = lines[max(len(lines)-shownLines, 0):]; output.Truncated {
		lines = append(lines, fmt.Sprintf("(and %d more bytes, which were not kept)", int(output.Size)-len(output.Data)))
	}
	return strings.Join(lines, "\n") + "\n"
}
