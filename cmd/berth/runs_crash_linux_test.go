package main

import (
	"strings"
	"testing"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestARunGoesOnAfterACrashAtEachStep(t *testing.T) {
	atEachStep(t, func(u *user, name string, killed func() bool) {
		flow := protocol.Workflow{Boxes: map[string]protocol.WorkflowBox{"ci": {Boot: &protocol.BootRequest{}}}, Workflow: events.Workflow{
			Name: "crashing",
			Steps: []events.Step{
				{ID: "once", Box: "ci", Run: countedCommand},
				{ID: "forked", Box: "ci", Isolate: true, Run: "echo forked >> runs; cat runs", Outputs: map[string]any{"runs": "${{ stdout }}"}},
			},
			Finally: []events.Step{{ID: "tell", Publish: &events.PublishStep{Type: name}}},
		}}
		c := u.impatientClient()
		defer c.Close()
		start := func() (protocol.Run, error) {
			return c.StartRun(client.WithRequestKey(u.ctx, name), protocol.StartRunRequest{Workflow: &flow, Wait: true})
		}
		run, err := start()
		if err != nil {
			u.must("ls")
			run, err = start()
		}
		want.Equal(t, []any{err, run.State, string(run.Steps[1].Outputs)}, []any{nil, events.RunSucceeded, `{"runs":"ran\nforked\n"}`})
		u.until(func() bool { return u.must("ls") == "" })
		killed()
		want.Equal(t, strings.Count(u.must("events", "--type", name), "\n"), 1)
		u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
	})
}
