package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/internal/scrub"
)

func (a *app) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "why BOX",
		Short:   "Say why a box is alive, paused or ended, and what happens next",
		Long:    "Say why a box is alive, paused or ended, and what happens next. Each line cites its event. Asking renews nothing.",
		Example: "  berth why dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			why, err := c.Why(ctx, args[0])
			if err != nil {
				return err
			}
			return a.answer(why, func() error {
				err := a.out.linef("%s is %s:", cmp.Or(why.Name, why.Box), why.State)
				for _, reason := range why.Reasons {
					_, err = fmt.Fprintf(a.out, "  - %s %s\n", scrub.Line(reason.Text), a.out.paint(faint, fmt.Sprintf("[event %d]", reason.Position)))
				}
				return err
			})
		}),
	}
}
