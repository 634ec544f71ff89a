package workers

import (
	"cmp"
	"context"
	"errors"
	"path"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// cancelGrace is how long a cancelled command has to tidy up before it is killed.
const cancelGrace = 2 * time.Second

// exec runs a command, or goes on waiting for it: the guest starts each id at most once, and only in the boot named.
func (b *Boxes) exec(ctx context.Context, p provider.Provider, job box.Job, firstAttempt bool) (events.Payload, error) {
	command, err := b.unsealCommand(job)
	if err != nil {
		return nil, err
	}
	_, isFar := p.(*remote.Provider)
	if !isFar { // another node does both by itself, which saves two round trips
		b.rejoin(ctx, p, job.Box)
		defer b.host.network.record(job.Box.ID) // so that its denials are in the log before its end is
	}
	guest, err := connectForExec(ctx, p, job.Box)
	if firstAttempt && errors.Is(err, provider.ErrAsleep) {
		return &events.ExecDeferred{}, nil
	} else if err != nil {
		return asFinding(nil, err)
	}
	defer guest.Close()
	if command.User != "" && !p.Abilities().Users {
		return nil, cannot(p, "run a command as another user than root", "leave the user out")
	}
	if _, err := processesOf(guest); command.Process != nil && err != nil {
		return nil, err
	}
	terminals, err := terminalsOf(guest)
	if command.Terminal != nil && err != nil {
		return nil, err
	}

	fromSecrets, err := b.secretEnv(ctx, guest, job)
	if err != nil {
		return nil, err
	}
	command.Env = append(fromSecrets, command.Env...)
	err = guest.Start(ctx, command)
	if firstAttempt && (errors.Is(err, provider.ErrOtherBoot) || errors.Is(err, remote.ErrFoundAsleep)) {
		return &events.ExecDeferred{}, nil
	} else if !firstAttempt && isFar && protocol.CodeOf(err) == protocol.CodeLimitReached {
		// The node may be full and have the command running, so this is no refusal of it.
		return nil, errors.New(err.Error())
	}
	var result provider.Result
	if err == nil {
		crashpoint.Reach("worker.exec.started")
		defer b.started.announce(command.ID, guest)()
		result, err = guest.Wait(ctx, command.ID)
	}
	if errors.Is(err, provider.ErrOtherBoot) || errors.Is(err, provider.ErrNoExec) {
		err = provider.ErrAsleep // either way the processes that knew the command are no more
	}
	if err != nil {
		return asFinding(nil, err)
	}
	finished := b.finished(*job.Exec, result)
	if command.Terminal != nil && command.Terminal.Record && result.NotStarted == nil {
		finished.Recording = b.sealRecording(ctx, terminals, *job.Exec)
	}
	return finished, nil
}

func connectForExec(ctx context.Context, p provider.Provider, row box.Box) (provider.Box, error) {
	if far, isFar := p.(*remote.Provider); isFar {
		return far.ForExec(refOf(row), runOf(row, row.Boot))
	}
	return p.Connect(ctx, refOf(row))
}

func (b *Boxes) unsealCommand(job box.Job) (provider.Command, error) {
	request := job.Exec.Request
	var line events.CommandLine
	var boxEnv, env []string
	var input []byte
	err := cmp.Or(b.vault.UnsealJSON(&request.Command, &line), b.vault.UnsealJSON(job.Box.Spec.Env, &boxEnv), b.vault.UnsealJSON(request.Env, &env))
	if err == nil {
		boxEnv, err = b.withStamp(job.Stamp, boxEnv)
	}
	if err == nil && request.Input != nil {
		input, err = b.vault.Unseal(*request.Input)
	}
	setup := job.Box.Spec.BoxSetup
	if setup.Cwd != "" && !path.IsAbs(line.Cwd) {
		line.Cwd = setup.Cwd + "/" + line.Cwd
	}
	var terminal *provider.Terminal
	if asked := request.Terminal; asked != nil {
		terminal = &provider.Terminal{Cols: asked.Cols, Rows: asked.Rows, Record: asked.Record}
	}
	var process *provider.Process
	if asked := request.Process; asked != nil {
		process = &provider.Process{Input: asked.Input, Cols: asked.Cols, Rows: asked.Rows}
	}
	return provider.Command{
		ID: job.Exec.ID, Boot: job.Exec.Boot, Args: line.Args, Dir: line.Cwd, User: request.User, Env: append(boxEnv, env...), Path: setup.Path, CPUTime: rules.Millis(setup.CPUTimeMs),
		Timeout: rules.Millis(request.TimeoutMs), Streamed: request.LeaseMs != 0, StreamedInput: request.StreamedInput, Input: input, Terminal: terminal, Process: process,
	}, err
}

func (b *Boxes) finished(exec box.Exec, result provider.Result) *events.ExecFinished {
	finished := &events.ExecFinished{
		Signal: result.Signal, TimedOut: result.TimedOut, OutOfMemory: result.OutOfMemory, OutOfCPUTime: result.OutOfCPUTime,
		Error:     rules.FailureOf(result.NotStarted),
		StartedAt: result.Started.UTC().Truncate(time.Millisecond), EndedAt: result.Ended.UTC().Truncate(time.Millisecond),
		Stdout: b.summarize(exec, result.Stdout), Stderr: b.summarize(exec, result.Stderr),
	}
	if exec.Request.Process != nil {
		finished.PID = result.PID
	}
	if result.Signal == 0 && result.NotStarted == nil {
		finished.ExitCode = &result.ExitCode
	}
	return finished
}

func (b *Boxes) summarize(exec box.Exec, output provider.Output) events.StreamSummary {
	summary, err := b.vault.Summarize(exec.Actor, output.Size, output.SHA256, output.Head)
	if err != nil {
		b.logger.Warn("a command's output could not be captured in full", "exec", exec.ID, "error", err)
	}
	return summary
}

// Settled implements Performer. Once a command's result is in the log, the guest need not keep it.
func (b *Boxes) Settled(ctx context.Context, claim rules.Claim, outcome rules.Outcome) {
	if _, finished := outcome.Result.(*events.ExecFinished); !finished {
		return
	}
	job := claim.Brief.(box.Job)
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// The box may well be on its way out, and the guest bounds what it keeps, so a failure is of no account.
	p, err := b.providerOf(job.Box)
	if err != nil {
		return
	}
	if guest, err := connectForExec(ctx, p, job.Box); err == nil {
		_ = guest.Forget(ctx, job.Exec.ID)
		_ = guest.Close()
	}
}

func cancelExec(ctx context.Context, p provider.Provider, job box.Job) error {
	guest, err := p.Connect(ctx, refOf(job.Box))
	if err == nil {
		defer guest.Close()
		how := job.Exec.Cancel
		err = guest.Cancel(ctx, job.Exec.ID, provider.Cancellation{Signal: how.Signal, Grace: cancelGrace, Abandon: how.Abandon})
	}
	if errors.Is(err, provider.ErrNoBox) || errors.Is(err, provider.ErrAsleep) || errors.Is(err, provider.ErrNoExec) {
		return nil // there is nothing left to end
	}
	return err
}
