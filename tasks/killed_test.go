package tasks_test

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/tasks"
)

const doomedURL, doomedToken = "DOOMED_WORKER_URL", "DOOMED_WORKER_TOKEN"

// beDoomedWorker prints the task that it gets, and holds it until it is killed or the test has gone.
func beDoomedWorker(url, token string) {
	conn, err := nats.Connect(url, nats.Token(token))
	check(err)
	w := tasks.New(tasks.NATS(conn), tasks.Options{Lease: time.Second, Concurrency: 1})
	tasks.Handle(w, "hold", func(ctx context.Context, _ none) (none, error) {
		check(json.NewEncoder(os.Stdout).Encode(tasks.Current(ctx)))
		select {}
	})
	go func() { log.Fatal(w.Run(context.Background())) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

func TestAKilledWorkerIsReplacedAndItsLateResultDiscarded(t *testing.T) {
	t.Parallel()
	r := newRig(t, "nats")
	id := r.start(task("hold", nil))
	program, err := os.Executable()
	want.NoError(t, err)
	doomed := exec.CommandContext(r.ctx, program)
	doomed.Env, doomed.Stderr = append(os.Environ(), doomedURL+"="+r.server.Load().NATSURL(), doomedToken+"="+r.token), os.Stderr
	_, err = doomed.StdinPipe()
	want.NoError(t, err)
	printed, err := doomed.StdoutPipe()
	want.NoError(t, err)
	want.NoError(t, doomed.Start())
	var first protocol.Task
	want.NoError(t, json.NewDecoder(printed).Decode(&first))
	want.NoError(t, doomed.Process.Kill())
	want.Equal(t, doomed.Wait() != nil, true)

	h := newHolding(r.source, tasks.Options{})
	r.employ(h.Worker)
	second := arrival(r, h.began)
	want.Equal(t, []any{second.Key, second.Attempt, second.Claim == first.Claim}, []any{first.Key, 1, false})

	late, err := r.source.PollTasks(r.ctx, protocol.PollRequest{Results: []protocol.TaskResult{{Claim: first.Claim, Output: []byte(`"late"`)}}})
	want.NoError(t, err)
	want.Equal(t, late.Lost, []string{first.Claim})
	close(h.release)
	want.Equal(t, string(r.await(id, events.RunSucceeded).Steps[0].Outputs), `"released"`)
}
