package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

func (a *app) eventsCommand() *cobra.Command {
	var r protocol.EventsRequest
	command := &cobra.Command{
		Use:     "events",
		Short:   "Read the log",
		Long:    "Read the log, oldest first. TIME is RFC 3339, a local date and time, or a duration ago. --json prints JSON Lines.",
		Example: "  berth events --box dev\n  berth events --type exec --since 1h --follow --json",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			out, buffer := a.out, bufio.NewWriter(a.out)
			if !r.Wait {
				out.Writer = buffer
			}
			write := out.event
			if a.json {
				write = func(event protocol.Event) error { return out.jsonLine(event) }
			}
			for event, err := range c.Events(ctx, r) {
				if err == nil {
					err = write(event)
				}
				if err != nil {
					_ = buffer.Flush() // what was read still counts
					return err
				}
			}
			return buffer.Flush()
		}),
	}
	flags := command.Flags()
	flags.StringVar(&r.Box, "box", "", "only events that concern `BOX`")
	flags.StringVar(&r.Type, "type", "", "only events of this `TYPE`, such as box.attached, or of a family, such as exec")
	flags.StringVar(&r.Subject, "subject", "", "only events of one `SUBJECT`, such as exec/ID or token/NAME")
	flags.StringVar(&r.Actor, "actor", "", "only events brought about by `ACTOR`")
	flags.Uint64Var(&r.After, "after", 0, "only events after this `POSITION`")
	flags.Var(timeFlag(&r.Since), "since", "only events from `TIME` on")
	flags.Var(timeFlag(&r.Until), "until", "only events up to `TIME`")
	flags.BoolVarP(&r.Wait, "follow", "f", false, "go on with new events as they come")
	command.MarkFlagsMutuallyExclusive("until", "follow")
	_ = command.RegisterFlagCompletionFunc("box", completeBoxes) // it fails only for an unknown flag
	return command
}

func (s screen) event(e protocol.Event) error {
	data := gist(e)
	if e.Through != "" {
		data = strings.TrimSpace("through=" + e.Through + " " + data)
	}
	if !s.terminal {
		at := e.Time.Format("2006-01-02T15:04:05.000Z07:00")
		_, err := s.Write(tabbed([][]string{{fmt.Sprint(e.Position), at, e.Type, e.Subject, e.Actor, data}}))
		return err
	}
	_, err := fmt.Fprintf(s, "%s %s %-18s %-6s %s\n",
		s.paint(faint, fmt.Sprintf("%5d %s", e.Position, e.Time.Local().Format(time.DateTime))),
		s.paint(bold, fmt.Sprintf("%-21s", scrub.Line(e.Type))), scrub.Line(e.Subject), scrub.Line(e.Actor), scrub.Line(data))
	return err
}
