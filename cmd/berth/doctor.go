package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Say what the server's machine can enforce, and how to fix what it cannot",
		Long:    "Say what the server's machine can enforce, and how to fix what it cannot. It exits 1 if a check has failed.",
		Example: "  berth doctor",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			found, err := c.Check(ctx)
			if err != nil {
				failure := coded(err)
				found.Checks = []protocol.Check{{Name: "server", Status: protocol.CheckFailed, Detail: failure.Message, Remedy: failure.Remedy}}
			}
			if err := a.answer(found, func() error { return a.printChecks(found.Checks) }); err != nil || found.OK {
				return err
			}
			return &exit{statusFailure, err}
		}),
	}
}

func (a *app) printChecks(checks []protocol.Check) (err error) {
	colours := map[protocol.CheckStatus]colour{protocol.CheckOK: green, protocol.CheckLimited: yellow, protocol.CheckFailed: red}
	for _, check := range checks {
		grade := a.out.paint(colours[check.Status], fmt.Sprintf("%-7s", scrub.Line(string(check.Status))))
		_, err = fmt.Fprintf(a.out, "%s  %s: %s\n", grade, scrub.Line(check.Name), scrub.Line(check.Detail))
		if check.Remedy != "" {
			err = a.out.linef("         fix: %s", check.Remedy)
		}
	}
	return err
}
