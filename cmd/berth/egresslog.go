package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const (
	mostHints = 3
	// hintWait is how long a command that has failed already may take to say why.
	hintWait = 2 * time.Second
)

func (a *app) egressLogCommand() *cobra.Command {
	var r protocol.EgressLogRequest
	command := &cobra.Command{
		Use:     "log BOX",
		Short:   "Show what a box has tried to reach, and how to allow what was denied",
		Long:    "Show what a box has tried to reach, latest last. Repeats are counted over the box's life. A name that was denied has no port.",
		Example: "  berth egress log dev\n  berth egress log dev --since 10m --json",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Box = args[0]
			entries, err := c.EgressLog(ctx, r)
			if err != nil {
				return err
			}
			return a.answer(entries, func() error {
				rows := make([][]string, len(entries))
				for i, e := range entries {
					rows[i] = []string{"denied", destination(e.Host, e.Port), strconv.FormatInt(e.Count, 10), a.out.time(e.LastAt), cmp.Or(e.Rule, "-"), noteOn(e)}
					if e.Allowed {
						rows[i][0] = "allowed"
					}
				}
				return a.out.table([]string{"VERDICT", "HOST", "COUNT", "LAST", "RULE", "NOTE"}, rows)
			})
		}),
	}
	command.Flags().Var(timeFlag(&r.Since), "since", "leave out what was last tried before `TIME`")
	return command
}

func destination(host string, port uint16) string {
	if port == 0 {
		return cmp.Or(host, "(too many to list)")
	}
	return fmt.Sprintf("%s:%d", host, port)
}

func noteOn(entry protocol.EgressEntry) string {
	if entry.Remedy != "" {
		return "to allow it: " + entry.Remedy
	}
	return cmp.Or(map[events.EgressReason]string{
		events.EgressAddressDialed: "a box reaches hosts only by name",
		events.EgressClosed:        "its address or port is closed to all boxes; only `berth serve --host-alias` opens one",
		events.EgressMismatch:      "it was asked for in TLS or HTTP on a connection to another host",
		events.EgressMalformed:     "its name, TLS hello or HTTP request was malformed",
		events.EgressLimit:         "the box has too many connections, or has looked up too many names",
		events.EgressNoSource:      "the box's source address is no longer in the server's pool",
		events.EgressUnreachable:   "the host has no address, or did not answer",
	}[entry.Reason], string(entry.Reason))
}

// hintDenials says what a box has been kept from since a command began, which may be why that failed.
func (a *app) hintDenials(ctx context.Context, c *client.Client, box string, since time.Time) {
	if a.json {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, hintWait)
	defer cancel()
	entries, _ := c.EgressLog(ctx, protocol.EgressLogRequest{Box: box, Since: since}) // the command's own failure is what matters
	entries = slices.DeleteFunc(entries, func(e protocol.EgressEntry) bool { return e.Allowed || noteOn(e) == "" })
	for _, e := range entries[max(0, len(entries)-mostHints):] {
		_ = a.err.linef("berth: the box was denied %s; %s", destination(e.Host, e.Port), noteOn(e))
	}
	if len(entries) > mostHints {
		_ = a.err.linef("berth: `berth egress log %s` lists %d more", box, len(entries)-mostHints)
	}
}
