package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

var sealedClasses = []string{
	string(events.ClassCommands), string(events.ClassOutput), string(events.ClassManifests), string(events.ClassRecordings),
	string(events.ClassDrafts), string(events.ClassMessages),
}

func (a *app) retentionCommand() *cobra.Command {
	show := a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		return a.answerRetention(c.Retention(ctx))
	})
	command := &cobra.Command{
		Use:   "retention",
		Short: "Show or set how long content is kept, or erase it now",
		Long: `Show or set how long content is kept, or erase it now. The events themselves stay for good.

  commands        command lines, environments, input and paths
  output          captured output
  manifests       the front matter that boxes were booted with
  recordings      those of terminals
  drafts          what drafts held before their latest revision
  messages        those of conversations
  restore-points  the workspaces of boxes that have ended, and the marks of messages`,
		Example: "  berth retention\n  berth retention set output 30\n  berth retention erase commands output --owner ci",
		Args:    takes(0, 0), RunE: show,
	}
	command.AddCommand(&cobra.Command{
		Use: "ls", Aliases: []string{"list", "show"}, Short: "Show how long each class is kept", Example: "  berth retention ls", Args: takes(0, 0), RunE: show,
	}, &cobra.Command{
		Use:     "set CLASS DAYS",
		Short:   "Keep a class for so many days, or with 0 for ever",
		Long:    "Keep a class for so many days, or with 0 for ever. What is older already is destroyed at once.",
		Example: "  berth retention set output 30\n  berth retention set restore-points 7",
		Args:    takes(2, 2), ValidArgs: append(sealedClasses, string(events.ClassRestorePoints)),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			days, err := strconv.Atoi(strings.TrimSuffix(args[1], "d"))
			if err != nil {
				return usagef("%.40q is not a whole number of days", args[1])
			}
			return a.answerRetention(c.SetRetention(a.keyed(ctx, ""), protocol.Retention{Class: events.Class(args[0]), Days: days}))
		}),
	}, a.eraseCommand())
	return command
}

func (a *app) answerRetention(all protocol.Retentions, err error) error {
	if err != nil {
		return err
	}
	return a.answer(all.Classes, func() error {
		rows := make([][]string, len(all.Classes))
		for i, one := range all.Classes {
			if rows[i] = []string{string(one.Class), "for ever"}; one.Days != 0 {
				rows[i][1] = numberOf(one.Days, "day")
			}
		}
		return a.out.table([]string{"CLASS", "KEPT"}, rows)
	})
}

func (a *app) eraseCommand() *cobra.Command {
	var r protocol.EraseRequest
	command := &cobra.Command{
		Use:   "erase CLASS...",
		Short: "Destroy classes of content for good",
		Long: `Destroy commands, output, manifests, recordings, drafts or messages for good, by destroying their keys. The log still verifies.

There is a key for each class, actor and day in UTC, so that is the least that can be erased. What is still in use stays:
a command that is running, and the environment and manifest of a box that lives or has a restore point.`,
		Example: "  berth retention erase output --before 30d\n  berth retention erase commands output --owner ci --dry-run",
		Args:    takes(1, -1), ValidArgs: sealedClasses,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			for _, class := range args {
				r.Classes = append(r.Classes, events.Class(class))
			}
			done := a.err.busy("erasing")
			erasure, err := c.Erase(ctx, r)
			if done(); err != nil {
				return err
			}
			return a.answer(erasure, func() error { return a.printErasure(erasure, r) })
		}),
	}
	command.Flags().StringVar(&r.Owner, "owner", "", "only what `ACTOR` sent or ran")
	command.Flags().Var(timeFlag(&r.Before), "before", "only the days, in UTC, that had ended by `TIME` (default: all up to now)")
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "only say what would be erased")
	return command
}

func (a *app) printErasure(erasure protocol.Erasure, r protocol.EraseRequest) error {
	switch {
	case len(erasure.Keys) == 0 && !r.Before.IsZero():
		return a.out.linef("nothing to erase: there is none from a whole day, in UTC, before %s", r.Before.UTC().Format("2006-01-02"))
	case len(erasure.Keys) == 0:
		return a.out.linef("nothing to erase")
	}
	done := map[bool]string{false: "erased", true: "would erase"}[r.DryRun]
	err := a.out.linef("%s %s, each of one class, actor and day", done, numberOf(len(erasure.Keys), "key"))
	if len(erasure.Kept) > 0 {
		err = a.out.linef("still in use, and so kept: %s", scrub.Shorten(strings.Join(erasure.Kept, ", "), 1000))
	}
	return err
}
