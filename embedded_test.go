package berth_test

import (
	"context"
	"errors"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func runOfOneTask(input any) protocol.StartRunRequest {
	return protocol.StartRunRequest{Workflow: &protocol.Workflow{Workflow: events.Workflow{
		Name: "one", Inputs: map[string]events.Input{"n": {Default: 1}}, Steps: []events.Step{{ID: "only", Task: &events.TaskStep{Name: "work", Input: input}}},
	}}}
}

var pollForWork = protocol.PollRequest{Names: []string{"work"}, Max: 1, WaitMs: 30_000}

func TestEmbeddedCallsShareNoMemoryWithTheServer(t *testing.T) {
	n := startNode(t, berth.Config{})
	input := map[string]any{"list": []string{"${{ inputs.n }}"}}
	run, err := n.server.StartRun(n.ctx, runOfOneTask(input))
	want.NoError(t, err)
	want.Equal(t, run.Owner, "admin")
	clear(input)
	clear(run.Inputs)
	polled, err := n.server.PollTasks(n.ctx, pollForWork)
	want.NoError(t, err)
	want.Equal(t, string(polled.Tasks[0].Input), `{"list":[1]}`)

	_, err = n.server.StartRun(n.ctx, runOfOneTask(func() {}))
	want.Code(t, err, protocol.CodeInvalidRequest)
	_, err = n.server.StartRun(n.ctx, runOfOneTask("${{ steps.absent }}"))
	want.Code(t, err, protocol.CodeWorkflowInvalid)
}

func TestAnEmbeddedCallEndsWithItsContextOrTheServerAndItsRunGoesOn(t *testing.T) {
	n := startNode(t, berth.Config{})
	ended := make(chan error)
	startAndWait := func(ctx context.Context) protocol.Task {
		go func() {
			request := runOfOneTask(nil)
			request.Wait = true
			_, err := n.server.StartRun(ctx, request)
			ended <- err
		}()
		polled, err := n.server.PollTasks(n.ctx, pollForWork)
		want.NoError(t, err)
		return polled.Tasks[0]
	}
	ctx, cancel := context.WithCancel(n.ctx)
	first := startAndWait(ctx)
	cancel()
	want.Equal(t, errors.Is(arrival(n, ended), context.Canceled), true)

	second := startAndWait(n.ctx)
	n.stop()
	want.Code(t, arrival(n, ended), protocol.CodeUnavailable)
	_, err := n.server.PollTasks(n.ctx, pollForWork)
	want.Code(t, err, protocol.CodeUnavailable)

	n.start()
	for _, task := range []protocol.Task{first, second} {
		_, err = n.server.PollTasks(n.ctx, protocol.PollRequest{Results: []protocol.TaskResult{{Claim: task.Claim}}})
		want.NoError(t, err)
		run, err := n.WorkflowRun(n.ctx, protocol.RunQuery{Run: task.Run})
		want.NoError(t, err)
		want.Equal(t, run.State, events.RunSucceeded)
	}
}
