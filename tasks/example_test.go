package tasks_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/tasks"
)

// A program embeds a server, builds a workflow in code, and does its steps. Its main must call berth.Init first.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	home, err := os.MkdirTemp("", "berth")
	check(err)
	defer os.RemoveAll(home)
	server, err := berth.Start(ctx, berth.Config{Home: home})
	check(err)
	defer server.Close()

	type order struct {
		Count int `json:"count"`
	}
	type quote struct {
		Cents int `json:"cents"`
	}
	worker := tasks.New(server, tasks.Options{})
	tasks.Handle(worker, "price", func(_ context.Context, o order) (quote, error) {
		return quote{Cents: 250 * o.Count}, nil
	})
	tasks.Handle(worker, "charge", func(ctx context.Context, q quote) (string, error) {
		return fmt.Sprintf("%d cents at attempt %d", q.Cents, tasks.Current(ctx).Attempt), nil
	})
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()

	checkout := protocol.Workflow{Workflow: events.Workflow{
		Name:   "checkout",
		Inputs: map[string]events.Input{"order": {}},
		Steps: []events.Step{
			{ID: "price", Task: &events.TaskStep{Name: "price", Input: "${{ inputs.order }}"}},
			{ID: "charge", Task: &events.TaskStep{Name: "charge", Input: "${{ steps.price.outputs }}"}, Retry: &events.Retry{Attempts: 3}},
		},
		Outputs: map[string]any{"paid": "${{ steps.charge.outputs }}"},
	}}
	run, err := server.StartRun(ctx, protocol.StartRunRequest{Workflow: &checkout, Inputs: map[string]any{"order": order{Count: 3}}, Wait: true})
	check(err)
	fmt.Println(run.State, string(run.Outputs))

	stop()
	check(<-stopped)
	// Output: succeeded {"paid":"750 cents at attempt 1"}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
