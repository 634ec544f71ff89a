package workflow

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const (
	usualLease = 30 * time.Second
	// maxPolledBytes ends an answer early, so that it fits a message at any door.
	maxPolledBytes = 512 << 10
)

// queue has the tasks of one owner and name that no worker has, from after Head through Tail, with gaps.
type queue struct {
	Head  uint64 `json:"head"`
	Tail  uint64 `json:"tail"`
	Count int    `json:"count"`
}

var (
	queues = state.NewTable[queue]("task-queue")
	queued = state.NewTable[string]("task-queued") // the key of each attempt
)

func queueKey(owner, name string) string { return owner + "/" + name + "/" }

func (s *stepEvolution) enqueue() {
	key := queueKey(s.run.Owner, s.Step.Task.Name)
	q, _ := queues.Get(&s.tx.View, key)
	q.Tail, q.Count = q.Tail+1, q.Count+1
	s.Attempt.Queued = q.Tail
	queued.Put(s.tx, key+itoa(q.Tail), s.key())
	queues.Put(s.tx, key, q)
}

// dequeue is told whether the task was the first, as each is that is claimed.
func (s *stepEvolution) dequeue(first bool) {
	if s.Attempt.Queued == 0 {
		return
	}
	key := queueKey(s.run.Owner, s.Step.Task.Name)
	q, _ := queues.Get(&s.tx.View, key)
	queued.Delete(s.tx, key+itoa(s.Attempt.Queued))
	if q.Count--; q.Count <= 0 {
		q = queue{}
	} else if first {
		q.Head = s.Attempt.Queued
	}
	s.Attempt.Queued = 0
	queues.Put(s.tx, key, q)
}

// HasTasks reports whether a worker would get one.
func HasTasks(v *state.View, owner string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		q, _ := queues.Get(v, queueKey(owner, name))
		return q.Count > 0
	})
}

// Poll takes a worker's results and heartbeats, and gives it tasks. Its request has been checked, and its outputs are as
// they will be stored.
type Poll protocol.PollRequest

// Essential implements rules.Essential, since work that has been done must not be lost to a full disk.
func (Poll) Essential() {}

// Decide implements rules.Command.
func (c Poll) Decide(v *state.View, call rules.Call) (decision rules.Decision, _ error) {
	answer, ended := protocol.Polled{Tasks: []protocol.Task{}}, map[string]bool{}
	for _, result := range c.Results {
		switch p, counts := findClaim(v, call.Actor, result.Claim); {
		case !counts:
			answer.Lost = append(answer.Lost, result.Claim)
		case p.Attempt.State == events.RunRunning && !ended[p.key()]:
			ended[p.key()] = true
			decision.Events = append(decision.Events, p.report(result))
		}
	}
	for _, claim := range c.Renew {
		if p, counts := findClaim(v, call.Actor, claim); counts {
			decision.Heartbeats = append(decision.Heartbeats, rules.TimerKey(timerLease, p.key()))
		} else {
			answer.Lost = append(answer.Lost, claim)
		}
	}
	decision.Then = take{c, answer}
	return decision, nil
}

// take is the second half of a Poll. It sees the steps that the results have made ready, which saves each of them a commit.
type take struct {
	Poll
	answer protocol.Polled
}

// Decide implements rules.Command.
func (c take) Decide(v *state.View, call rules.Call) (decision rules.Decision, _ error) {
	answer, room := c.answer, maxPolledBytes
	for _, p := range c.oldest(v, call.Actor) {
		input, err := expr.JSON(p.Step.Task.Input, p.Scope(v))
		if err != nil {
			decision.Events = append(decision.Events, p.failForGood(BadExpression(err)))
			continue
		} else if room -= len(input); room < 0 {
			break
		}
		decision.Events = append(decision.Events, p.Run.event(&events.StepClaimed{StepRef: p.Ref, Worker: c.Worker, LeaseMs: cmp.Or(c.LeaseMs, usualLease.Milliseconds())}))
		answer.Tasks = append(answer.Tasks, protocol.Task{Key: p.key(), Name: p.Step.Task.Name, Run: p.Run.ID, Step: p.Ref.Step, Attempt: p.Attempt.Number, Input: input})
	}
	decision.Answer = func(v *state.View) any {
		for i, task := range answer.Tasks {
			attempt, _ := attempts.Get(v, task.Key)
			answer.Tasks[i].Claim = task.Key + "@" + itoa(attempt.Claim)
		}
		return answer
	}
	return decision, nil
}

func findClaim(v *state.View, actor, claim string) (_ Place, counts bool) {
	key, position, _ := strings.Cut(claim, "@")
	p, known := Find(v, parseKey(key))
	return p, known && p.Run.Owner == actor && p.Attempt.Claim != 0 && itoa(p.Attempt.Claim) == position
}

func (p Place) report(result protocol.TaskResult) rules.NewEvent {
	if result.Error == "" {
		return p.finish(events.StepFinished{State: events.RunSucceeded, Outputs: result.Output})
	}
	why := protocol.Errorf(protocol.CodeStepFailed, "see the worker of the task "+p.Step.Task.Name, "%.1000s", result.Error)
	if result.Final {
		return p.failForGood(why)
	}
	return p.fail(why)
}

// oldest returns the tasks that have waited longest, of all the names.
func (c Poll) oldest(v *state.View, owner string) (all []Place) {
	type cursor struct {
		key        string
		at, tail   uint64
		next       Place
		stillValid bool
	}
	move := func(q *cursor) {
		for q.stillValid = false; !q.stillValid && q.at < q.tail; {
			q.at++
			if key, there := queued.Get(v, q.key+itoa(q.at)); there {
				q.next, q.stillValid = Find(v, parseKey(key))
			}
		}
	}
	var cursors []*cursor
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.Names))) {
		q, _ := queues.Get(v, queueKey(owner, name))
		cursors = append(cursors, &cursor{key: queueKey(owner, name), at: q.Head, tail: q.Tail})
		move(cursors[len(cursors)-1])
	}
	for len(all) < c.Max {
		if cursors = slices.DeleteFunc(cursors, func(q *cursor) bool { return !q.stillValid }); len(cursors) == 0 {
			break
		}
		first := slices.MinFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.next.Attempt.Position, b.next.Attempt.Position) })
		all = append(all, first.next)
		move(first)
	}
	return all
}
