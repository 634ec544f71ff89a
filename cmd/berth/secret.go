package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

// maxSecretInput is well over what a server takes, so that it can say what its limit is.
const maxSecretInput = 1 << 20

func (a *app) secretCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "secret",
		Short:   "Store, list and remove secrets",
		Example: "  berth secret set MODEL_KEY --host api.example.com\n  berth run --allow api.example.com --secret MODEL_KEY -- some-agent",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.secretSetCommand(), &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List secrets, without their values",
		Example: "  berth secret ls",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			secrets, err := c.Secrets(ctx)
			if err != nil {
				return err
			}
			rows := make([][]string, len(secrets))
			for i, secret := range secrets {
				rows[i] = []string{secret.Name, cmp.Or(strings.Join(secret.Hosts, ","), "-"), secret.Owner, a.out.time(secret.SetAt)}
			}
			return a.answer(secrets, func() error { return a.out.table([]string{"NAME", "BOUND TO", "OWNER", "SET"}, rows) })
		}),
	}, a.secretRemoveCommand())
	return command
}

func (a *app) secretSetCommand() *cobra.Command {
	var r protocol.SecretRequest
	command := &cobra.Command{
		Use:   "set NAME",
		Short: "Store a secret, with its value from standard input",
		Long: `Store a secret, with its value from standard input, in the place of any of yours with that name and its hosts.

With --host the value never enters a box. The variable NAME holds a placeholder there, which berth replaces in the headers
of requests to that host alone. Without --host the variable holds the value itself.`,
		Example: "  berth secret set MODEL_KEY --host api.example.com\n  printenv DATABASE_URL | berth secret set DATABASE_URL",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 1 { // which is likely to be the value, and so is not repeated
				return usagef("the value is read from standard input, so that it stays out of your shell's history")
			}
			return takes(1, 1)(command, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			if r.Name = args[0]; strings.Contains(r.Name, "=") {
				return usagef("give only the name; the value is read from standard input")
			}
			if r.Value, err = a.readSecret(r.Name); err != nil {
				return err
			}
			secret, err := c.SetSecret(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(secret, func() error {
				if len(secret.Hosts) == 0 {
					return a.out.linef("%s is stored; it is bound to no host, so a box that gets it can read it", secret.Name)
				}
				return a.out.linef("%s is stored, and is sent only to %s", secret.Name, strings.Join(secret.Hosts, " and "))
			})
		}),
	}
	command.Flags().StringSliceVar(&r.Hosts, "host", nil, "send it only to `[http://]HOST[:PORT]`, and keep it out of boxes")
	return command
}

// readSecret takes a value as echo and editors leave it: with a byte order mark, or blank lines around it.
func (a *app) readSecret(name string) (string, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, maxSecretInput)) }
	if term.IsTerminal(int(os.Stdin.Fd())) {
		read = func() ([]byte, error) { return a.prompt("Value of " + name + ": ") }
	}
	input, err := read()
	if err != nil {
		return "", withStatus(statusFailure, err)
	}
	if !utf8.Valid(input) {
		return "", protocol.Errorf(protocol.CodeInvalidRequest, "save it as UTF-8, or store it in base64", "the value is not UTF-8; it may be UTF-16, or no text at all")
	}
	value := withoutBlankLines(strings.TrimPrefix(string(input), "\ufeff"))
	if value != strings.TrimSpace(value) && !a.json {
		_ = a.err.linef("warning: the value begins or ends with a space, which is kept") // there is nowhere left to complain
	}
	return value, nil
}

// withoutBlankLines also drops the ending of the last line.
func withoutBlankLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\r", "\n"), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }), "\n")
}

// prompt reads a line that is not shown, and leaves the terminal as it was also after Ctrl-C.
func (a *app) prompt(question string) ([]byte, error) {
	input := int(os.Stdin.Fd())
	before, err := term.GetState(input)
	if err != nil {
		return nil, err
	}
	ctx, stop := untilInterrupted(context.Background())
	defer stop()
	fmt.Fprint(a.err, scrub.Line(question))
	defer fmt.Fprintln(a.err)
	var line []byte
	answered := make(chan error, 1)
	go func() {
		var err error
		line, err = term.ReadPassword(input)
		answered <- err
	}()
	select {
	case err := <-answered:
		return line, err
	case <-ctx.Done():
		_ = term.Restore(input, before)
		return nil, unlessInterrupted(ctx, ctx.Err())
	}
}

func (a *app) secretRemoveCommand() *cobra.Command {
	var r protocol.RemoveSecretRequest
	command := &cobra.Command{
		Use:     "rm NAME",
		Aliases: []string{"remove"},
		Short:   "Destroy a secret",
		Long:    "Destroy a secret. Berth stops sending it at once, and commands that start later lack its variable.",
		Example: "  berth secret rm MODEL_KEY",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Name = args[0]
			secret, err := c.RemoveSecret(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(secret, func() error { return a.out.linef("%s is destroyed", secret.Name) })
		}),
	}
	command.Flags().StringVar(&r.Owner, "owner", "", "for admins: the `ACTOR` whose secret it is")
	return command
}
