package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
)

const (
	stopWait = time.Minute
	stopPoll = 5 * time.Millisecond
)

func (a *app) serverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "server",
		Short:   "Look at or stop the server, without starting one",
		Example: "  berth server status\n  berth server stop",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return usagef("say what to do: status or stop") },
	}
	command.AddCommand(&cobra.Command{
		Use:     "status",
		Short:   "Describe the server; exit 1 if none runs",
		Example: "  berth server status --json",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: standalone(func(ctx context.Context, _ []string) error { return a.printStatus(ctx) }),
	}, &cobra.Command{
		Use:     "stop",
		Short:   "Stop the server; boxes keep running",
		Example: "  berth server stop",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: standalone(func(ctx context.Context, _ []string) error {
			stopped, err := stopServer(ctx)
			if err != nil {
				return err
			}
			return a.answer(map[string]bool{"stopped": stopped}, func() error {
				if !stopped {
					return a.out.linef("no server is running")
				}
				return a.out.linef("the server has stopped; boxes keep running")
			})
		}),
	})
	return command
}

func (a *app) printStatus(ctx context.Context) error {
	c, err := client.New(client.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	fields := [][2]string{
		{"you are", fmt.Sprintf("%s (%s)", status.Actor, status.Role)}, {"pid", strings.TrimPrefix(fmt.Sprint(status.PID), "0")},
		{"version", status.Version}, {"node", status.Node}, {"home", status.Home}, {"url", status.URL},
		{"nats", status.NATSURL}, {"started", a.out.time(status.StartedAt)},
	}
	// A worker, and a server without a leader, know neither.
	if status.Position > 0 {
		fields = append(fields, [2]string{"events", fmt.Sprint(status.Position)}, [2]string{"replicas", fmt.Sprint(status.Replicas)})
	}
	if status.Leader != status.Node {
		fields = append(fields, [2]string{"leader", cmp.Or(status.Leader, "none")})
	}
	if status.LowDisk {
		fields = append(fields, [2]string{"disk", "nearly full: only commands that end something are accepted"})
	}
	return a.answer(status, func() error { return a.out.fields(fields) })
}

// stopServer returns once the server has gone, and reports whether there was one.
func stopServer(ctx context.Context) (stopped bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, stopWait)
	defer cancel()
	for {
		// A new client each time, since one that has reached a server waits for it to come back.
		c, err := client.New(client.Options{Patience: time.Nanosecond})
		if err != nil {
			return false, err
		}
		err = c.StopServer(ctx)
		c.Close()
		switch code := protocol.CodeOf(err); {
		case err == nil:
			stopped = true
		case ctx.Err() != nil:
			return false, protocol.Errorf(protocol.CodeUnavailable, "see server.log in its home; killing it loses nothing", "the server has not stopped after %v", stopWait)
		case usesOtherServer() && stopped:
			return true, nil
		case usesOtherServer(), code != protocol.CodeServerNotRunning && code != protocol.CodeServerUnreachable:
			return false, err
		default:
			// While the home is held, a server is on its way up or down.
			if dir, err := home.Find(""); err != nil || !dir.InUse() {
				return stopped, err
			}
		}
		time.Sleep(stopPoll)
	}
}
