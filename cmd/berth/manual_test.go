package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// statement is one command line of a shell script.
type statement struct {
	line int
	text string
	tree *syntax.Stmt
}

func statementsOf(t *testing.T, name, script string) (all []statement) {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(script), name)
	want.NoError(t, err)
	for _, s := range file.Stmts {
		all = append(all, statement{int(s.Pos().Line()), script[s.Pos().Offset():s.End().Offset()], s})
	}
	return all
}

// manual returns the statements in the sh blocks of each page that has any.
func manual(t *testing.T) map[string][]statement {
	paths, err := filepath.Glob(testenv.InRepository(t, "docs/*.md"))
	want.NoError(t, err)
	pages := map[string][]statement{}
	for _, path := range append(paths, testenv.InRepository(t, "README.md")) {
		text, err := os.ReadFile(path)
		want.NoError(t, err)
		name, script, inBlock := filepath.Base(path), "", false
		for line := range strings.Lines(string(text)) {
			language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
			if isFence && slices.Contains([]string{"bash", "shell", "console"}, language) {
				t.Errorf("%s has a block of %s, and only those of sh are checked", name, language)
			}
			if inBlock = language == "sh" && isFence || inBlock && !isFence; isFence || !inBlock {
				line = "\n" // which keeps the numbers of lines
			}
			script += line
		}
		if statements := statementsOf(t, name, script); statements != nil {
			pages[name] = statements
		}
	}
	return pages
}

// berthCalls returns the arguments of each use of berth, also of those in a pipe or a substitution.
func (s statement) berthCalls() (calls [][]string) {
	syntax.Walk(s.tree, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			var words []string
			for _, word := range call.Args {
				words = append(words, unquoted(word.Parts))
			}
			at := slices.IndexFunc(words, func(word string) bool { return word == "berth" || word == "./cmd/berth" })
			if at == 0 || at > 0 && (words[0] == "systemd-run" || words[0] == "go" && words[1] == "run") {
				calls = append(calls, words[at+1:])
			}
		}
		return true
	})
	return calls
}

func unquoted(parts []syntax.WordPart) (word string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			word += part.Value
		case *syntax.SglQuoted:
			word += part.Value
		case *syntax.DblQuoted:
			word += unquoted(part.Parts)
		default:
			word += "VALUE"
		}
	}
	return word
}

// checkUsage does all that berth does with its arguments before a command sets to work.
func checkUsage(args []string) error {
	root := new(app).rootCommand()
	root.InitDefaultCompletionCmd()
	command, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	command.InitDefaultHelpFlag()
	if err := cmp.Or(command.ParseFlags(rest), command.ValidateArgs(command.Flags().Args())); err != nil {
		return err
	}
	if command.CommandPath() == "berth exec" { // which also reads flags after the box
		if err := command.ParseFlags(command.Flags().Args()[1:]); err != nil {
			return err
		}
	}
	if !command.Runnable() && command.Flags().NArg() > 0 {
		return fmt.Errorf("there is no command %q", command.Flags().Arg(0))
	}
	return errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
}

func TestEveryCommandLineInTheManualAndTheHelpParses(t *testing.T) {
	scripts := manual(t)
	var addExamples func(*cobra.Command)
	addExamples = func(command *cobra.Command) {
		name := "the help of " + command.CommandPath()
		scripts[name] = statementsOf(t, name, command.Example)
		for _, sub := range command.Commands() {
			addExamples(sub)
		}
	}
	addExamples(new(app).rootCommand())
	checked := 0
	for name, statements := range scripts {
		for _, s := range statements {
			for _, args := range s.berthCalls() {
				if checked++; checkUsage(args) != nil {
					t.Errorf("%s:%d: %s: %v", name, s.line, s.text, checkUsage(args))
				}
			}
		}
	}
	if checked < 300 {
		t.Errorf("only %d command lines were found", checked)
	}
}

func TestThePageOfCommandsHasEachOne(t *testing.T) {
	page, err := os.ReadFile(testenv.InRepository(t, "docs/cli.md"))
	want.NoError(t, err)
	for _, command := range new(app).rootCommand().Commands() {
		if !command.Hidden && !regexp.MustCompile("`"+command.Name()+"[ `]").Match(page) {
			t.Errorf("docs/cli.md lacks %s", command.CommandPath())
		}
	}
}

func TestAWrongCommandLineInAPageIsFound(t *testing.T) {
	for _, line := range []string{
		"berth nothing", "berth token nothing", "berth up --nothing", "berth up a b", "berth rm", "berth token create ci", "berth up --idle soon",
		"berth exec dev --nothing -- true", "echo | berth nothing", "A=$(berth nothing)", "A=b berth nothing > file", "go run ./cmd/berth nothing",
	} {
		if calls := statementsOf(t, "", line)[0].berthCalls(); len(calls) != 1 || checkUsage(calls[0]) == nil {
			t.Errorf("%s passes", line)
		}
	}
}
