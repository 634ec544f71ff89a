package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/internal/want"
)

func commandsBelow(parent *cobra.Command) (all []*cobra.Command) {
	for _, command := range parent.Commands() {
		all = append(append(all, command), commandsBelow(command)...)
	}
	return all
}

// mistakeIn is for command lines that never come to their work.
func mistakeIn(t *testing.T, args ...string) string {
	t.Helper()
	root := new(app).rootCommand()
	root.SetArgs(args)
	root.SetOut(io.Discard)
	command, err := root.ExecuteC()
	if err == nil {
		t.Errorf("%q passes", args)
		return ""
	}
	return reworded(command, err).Error()
}

func TestAMistypedCommandIsNamedWithTheNearestAtEveryLevel(t *testing.T) {
	for _, command := range commandsBelow(new(app).rootCommand()) {
		// What follows terminals may be a box.
		if parent := command.Parent(); !command.Hidden && parent.Name() != "terminals" {
			typo := command.Name() + "q"
			said := mistakeIn(t, append(strings.Fields(parent.CommandPath())[1:], typo)...)
			want.Contains(t, said, `"`+typo+`" is no command of `+parent.CommandPath()+"; did you mean "+command.Name()[:2])
		}
	}
	want.Equal(t, mistakeIn(t, "secret", "nothing"), `"nothing" is no command of berth secret; it has set, ls, rm`)
}

func TestEachLsIsAlsoListAndEachRmAlsoRemove(t *testing.T) {
	others := map[string]string{"ls": "list", "rm": "remove", "remove": "rm"}
	for _, command := range commandsBelow(new(app).rootCommand()) {
		if other := others[command.Name()]; other != "" && !slices.Contains(command.Aliases, other) {
			t.Errorf("%s is not also called %s", command.CommandPath(), other)
		}
	}
}
