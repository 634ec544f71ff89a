package simulation

import (
	"errors"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
)

// stepWork does a workflow's step with the commands that the service gives for it. Each method returns nil to be called again.
type stepWork struct {
	*attempt
	workflow.Place
	world *world
	view  *state.View
	job   workflow.Job
}

func (a *attempt) workOnStep() *rules.Outcome {
	s := stepWork{attempt: a, world: a.pool.world, view: a.pool.machine.view(), job: a.Brief.(workflow.Job)}
	var err error
	if s.Place, err = s.job.Find(s.view); err != nil {
		return refusal(err)
	}
	held, holds := s.Run.Box(s.Step.Box)
	launched := s.Attempt.Launched
	switch row, _ := box.Boxes.Get(s.view, held.Box); {
	case launched.Exec != "":
		return s.awaitExec()
	case !holds:
		return s.addBox(held, row)
	case row.State == protocol.BoxBooting:
		return nil
	case s.Step.Hold != "" && s.started:
		return finished(events.RunSucceeded)
	case s.Step.Hold != "":
		s.started = true
		return s.launch(events.StepLaunched{}, s.Run.SyncHold(row.ID, s.Step.Hold == "lift"))
	case s.Step.Snapshot != nil || s.Step.Isolate && launched.Fork == "":
		return s.copyBox(row.ID)
	}
	id, in := s.world.newID("e"), held.Box
	if s.Step.Isolate {
		in = launched.Fork
	}
	return s.launch(events.StepLaunched{Exec: id}, box.StartExec{ID: id, Box: in})
}

func refusal(err error) *rules.Outcome {
	coded, _ := errors.AsType[*protocol.Error](err)
	code := coded.Code
	return &rules.Outcome{Err: coded, Retryable: code == protocol.CodeUnavailable || code == protocol.CodeDiskFull}
}

func finished(at events.RunState) *rules.Outcome {
	ending := &events.StepFinished{State: at}
	if at == events.RunFailed {
		ending.Error = rules.FailureOf(failure(protocol.CodeStepFailed, false).Err)
	}
	return &rules.Outcome{Result: ending}
}

func (s stepWork) give(command rules.Command) *rules.Outcome {
	s.waits = true
	s.pool.send(s.Run.Owner, command).then = func(_ any, err error) {
		if s.waits = false; protocol.CodeOf(err) != "" {
			s.outcome = refusal(err)
		}
	}
	return nil
}

func (s stepWork) launch(record events.StepLaunched, command rules.Command) *rules.Outcome {
	return s.give(workflow.Launch{Job: s.job, Record: record, Command: command})
}

// addBox joins or boots the step's box, or brings back that of an earlier round.
func (s stepWork) addBox(earlier workflow.Held, row box.Box) *rules.Outcome {
	add := workflow.AddBox{Job: s.job, RunBoxAdded: events.RunBoxAdded{Name: s.Step.Box, Box: earlier.Box}}
	_, noPoint := row.FindRestorePoint(s.view)
	switch name := s.Definition.Boxes[s.Step.Box]; {
	case name != "":
		used, err := box.Reach(s.view, s.Run.Owner, name, box.MayAttach)
		if err != nil {
			return refusal(err)
		}
		add.Box, add.Used, add.Command = used.ID, true, box.Attach{Box: used.ID, Holder: s.Run.Holder()}
	case row.State == protocol.BoxRemoving:
		return nil
	case noPoint == nil:
		add.Command = box.Undelete{Box: row.ID}
	default:
		add.Box = s.world.newID("b")
		add.Command = box.Boot{ID: add.Box, Node: boxNode}
	}
	return s.give(add)
}

// copyBox takes the step's snapshot, and for a step that is isolated forks it.
func (s stepWork) copyBox(id string) *rules.Outcome {
	switch snapshot, taken := box.Snapshots.Get(s.view, s.Attempt.Launched.Snapshot); {
	case !taken:
		take := box.TakeSnapshot{ID: s.world.newID("s"), Request: protocol.SnapshotRequest{Box: id}}
		if s.Step.Isolate {
			take.Fork = &protocol.ForkRequest{Box: id}
		}
		return s.launch(events.StepLaunched{Snapshot: take.ID}, take)
	case snapshot.State == box.SnapshotSaving:
		return nil
	case snapshot.Error != nil:
		return finished(events.RunFailed)
	case !s.Step.Isolate:
		return finished(events.RunSucceeded)
	default:
		fork := box.Fork{ID: s.world.newID("b"), Snapshot: snapshot.ID}
		return s.launch(events.StepLaunched{Fork: fork.ID}, fork)
	}
}

func (s stepWork) awaitExec() *rules.Outcome {
	switch exec, _ := box.Execs.Get(s.view, s.Attempt.Launched.Exec); {
	case exec.Result == nil:
		return nil
	case exec.Result.ExitCode != nil && *exec.Result.ExitCode == 0:
		return finished(events.RunSucceeded)
	}
	return finished(events.RunFailed)
}
