package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// askFor is ask with a typed answer.
func askFor[T any](c capped, op string, request object) (answer T, _ error) {
	plain, err := c.ask(op, request)
	if err != nil {
		return answer, err
	}
	encoded, _ := json.Marshal(plain) // it was JSON
	return answer, json.Unmarshal(encoded, &answer)
}

// refusalOfRun returns the error of a run's first step that has one, or the run's. One that says cause is taken for a refusal.
func refusalOfRun(run protocol.Run, cause string) error {
	failure := run.Error
	for _, step := range run.Steps {
		if step.Error != nil {
			failure = step.Error
			break
		}
	}
	if failure == nil {
		return nil
	} else if !strings.Contains(failure.Message, cause) {
		return errors.New(failure.Error())
	}
	return protocol.Errorf(protocol.CodeLimitReached, failure.Remedy, "%s", failure.Message)
}

// worksOff runs a workflow whose tasks have the name that it is given, and gives each its result.
func (c capped) worksOff(workflow func(task string) object, result func(i int) object) (protocol.Run, error) {
	name := "t" + rand.Text()
	run, err := askFor[protocol.Run](c, "run.start", object{"workflow": workflow(name)})
	for i := 0; err == nil && !run.State.Ended(); {
		var polled protocol.Polled
		if polled, err = askFor[protocol.Polled](c, "task.poll", object{"names": []string{name}, "max": 1, "waitMs": 100}); len(polled.Tasks) > 0 {
			whole := result(i)
			whole["claim"], i = polled.Tasks[0].Claim, i+1
			_, err = c.ask("task.poll", object{"results": []object{whole}})
		}
		if err == nil {
			run, err = askFor[protocol.Run](c, "run.get", object{"run": run.ID})
		}
	}
	return run, err
}

// taskLimits are those of docs/tasks.md.
func (c capped) taskLimits() []limit {
	poll := func(field string, value func(n int) any) func(int) error {
		return c.does("task.poll", func(n int) object { return object{field: value(n)} })
	}
	with := func(input any, more object) func(string) object {
		return func(task string) object {
			step := object{"task": object{"name": task, "input": input}}
			maps.Copy(step, more)
			return workflowOf(nil, step)
		}
	}
	works := func(cause string, workflow func(string) object, output func(i int) any) error {
		run, err := c.worksOff(workflow, func(i int) object { return object{"output": output(i)} })
		return cmp.Or(err, refusalOfRun(run, cause))
	}
	gives := func(output func(n int) any) func(int) error {
		return func(n int) error { return works("32 KiB", with(0, nil), func(int) any { return output(n) }) }
	}
	takes := func(input func(n int) any) func(int) error {
		return func(n int) error { return works("32 KiB", with(input(n), nil), itself) }
	}
	text, deep := func(n int) any { return letters(n - 2) }, func(n int) any { return nested(n) }
	return []limit{
		most("a task poll's names", 64, poll("names", func(n int) any { return numbered(n, "n%d") })),
		most("tasks in a poll", 64, c.does("task.poll", func(n int) object { return object{"names": []string{"none"}, "max": n} })),
		most("a task poll's wait", 30_000, poll("waitMs", itself)),
		most("a task's longest lease", dayMs, poll("leaseMs", itself)),
		least("a task's shortest lease", 1000, poll("leaseMs", itself)),
		most("a task worker's name", 128, poll("worker", func(n int) any { return letters(n) })),
		most("tasks that are renewed", 4096, poll("renew", func(n int) any { return numbered(n, "r/a/%d@1") })),
		most("a task poll's results", 64, poll("results", func(n int) any {
			return listOf(n, func(i int) object { return object{"claim": fmt.Sprintf("r/a/%d@1", i)} })
		})),
		most("a task's input", 32<<10, takes(text)),
		most("the depth of a task's input", 32, takes(deep)),
		most("a task's output", 32<<10, gives(text)),
		most("the depth of a task's output", 32, gives(deep)),
		most("a task's whole number", 1<<53, func(n int) error {
			run, err := c.worksOff(func(task string) object {
				return workflowOf(object{"outputs": object{"a": "${{ string(steps.a.outputs.n) }}"}}, object{"task": object{"name": task}})
			}, func(int) object { return object{"output": object{"n": n}} })
			if err != nil {
				return err
			}
			got, _ := strconv.Atoi(decode[struct{ A string }](c.t, string(run.Outputs)).A) // what is no number shows below
			return cutByOne(got, n)
		}),
		most("a task's error", 1000, func(n int) error {
			run, err := c.worksOff(with(0, nil), func(int) object { return object{"error": strings.Repeat("€", n)} })
			if err != nil {
				return err
			}
			return cutByOne(strings.Count(run.Steps[0].Error.Message, "€"), n)
		}),
		most("task inputs of 32 KiB in an answer", 16, func(n int) error {
			name := fmt.Sprint("wide", n)
			if _, err := c.ask("run.start", object{"workflow": with(text(32<<10), object{"matrix": object{"i": make([]int, n)}, "parallel": n})(name)}); err != nil {
				return err
			}
			polled, err := askFor[protocol.Polled](c, "task.poll", object{"names": []string{name}, "max": 64, "leaseMs": dayMs})
			return cmp.Or(err, cutByOne(len(polled.Tasks), n))
		}),
		most("outputs of tasks that an expression reads", 256<<10, func(n int) error {
			const items, each = 9, 30_000
			return works("an expression can read", func(task string) object {
				whole := with(0, object{"matrix": object{"i": make([]int, items)}})(task)
				whole["outputs"] = object{"a": "${{ size(steps.a.outputs) }}"}
				return whole
			}, func(i int) any { return text(min(each, n-i*each)) })
		}),
	}
}

// stepLimits are those of docs/workflows.md and docs/workflow-file.md that take steps to reach.
func (c capped) stepLimits() []limit {
	box := sync.OnceValue(func() object { return object{"b": object{"use": c.box(object{})}} })
	runs := func(cause string, workflow func(n int) object) func(int) error {
		return func(n int) error {
			run, err := askFor[protocol.Run](c, "run.start", object{"workflow": workflow(n), "wait": true})
			return cmp.Or(err, refusalOfRun(run, cause))
		}
	}
	inBox := func(steps ...object) object { return object{"name": "w", "boxes": box(), "steps": steps} }
	prints := func(n int, output string) object {
		return inBox(object{"id": "a", "box": "b", "run": fmt.Sprintf(`head -c %d /dev/zero | tr '\0' a`, n), "outputs": object{"a": output}})
	}
	keeps := func(size int, stem string, artifacts int) object {
		return inBox(append([]object{{"id": "a", "box": "b", "run": fmt.Sprintf("truncate -s %d a", size)}}, listOf(artifacts, func(i int) object {
			return object{"id": fmt.Sprint("k", i), "copy": object{"from": "b:a", "to": fmt.Sprint("artifact:", stem, i)}}
		})...)...)
	}
	waits := func(event string, owner func(n int) capped) func(int) error {
		return func(n int) error {
			run, err := askFor[protocol.Run](owner(n), "run.start", object{"workflow": workflowOf(nil, object{"task": nil, "wait": object{"event": event}})})
			for err == nil && run.State != events.RunWaiting && !run.State.Ended() {
				run, err = askFor[protocol.Run](owner(n), "run.get", object{"run": run.ID, "after": run.Position})
			}
			return cmp.Or(err, refusalOfRun(run, "can wait for events"))
		}
	}
	owners := listOf(3, func(i int) capped { return c.as(fmt.Sprint("listens", i)) })
	adds := func(workflow func(n int) object) func(int) error { return c.does("workflow.add", workflow) }
	elsewhere := object{"b": object{"use": "a"}}
	return []limit{
		most("a step's outputs", 32<<10, runs("32 KiB", func(n int) object { return prints(n-len(`{"a":""}`), "${{ stdout }}") })),
		most("a step's stdout", 1<<20, runs("stdout", func(n int) object { return prints(n, "${{ size(stdout) }}") })),
		most("the outputs after all steps", 32<<10, runs("32 KiB", func(n int) object {
			return workflowOf(object{"outputs": object{"a": letters(n - len(`{"a":""}`))}}, object{"task": nil, "sleepMs": 1})
		})),
		most("a step's items that an expression reads", 1000, runs("an expression can read", func(n int) object {
			return workflowOf(object{"outputs": object{"a": "${{ size(steps.a.outputs) }}"}}, object{"task": nil, "sleepMs": 1, "matrix": object{"i": make([]int, n)}, "parallel": 256})
		})),
		most("artifacts", 64, runs("artifacts", func(n int) object { return keeps(1, "a", n) })),
		most("an artifact", 64<<20, runs("an artifact may have", func(n int) object { return keeps(n, "a", 1) })),
		most("an artifact's name", 63, runs("name of an artifact", func(n int) object { return keeps(1, letters(n-1), 1) })),
		count("an owner's steps that wait for one type", 256, waits("own", func(int) capped { return owners[0] })),
		count("all steps that wait for one type", 512, waits("all", func(n int) capped { return owners[n%len(owners)] })),
		most("a step's id", 63, adds(func(n int) object { return workflowOf(nil, object{"id": letters(n)}) })),
		most("a task's name", 63, adds(func(n int) object { return workflowOf(nil, object{"task": object{"name": letters(n)}}) })),
		most("the signal of a step", 63, adds(func(n int) object { return workflowOf(nil, object{"task": nil, "wait": object{"signal": letters(n)}}) })),
		most("boxes, with those that steps fork", 16, adds(func(n int) object {
			return object{"name": "w", "boxes": elsewhere, "steps": listOf(n-1, func(i int) object {
				return object{"id": fmt.Sprint("s", i), "box": "b", "fork": fmt.Sprint("f", i)}
			})}
		})),
		most("a definition with its steps' scripts", 1<<20, adds(func(n int) object {
			const own = len(`{"name":"w","steps":[{"id":"a","box":"b","run":""}],"boxes":{"b":{"use":"a"}}}`)
			return workflowOf(object{"boxes": elsewhere}, object{"task": nil, "box": "b", "run": letters(n - own)})
		})),
	}
}
