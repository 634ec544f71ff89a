package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) shareCommand() *cobra.Command {
	var r protocol.ShareRequest
	command := &cobra.Command{
		Use:   "share BOX PRINCIPAL",
		Short: "Let another member into a box, or take that back",
		Long: `Let another member into a box, by the name of their token, in the place of any earlier grant to them.

They can see it, and by default use attach, exec, cp, diff, apply, pause, resume and publish. --actions can also name
logs, sleep, restart, extend, shape, snapshot, fork, egress, expose, rm and undelete, or only show.`,
		Example: "  berth share dev reviewer\n  berth share dev reviewer --actions diff,logs\n  berth share dev reviewer --revoke",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if r.Actions != nil && len(r.Actions) == 0 {
				return usagef("--actions is empty; give show to let them only look")
			}
			r.Box, r.Principal = args[0], args[1]
			box, err := c.Share(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(box, func() error {
				for _, grant := range box.Grants {
					if grant.Principal == r.Principal {
						return a.out.linef("%s is shared with %s", labelOf(box), grantText(grant))
					}
				}
				return a.out.linef("%s is not shared with %s", labelOf(box), r.Principal)
			})
		}),
	}
	command.Flags().StringSliceVar(&r.Actions, "actions", nil, "allow only these `COMMANDS`, such as exec,cp")
	command.Flags().BoolVar(&r.Revoke, "revoke", false, "take the grant back, and end their commands and attachments in the box")
	command.MarkFlagsMutuallyExclusive("actions", "revoke")
	return command
}

func grantText(grant protocol.Grant) string {
	return fmt.Sprintf("%s (%s)", grant.Principal, strings.Join(grant.Actions, ", "))
}
