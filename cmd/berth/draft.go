package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) draftCommands() []*cobra.Command {
	command := &cobra.Command{
		Use:     "draft",
		Short:   "Keep what you have typed for a conversation, on all your clients and for you alone",
		Example: "  echo 'Fix the login test' | berth draft write login\n  berth draft show login\n  berth draft send login --box dev",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.draftWriteCommand(), a.draftShowCommand(), a.draftSendCommand(), a.draftClearCommand(),
		a.draftListCommand(), a.draftHistoryCommand(), a.draftWatchCommand())
	return []*cobra.Command{command, a.conversationCommand()}
}

func (a *app) draftWriteCommand() *cobra.Command {
	var typed typing
	var base uint64
	var since, keep int64
	var fork protocol.ForkOf
	var fresh protocol.FreshOf
	command := &cobra.Command{
		Use:   "write CONV",
		Short: "Replace a draft with the text on standard input",
		Long: `Replace the whole of a draft with the text on standard input, and print its revision. Blank text with no attachments clears it.

With --base nothing is written unless that is still its revision. Without, what is replaced stays in the history.`,
		Example: "  echo 'Fix the login test' | berth draft write login\n  berth draft write login --base 7 --attach docs/plan.md < message.txt\n" +
			"  echo 'Review this' | berth draft write review-1 --fresh-of login --kind review",
		Args: takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		fork.Keep = ifGiven(command, "keep", keep)
		r := protocol.WriteDraftRequest{
			ID: args[0], Attachments: typed.attachments, Serves: typed.recipient(), Base: ifGiven(command, "base", base), Since: ifGiven(command, "since", since),
			ForkOf: ifGiven(command, "fork-of", fork), FreshOf: ifGiven(command, "fresh-of", fresh),
		}
		if given := command.Flags().Changed; r.ForkOf == nil && given("files") || r.FreshOf == nil && given("kind") {
			return usagef("--files goes with --fork-of, and --kind with --fresh-of")
		}
		if r.Text, err = a.readText(); err != nil {
			return err
		}
		answer, err := c.WriteDraft(a.keyed(ctx, ""), r)
		if err != nil {
			return err
		}
		return a.answerDraftChange(r.ID, answer, answer, func() error { return a.showWritten(r.ID, answer.Draft) })
	})
	flags := command.Flags()
	flags.Uint64Var(&base, "base", 0, "write only if the draft is at revision `N`")
	flags.Int64Var(&since, "since", 0, "when the draft was begun, in Unix `MILLISECONDS`")
	flags.StringVar(&fork.ConversationID, "fork-of", "", "once sent, begin as a fork of the conversation `ORIGIN`")
	flags.Int64Var(&keep, "keep", 0, "with the first `N` of its messages")
	flags.StringVar(&fork.Files, "files", "then", "and its files as they were then, or are now: `WHEN`")
	flags.StringVar(&fresh.ConversationID, "fresh-of", "", "once sent, begin as a fresh start on the files of the conversation `ORIGIN`")
	flags.StringVar(&fresh.Kind, "kind", "ask", "of that `KIND`: review, test or ask")
	typed.addFlags(flags)
	command.MarkFlagsRequiredTogether("fork-of", "keep")
	return command
}

func (a *app) showWritten(id string, written *protocol.Draft) error {
	switch {
	case written == nil:
		return a.out.linef("%s has no draft now", id)
	case a.out.terminal:
		return a.out.linef("The draft for %s is at revision %d", id, written.Revision)
	}
	return a.out.linef("%d", written.Revision)
}

// answerDraftChange prints the answer also after a conflict, which then fails the command.
func (a *app) answerDraftChange(id string, whole any, answer protocol.DraftAnswer, text func() error) error {
	if !answer.Conflict {
		return a.answer(whole, text)
	}
	refusal := protocol.Errorf(protocol.CodeConflict, "`berth draft history` has its words; write without --base to begin anew", "the draft for %s has been cleared or sent, and nothing was changed", id)
	current := ""
	if answer.Draft != nil {
		current = answer.Draft.Text
		refusal = protocol.Errorf(protocol.CodeConflict, "its text is on standard output; go on from that, and name its revision",
			"the draft for %s is at revision %d, and nothing was changed", id, answer.Draft.Revision)
	}
	return errors.Join(a.answer(whole, func() error { return a.out.exact(current) }), refusal)
}

func (a *app) draftClearCommand() *cobra.Command {
	var revision uint64
	command := &cobra.Command{
		Use:     "clear CONV",
		Aliases: []string{"rm"},
		Short:   "End a draft; its words stay in the history",
		Example: "  berth draft clear login\n  berth draft clear login --revision 7",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		answer, err := c.ClearDraft(a.keyed(ctx, ""), protocol.ClearDraftRequest{ID: args[0], Revision: ifGiven(command, "revision", revision)})
		if err != nil {
			return err
		}
		return a.answerDraftChange(args[0], answer, answer, func() error { return a.showWritten(args[0], nil) })
	})
	command.Flags().Uint64Var(&revision, "revision", 0, "clear only revision `N`")
	return command
}

func (a *app) draftSendCommand() *cobra.Command {
	var r protocol.SendDraftRequest
	var revision uint64
	command := &cobra.Command{
		Use:     "send CONV",
		Short:   "Make a draft the next message of its conversation, and clear it",
		Example: "  berth draft send login --box dev\n  berth draft send login --revision 7",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		r.ID, r.Revision = args[0], ifGiven(command, "revision", revision)
		done := a.err.busy("Marking the files")
		sent, err := c.SendDraft(a.keyed(ctx, ""), r)
		if done(); err != nil {
			return err
		}
		return a.answerDraftChange(r.ID, sent, sent.DraftAnswer, func() error { return a.showAdded(r.ID, *sent.Message) })
	})
	command.Flags().Uint64Var(&revision, "revision", 0, "send only revision `N`")
	command.Flags().StringVar(&r.Box, "box", "", "begin the conversation in `BOX` if it does not exist")
	return command
}

func (a *app) draftShowCommand() *cobra.Command {
	var revision uint64
	command := &cobra.Command{
		Use:     "show CONV",
		Short:   "Print a draft's text, to a pipe exactly",
		Example: "  berth draft show login\n  berth draft show login --revision 5 | berth draft write login",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		answer, err := c.Draft(ctx, args[0])
		if err == nil && command.Flags().Changed("revision") {
			answer.Draft, err = findRevision(ctx, c, args[0], revision)
		}
		if err != nil {
			return err
		}
		return a.answer(answer, func() error {
			switch {
			case answer.Draft == nil:
				return a.err.linef("You have no draft for %s", args[0])
			case a.out.terminal:
				return a.showDraft(*answer.Draft)
			}
			return a.out.exact(answer.Draft.Text)
		})
	})
	command.Flags().Uint64Var(&revision, "revision", 0, "print revision `N` from the history")
	return command
}

func findRevision(ctx context.Context, c *client.Client, id string, revision uint64) (*protocol.Draft, error) {
	for earlier, err := range c.DraftHistory(ctx, id) {
		if err != nil || earlier.Revision == revision {
			return &earlier, err
		}
	}
	return nil, protocol.Errorf(protocol.CodeDraftNotFound, "`berth draft history` lists those that are kept", "your draft for %s has no revision %d", id, revision)
}

func (a *app) showDraft(d protocol.Draft) error {
	heading := fmt.Sprintf("%s, revision %d, %s", d.ID, d.Revision, a.out.time(time.UnixMilli(d.UpdatedAt).UTC()))
	if d.Serves != nil {
		heading += ", for " + d.Serves.Agent
	}
	if d.ForkOf != nil {
		heading += ", a fork of " + d.ForkOf.ConversationID
	} else if d.FreshOf != nil {
		heading += ", a fresh start on " + d.FreshOf.ConversationID
	}
	return a.out.passage(heading, d.Text, d.Attachments)
}

func (a *app) draftListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List your drafts, newest first",
		Example: "  berth draft ls",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			list, err := c.Drafts(ctx)
			if err != nil {
				return err
			}
			rows := make([][]string, len(list.Drafts))
			for i, d := range list.Drafts {
				rows[i] = []string{d.ID, strconv.FormatUint(d.Revision, 10), a.out.time(time.UnixMilli(d.UpdatedAt).UTC()), opening(d.Text)}
			}
			return a.answer(list, func() error { return a.out.table([]string{"CONVERSATION", "REVISION", "WRITTEN", "TEXT"}, rows) })
		}),
	}
}

func (a *app) draftHistoryCommand() *cobra.Command {
	var limit uint
	command := &cobra.Command{
		Use:     "history CONV",
		Short:   "Print the revisions that a draft has had, newest first",
		Example: "  berth draft history login --limit 5",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			all, seen := []protocol.Draft{}, uint(0)
			for revision, err := range c.DraftHistory(ctx, args[0]) {
				if a.json {
					all = append(all, revision)
				} else if err == nil {
					err = a.showDraft(revision)
				}
				if err != nil {
					return err
				} else if seen++; seen == limit {
					break
				}
			}
			return a.answer(all, func() error { return nil })
		}),
	}
	command.Flags().UintVar(&limit, "limit", 0, "print only the newest `N`")
	return command
}

// draftUpdate is one line of `draft watch --json`.
type draftUpdate struct {
	ID    string          `json:"id"`
	Draft *protocol.Draft `json:"draft"`
}

func (a *app) draftWatchCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "watch [CONV]",
		Short:   "Print your drafts, and then each change to them",
		Long:    "Print your drafts, and then each change to them. With --json each is a line with id and draft, which is null once it has been cleared or sent.",
		Example: "  berth draft watch\n  berth draft watch login --json",
		Args:    takes(0, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) > 0 { // so that an id which can never change is refused
				if _, err := c.Draft(ctx, args[0]); err != nil {
					return err
				}
			}
			known := map[string]bool{}
			for after := uint64(0); ; {
				changes, err := c.WatchDrafts(ctx, after)
				if err != nil {
					return err
				}
				for _, update := range updatesIn(changes, known) {
					if len(args) > 0 && update.ID != args[0] {
						continue
					} else if err := a.showUpdate(update); err != nil {
						return err
					}
				}
				after = changes.Revision
			}
		}),
	}
}

// updatesIn also brings the known ids up to date.
func updatesIn(changes protocol.DraftChanges, known map[string]bool) (updates []draftUpdate) {
	for _, id := range slices.Sorted(maps.Keys(known)) {
		if !slices.Contains(changes.IDs, id) {
			updates = append(updates, draftUpdate{ID: id})
			delete(known, id)
		}
	}
	for _, written := range changes.Drafts {
		updates, known[written.ID] = append(updates, draftUpdate{written.ID, &written}), true
	}
	return updates
}

func (a *app) showUpdate(update draftUpdate) error {
	switch {
	case a.json:
		return a.out.jsonLine(update)
	case update.Draft == nil:
		return a.out.passage(update.ID+", cleared or sent", "", nil)
	}
	return a.showDraft(*update.Draft)
}
