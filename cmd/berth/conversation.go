package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
)

func (a *app) conversationCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "conversation",
		Aliases: []string{"conv"},
		Short:   "Keep the messages about a box with its files at each, and fork them or start afresh",
		Example: "  berth conversation start login --box dev\n  echo Done | berth conversation post login\n  berth conversation fork login retry --keep 1",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.conversationStartCommand(), a.conversationPostCommand(), a.conversationShowCommand(), a.conversationListCommand(),
		a.conversationForkCommand(), a.conversationFreshCommand(), a.conversationApplyCommand())
	return command
}

func (a *app) startConversation(ctx context.Context, c *client.Client, r protocol.StartConversationRequest) error {
	done := a.err.busy("Starting")
	begun, err := c.StartConversation(a.keyed(ctx, ""), r)
	if done(); err != nil {
		return err
	}
	return a.answer(begun, func() error {
		if a.out.terminal {
			return a.out.linef("The conversation %s has begun, in box %s", begun.ID, boxOfConversation(begun))
		}
		return a.out.linef("%s", begun.ID)
	})
}

func boxOfConversation(c protocol.Conversation) string { return cmp.Or(c.BoxName, c.Box) }

func originOfConversation(c protocol.Conversation) string {
	switch {
	case c.ForkedFrom != nil:
		return fmt.Sprintf("fork of %s after %s, with the files of %s", c.ForkedFrom.ConversationID, numberOf(c.ForkedFrom.Index, "message"), c.ForkedFrom.Files)
	case c.FreshOf != nil:
		return fmt.Sprintf("fresh start on %s (%s)", c.FreshOf.Of, c.FreshOf.Kind)
	}
	return ""
}

func (a *app) conversationStartCommand() *cobra.Command {
	var r protocol.StartConversationRequest
	command := &cobra.Command{
		Use:     "start [CONV] --box BOX",
		Short:   "Begin a conversation in a box",
		Example: "  berth conversation start login --box dev\n  berth conversation start --box dev --isolated",
		Args:    takes(0, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.ConversationID = append(args, "")[0]
			return a.startConversation(ctx, c, r)
		}),
	}
	command.Flags().StringVar(&r.Box, "box", "", "the `BOX` that it is about")
	command.Flags().BoolVar(&r.Isolated, "isolated", false, "give it a box of its own, with a copy of that one's files")
	_ = errors.Join(command.MarkFlagRequired("box"), command.RegisterFlagCompletionFunc("box", completeBoxes)) // the flag exists
	return command
}

func (a *app) conversationForkCommand() *cobra.Command {
	var fork protocol.ForkOf
	var keep int64
	var shared bool
	command := &cobra.Command{
		Use:     "fork CONV NEW",
		Short:   "Begin a conversation with the first messages of another, in a box of its own",
		Example: "  berth conversation fork login retry --keep 2\n  berth conversation fork login aside --files now --same-box",
		Args:    takes(2, 2), ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if shared && fork.Files != "now" {
			return usagef("--same-box needs --files now")
		}
		if !command.Flags().Changed("keep") {
			origin, err := c.Conversation(ctx, protocol.ConversationRequest{ID: args[0], From: math.MaxInt32})
			if keep = origin.Length; err != nil {
				return err
			}
		}
		fork.ConversationID, fork.Keep = args[0], &keep
		return a.startConversation(ctx, c, protocol.StartConversationRequest{ConversationID: args[1], ForkOf: &fork, Isolated: !shared})
	})
	command.Flags().Int64Var(&keep, "keep", 0, "keep the first `N` messages (default all)")
	command.Flags().StringVar(&fork.Files, "files", "then", "take the files as they were then, at the last of those, or are now: `WHEN`")
	command.Flags().BoolVar(&shared, "same-box", false, "stay in the origin's box, and share its files")
	return command
}

func (a *app) conversationFreshCommand() *cobra.Command {
	var fresh protocol.FreshOf
	command := &cobra.Command{
		Use:     "fresh CONV NEW",
		Short:   "Begin a conversation with a private copy of another's files, and none of its messages",
		Example: "  berth conversation fresh login review --kind review\n  berth conversation apply review",
		Args:    takes(2, 2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			fresh.ConversationID = args[0]
			return a.startConversation(ctx, c, protocol.StartConversationRequest{ConversationID: args[1], FreshOf: &fresh, Isolated: true})
		}),
	}
	command.Flags().StringVar(&fresh.Kind, "kind", "ask", "the `KIND`: review, test or ask")
	return command
}

func (a *app) conversationPostCommand() *cobra.Command {
	var typed typing
	command := &cobra.Command{
		Use:     "post CONV",
		Short:   "Add an agent's message, from standard input",
		Example: "  berth exec dev -- some-agent | berth conversation post login",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			text, err := a.readText()
			if err != nil {
				return err
			}
			done := a.err.busy("Marking the files")
			message, err := c.Post(a.keyed(ctx, ""), protocol.PostRequest{ID: args[0], Text: *text, Attachments: typed.attachments, Serves: typed.recipient()})
			if done(); err != nil {
				return err
			}
			return a.answer(message, func() error { return a.showAdded(args[0], message) })
		}),
	}
	typed.addFlags(command.Flags())
	return command
}

func (a *app) showAdded(id string, message protocol.Message) (err error) {
	if message.NoMark != "" {
		err = a.err.linef("note: the files at this message have no mark: %s", message.NoMark)
	}
	if a.out.terminal {
		return errors.Join(err, a.out.linef("That is message %d of %s", message.Index, id))
	}
	return errors.Join(err, a.out.linef("%d", message.Index))
}

func (a *app) conversationShowCommand() *cobra.Command {
	var index int64
	command := &cobra.Command{
		Use:     "show CONV",
		Short:   "Print a conversation and its messages",
		Example: "  berth conversation show login\n  berth conversation show login --message 0 | berth exec -i dev -- some-agent",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if index < 0 {
			return usagef("messages are numbered from 0")
		}
		t, err := c.Conversation(ctx, protocol.ConversationRequest{ID: args[0], From: index})
		switch {
		case err != nil:
			return err
		case !command.Flags().Changed("message"):
			return a.answer(t, func() error { return a.showTranscript(t) })
		case len(t.Messages) == 0 || t.Messages[0].Index != index:
			return protocol.Errorf(protocol.CodeInvalidRequest, "they are numbered from 0", "%s has %s, and none is number %d", t.ID, numberOf(t.Length, "message"), index)
		case t.Messages[0].Erased && !a.json:
			return protocol.Errorf(protocol.CodeContentErased, "`berth retention` says for how long messages are kept", "message %d of %s has been erased", index, t.ID)
		}
		return a.answer(t.Messages[0], func() error { return a.out.exact(t.Messages[0].Text) })
	})
	command.Flags().Int64Var(&index, "message", 0, "print only the text of message `N`, to a pipe exactly")
	return command
}

func (a *app) showTranscript(t protocol.Transcript) error {
	err := a.out.fields([][2]string{
		{"Conversation", t.ID}, {"Box", boxOfConversation(t.Conversation)}, {"Origin", originOfConversation(t.Conversation)},
		{"Started", a.out.time(t.StartedAt) + " by " + t.StartedBy},
	})
	for _, m := range t.Messages {
		heading := fmt.Sprintf("%d. %s (%s), %s, mark %s", m.Index, m.Actor, m.Role, a.out.time(m.Time), cmp.Or(m.Mark, "none: "+m.NoMark))
		if m.Erased {
			heading += ", erased"
		}
		if err = errors.Join(err, a.out.linef(""), a.out.passage(heading, m.Text, m.Attachments)); err != nil {
			break
		}
	}
	return err
}

func (a *app) conversationListCommand() *cobra.Command {
	var box string
	command := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List conversations",
		Example: "  berth conversation ls --box dev",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			all, err := c.Conversations(ctx, box)
			if err != nil {
				return err
			}
			rows := make([][]string, len(all))
			for i, one := range all {
				rows[i] = []string{one.ID, boxOfConversation(one), strconv.FormatInt(one.Length, 10), a.out.time(one.UpdatedAt), cmp.Or(originOfConversation(one), "-")}
			}
			return a.answer(all, func() error { return a.out.table([]string{"ID", "BOX", "MESSAGES", "UPDATED", "ORIGIN"}, rows) })
		}),
	}
	command.Flags().StringVar(&box, "box", "", "only those of `BOX`")
	return command
}

func (a *app) conversationApplyCommand() *cobra.Command {
	var r protocol.ApplyConversationRequest
	command := &cobra.Command{
		Use:   "apply CONV",
		Short: "Merge the edits of a fresh start into its origin's workspace",
		Long: `Merge the edits of a fresh start into its origin's workspace, line by line where both have changed a file.

A conflict changes nothing, and neither box is woken.`,
		Example: "  berth conversation apply review --dry-run\n  berth conversation apply review",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.ID = args[0]
			done := a.err.busy("Merging")
			merge, err := c.ApplyConversation(ctx, r)
			if done(); err != nil {
				return err
			}
			return a.answer(merge, func() error { return a.showMerge(r.ID, merge) })
		}),
	}
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "only say what would change")
	return command
}

func (a *app) showMerge(id string, merge protocol.Merge) (err error) {
	rows := make([][]string, len(merge.Files))
	for i, file := range merge.Files {
		rows[i] = []string{file.Status, file.Path}
	}
	if len(rows) > 0 {
		err = a.out.table([]string{"CHANGE", "FILE"}, rows)
	} else {
		err = a.err.linef("%s has no edits that its origin lacks", id)
	}
	return errors.Join(err, a.showLeftOut(changes.Summary{Ignored: merge.Ignored, Notes: merge.Notes}))
}
