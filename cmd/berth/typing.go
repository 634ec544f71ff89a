package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// maxTypedBytes is over what a server takes in any script.
	maxTypedBytes = 1 << 20
	openingLength = 60
)

// typing is what a draft and a message both take from the command line.
type typing struct {
	attachments []string
	serves      protocol.Serves
}

func (t *typing) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&t.attachments, "attach", nil, "attach the file at `PATH` in the workspace")
	flags.StringVar(&t.serves.Agent, "agent", "", "the `NAME` of the agent that it is for, with --harness")
	flags.StringVar(&t.serves.Harness, "harness", "", "the `NAME` of that agent's harness")
	flags.StringVar(&t.serves.Model, "model", "", "the `NAME` of the model")
	flags.StringVar(&t.serves.Effort, "effort", "", "the `LEVEL` of effort")
	flags.StringVar(&t.serves.Account, "account", "", "the `NAME` of the account")
}

func (t *typing) recipient() *protocol.Serves {
	if t.serves == (protocol.Serves{}) {
		return nil
	}
	return &t.serves
}

// readText takes all of standard input, exactly.
func (a *app) readText() (*string, error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(a.err, a.err.paint(faint, "Type the text, and end it with Ctrl-D on a line of its own."))
	}
	text, err := io.ReadAll(io.LimitReader(os.Stdin, maxTypedBytes+1))
	switch {
	case err != nil:
		return nil, protocol.Errorf(protocol.CodeFileRefused, "give the text on standard input", "%v", err)
	case len(text) > maxTypedBytes:
		return nil, protocol.Invalid("text", "put the rest in a file of the workspace, and attach that", "may have at most 200000 characters")
	case !utf8.Valid(text):
		return nil, protocol.Invalid("text", "convert it, or put it in a file of the workspace and attach that", "must be UTF-8")
	}
	return new(string(text)), nil
}

// opening returns the start of a text, for a cell of a table.
func opening(text string) string {
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if short := fmt.Sprintf("%.*s", openingLength, first); short != first || rest != "" {
		return short + "…"
	}
	return first
}
