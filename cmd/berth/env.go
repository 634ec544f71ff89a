package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/envfile"
)

func (a *app) envCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "env",
		Short: "Build lasting tools into a box's system, and export or import a box",
		Long: `Build lasting tools into the system of a box that was booted from an image.

An environment is that image and named blocks of Dockerfile lines. Whoever may run commands in the box can propose a
block, and so can its agent; only its owner approves one.`,
		Example: "  echo 'RUN apk add jq' | berth env propose dev jq\n  berth env approve dev jq\n  berth env rebuild dev",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.envProposeCommand(), a.envListCommand(), a.envShowCommand(), a.envApproveCommand(), a.envRemoveCommand())
	command.AddCommand(a.envBuildCommands()...)
	command.AddCommand(a.envExportCommand(), a.envImportCommand())
	return command
}

func (a *app) envProposeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "propose BOX NAME [FILE]",
		Short:   "Offer a block of RUN, ENV and WORKDIR lines, from a file or standard input",
		Example: "  echo 'RUN apk add jq' | berth env propose dev jq\n  berth env propose dev rust rust.Dockerfile",
		Args:    takes(2, 3),
		ValidArgsFunction: func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 2 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return completeBox(command, args, prefix)
		},
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			text, err := a.readBlock(append(args, "-")[2])
			if err != nil {
				return err
			}
			env, err := c.ProposeBlock(a.keyed(ctx, ""), protocol.ProposeRequest{Box: args[0], Name: args[1], Text: text})
			if err != nil {
				return err
			}
			return a.answer(env, func() error {
				if _, waits := proposalOf(env, args[1]); !waits {
					return a.out.linef("%s is approved already, with that text", args[1])
				}
				return a.out.linef("%s is proposed; the box's owner can read and approve it with `berth env approve %s %s`", args[1], args[0], args[1])
			})
		}),
	}
}

// readBlock checks the text as the server will, since JSON could not carry some of what is refused.
func (a *app) readBlock(path string) (string, error) {
	from := os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", protocol.Errorf(protocol.CodeFileNotFound, "name a file, or give the block on standard input", "%v", err)
		}
		defer file.Close()
		from = file
	} else if term.IsTerminal(int(from.Fd())) {
		fmt.Fprintln(a.err, a.err.paint(faint, "Type the block, and end it with Ctrl-D on a line of its own."))
	}
	text, err := io.ReadAll(io.LimitReader(from, 4*envfile.MaxBytes))
	if err != nil {
		return "", protocol.Errorf(protocol.CodeFileRefused, "name a file, or give the block on standard input", "%v", err)
	}
	return envfile.Clean(string(text))
}

func proposalOf(env protocol.Environment, name string) (protocol.Block, bool) {
	i := slices.IndexFunc(env.Blocks, func(b protocol.Block) bool { return b.Name == name && b.Status == protocol.EnvironmentProposed })
	if i < 0 {
		return protocol.Block{}, false
	}
	return env.Blocks[i], true
}

func proposerOf(block protocol.Block) string {
	if block.Through != "" {
		return "a model of " + block.ProposedBy
	}
	return block.ProposedBy
}

func (a *app) envListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls BOX",
		Aliases: []string{"list"},
		Short:   "List a box's blocks and proposals",
		Example: "  berth env ls dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			env, err := c.Environment(ctx, args[0])
			if err != nil {
				return err
			}
			rows := make([][]string, len(env.Blocks))
			for i, b := range env.Blocks {
				rows[i] = []string{b.Name, string(b.Status), fmt.Sprintf("%.12s", b.Hash), proposerOf(b), a.out.time(b.ProposedAt)}
			}
			return a.answer(env.Blocks, func() error { return a.out.table([]string{"NAME", "STATUS", "HASH", "FROM", "PROPOSED"}, rows) })
		}),
	}
}

func (a *app) envShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show BOX [NAME]",
		Short:   "Print the text and the hash of a box's blocks and proposals",
		Example: "  berth env show dev jq",
		Args:    takes(1, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			env, err := c.Environment(ctx, args[0])
			if err != nil {
				return err
			}
			blocks := slices.DeleteFunc(env.Blocks, func(b protocol.Block) bool { return len(args) == 2 && b.Name != args[1] })
			if len(args) == 2 && len(blocks) == 0 {
				return protocol.Errorf(protocol.CodeBlockNotFound, "`berth env ls "+args[0]+"` lists its blocks", "box %s has no block named %.70q", args[0], args[1])
			}
			return a.answer(blocks, func() (err error) {
				for _, block := range blocks {
					err = cmp.Or(err, showBlock(a.out, block))
				}
				return err
			})
		}),
	}
}

func showBlock(to screen, b protocol.Block) error {
	heading := fmt.Sprintf("%s: %s, from %s, hash %s", b.Name, b.Status, proposerOf(b), b.Hash)
	return to.passage(heading, cmp.Or(b.Text, "(erased, or not for you to read)"), nil)
}

func (a *app) envApproveCommand() *cobra.Command {
	var hash string
	command := &cobra.Command{
		Use:   "approve BOX NAME",
		Short: "Read a proposal and approve it",
		Long: `Read a proposal and approve it. Its lines will run as root, with the box's network.

What is approved is the text that you were shown: if the proposal is replaced meanwhile, nothing is.
Without a terminal, give the hash that ` + "`berth env show`" + ` prints beside the text.`,
		Example: "  berth env approve dev jq\n  berth env approve dev jq --hash \"$(sha256sum < jq.Dockerfile | cut -c-64)\"",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			r := protocol.ApproveRequest{Box: args[0], Name: args[1], Hash: strings.ToLower(hash)}
			if hash == "" {
				if r, err = a.review(ctx, c, r); err != nil {
					return err
				}
			}
			env, err := c.ApproveBlock(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(env, func() error {
				return a.out.linef("%s is approved; `berth env rebuild %s` restarts the box with it", args[1], args[0])
			})
		}),
	}
	command.Flags().StringVar(&hash, "hash", "", "approve without asking, if the text has this whole `SHA-256`")
	return command
}

// review shows a proposal, and returns the request that approves just that text.
func (a *app) review(ctx context.Context, c *client.Client, r protocol.ApproveRequest) (protocol.ApproveRequest, error) {
	env, err := c.Environment(ctx, r.Box)
	proposal, proposed := proposalOf(env, r.Name)
	switch {
	case err != nil:
		return r, err
	case !proposed:
		return r, protocol.Errorf(protocol.CodeBlockNotFound, "`berth env ls "+r.Box+"` lists its proposals", "box %s has no proposal named %.70q", r.Box, r.Name)
	case proposal.Text == "":
		return r, protocol.Errorf(protocol.CodeForbidden, "leave that to the box's owner", "the text of %s cannot be shown to you", r.Name)
	case !a.err.terminal || !term.IsTerminal(int(os.Stdin.Fd())):
		return r, protocol.Errorf(protocol.CodeInvalidRequest, fmt.Sprintf("read it with `berth env show %s %s`, and give its hash with --hash", r.Box, r.Name),
			"there is no terminal on which to show the proposal and ask")
	}
	if err := showBlock(a.err, proposal); err != nil {
		return r, err
	}
	fmt.Fprint(a.err, "Approve these lines? [y/N] ")
	reply, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(reply))) {
		_ = a.err.linef("berth: not approved; `berth env rm %s %s --proposal` turns it down", r.Box, r.Name)
		return r, &exit{status: statusFailure}
	}
	return protocol.ApproveRequest{Box: env.Box, Name: r.Name, Hash: envfile.Hash(proposal.Text)}, nil
}

func (a *app) envRemoveCommand() *cobra.Command {
	var r protocol.RemoveBlockRequest
	command := &cobra.Command{
		Use:     "rm BOX NAME",
		Aliases: []string{"remove"},
		Short:   "Remove a block, and any proposal with its name",
		Long:    "Remove a block, and any proposal with its name. The box keeps what the block installed until its next rebuild.",
		Example: "  berth env rm dev jq",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Box, r.Name = args[0], args[1]
			env, err := c.RemoveBlock(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(env, func() error {
				if slices.ContainsFunc(env.Blocks, func(b protocol.Block) bool { return b.Name == r.Name && b.Status == protocol.BlockRemoved }) {
					return a.out.linef("%s is removed; the box has it until `berth env rebuild %s`", r.Name, r.Box)
				}
				return a.out.linef("%s is removed", r.Name)
			})
		}),
	}
	command.Flags().BoolVar(&r.Proposal, "proposal", false, "only turn the proposal down, and keep the approved block")
	return command
}
