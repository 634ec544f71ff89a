//go:build amd64 || arm64

package guest

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/agent"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/internal/workers/guest/errand"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
)

func mainIfAsked() {
	run := run
	switch {
	case len(os.Args) == 3 && os.Args[1] == hosted.ServeFlag:
		run = func() error {
			unmapProgramSoon()
			return hosted.Serve(os.Args[2])
		}
	case len(os.Args) == 2 && os.Args[1] == errand.Flag:
		run = errand.Run
	case len(os.Args) == 0 || os.Args[0] != confine.GuestName || os.Getpid() != 1:
		return
	}
	stopSampler()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, confine.GuestName+":", err)
		unix.Exit(1)
	}
	unix.Exit(0)
}

func run() error {
	// A server that dies before it has recorded this process sends no plan, and so ends it here.
	plan, err := confine.ReceivePlan()
	if err != nil {
		return err
	}
	if plan.Chore != nil {
		return doChore(plan)
	}

	unmapProgramSoon()
	var a *agent.Agent
	box, err := confine.Build(plan)
	if err == nil {
		a, err = agent.New(agent.Config{
			Boot: plan.Boot, Env: plan.Env, Confine: box.ConfineCommands,
			Cgroup: box.Cgroup, MemoryEvents: box.MemoryEvents, ProcessLimit: plan.ProcessLimit, Self: box.Self,
			Network: &agent.Network{Sockets: box.Network.Sockets, Listener: box.Network.Listener},
		})
	}
	// The server may have died by now. The next one adopts the box.
	_ = confine.SendReport(box.Report, err)
	if err != nil {
		return err
	}
	return a.Serve(box.Listener)
}

func doChore(plan *confine.Plan) error {
	// The next server must find nobody still at work on its files.
	go func() {
		confine.AwaitHangUp()
		unix.Exit(1)
	}()
	unix.Umask(0o077)
	var in, out *os.File
	if plan.Input != 0 {
		in = os.NewFile(uintptr(plan.Input), "input")
	}
	if plan.Output != 0 {
		out = os.NewFile(uintptr(plan.Output), "output")
	}
	changed, err := plan.Chore.Run(context.Background(), in, out)
	return errors.Join(err, confine.SendReport(confine.Report{Changed: changed}, confine.Fail(confine.StepGuest, "work on the box's files", err)))
}
