package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// runProgress is told of each change of a run.
type runProgress struct {
	show  func(protocol.Run)
	close func()
}

func (a *app) newRunProgress() runProgress {
	switch {
	case a.json:
		return runProgress{func(protocol.Run) {}, func() {}}
	case !a.err.terminal || os.Getenv("TERM") == "dumb":
		return runProgress{(&runJournal{a.err, map[string]string{}}).add, func() {}}
	}
	runs, closed := make(chan protocol.Run), make(chan struct{})
	go func() {
		defer close(closed)
		(&runBoard{screen: a.err}).keep(runs)
	}()
	return runProgress{func(run protocol.Run) { runs <- run }, func() {
		close(runs)
		<-closed
	}}
}

// runJournal writes a line for each change of a step.
type runJournal struct {
	screen
	told map[string]string
}

func (j *runJournal) add(run protocol.Run) {
	for _, step := range run.Steps {
		lines := append([]protocol.RunStep{step}, itemsOf(step)...)
		if step.State.Ended() {
			lines = append(lines[1:], step)
		}
		for _, step := range lines {
			j.tell(step)
		}
	}
}

func (j *runJournal) tell(step protocol.RunStep) {
	state, label := string(step.State), stepLabel(step)
	if step.State.Ended() && !step.StartedAt.IsZero() {
		state += " after " + lasted(step.StartedAt, step.EndedAt)
	}
	line := joinGiven(", ", state, attemptOf(step), j.noteOn(step))
	if step.State != events.StepPending && j.told[label] != line {
		j.told[label] = line
		_ = j.linef("%s: %s", label, line) // the run goes on whether or not anyone reads this
	}
}

// runBoard redraws a table of steps in its place on a terminal.
type runBoard struct {
	screen
	drawn int // lines
}

func (b *runBoard) keep(runs <-chan protocol.Run) {
	clock := time.NewTicker(time.Second)
	defer clock.Stop()
	for run := <-runs; ; {
		_, height, err := term.GetSize(int(os.Stderr.Fd()))
		if err != nil || height == 0 {
			height = 24
		}
		// What scrolls off the top cannot be drawn over, and a line that wraps would be counted as one.
		fmt.Fprint(b, "\x1b[?7l"+b.over(fitted(shownSteps(run), height-1))+"\x1b[?7h")
		select {
		case <-clock.C:
		case next, more := <-runs:
			if !more {
				fmt.Fprint(b, b.over(shownSteps(run)))
				return
			}
			run = next
		}
	}
}

// over returns what draws steps in the place of those before.
func (b *runBoard) over(steps []protocol.RunStep) string {
	text := "\r"
	if b.drawn > 0 {
		text += fmt.Sprintf("\x1b[%dA", b.drawn)
	}
	b.drawn = len(steps)
	var rows [][]string
	for _, step := range steps {
		rows = append(rows, []string{stepLabel(step), string(step.State), lasted(step.StartedAt, step.EndedAt), joinGiven(", ", attemptOf(step), b.noteOn(step))})
	}
	colours := map[events.RunState]colour{events.RunSucceeded: green, events.RunFailed: red, events.RunWaiting: yellow, events.RunRunning: bold}
	for i, line := range slices.Collect(strings.Lines(aligned(rows))) {
		tint, has := colours[steps[i].State]
		if !has {
			tint = faint
		}
		text += "\x1b[K" + b.paint(tint, strings.TrimRight(line, " \n")) + "\n"
	}
	return text + "\x1b[J"
}

// shownSteps has, after each step, those of its items that are under way or have failed.
func shownSteps(run protocol.Run) (steps []protocol.RunStep) {
	for _, step := range run.Steps {
		steps = append(append(steps, step), slices.DeleteFunc(itemsOf(step), func(item protocol.RunStep) bool {
			return item.State != events.RunFailed && !underWay(item)
		})...)
	}
	return steps
}

func underWay(step protocol.RunStep) bool {
	return step.State == events.RunRunning || step.State == events.RunWaiting
}

// fitted leaves out what is over before what is under way.
func fitted(steps []protocol.RunStep, room int) []protocol.RunStep {
	room = max(room, 1)
	first := slices.IndexFunc(steps, underWay)
	if first < 0 {
		first = len(steps)
	}
	first = max(min(first, len(steps)-room), 0)
	return steps[first:min(first+room, len(steps))]
}
