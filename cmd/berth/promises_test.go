package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth/internal/promise"
	"github.com/berthworks/berth/internal/want"
)

func TestPromisesOfTheCommandLine(t *testing.T) {
	promise.Keep(t, "cli", commandFacts(new(app).rootCommand()))
}

// commandFacts leaves out what is hidden, which only berth itself runs.
func commandFacts(root *cobra.Command) promise.Facts {
	facts := promise.Facts{}
	var describe func(*cobra.Command)
	describe = func(command *cobra.Command) {
		name := command.CommandPath()
		facts.Offer("%s", name)
		for _, alias := range command.Aliases {
			facts.Offer("%s is also called %s", name, alias)
		}
		for count := range 5 {
			if command.Args != nil && command.Args(command, slices.Repeat([]string{"a"}, count)) == nil {
				facts.Offer("%s takes arguments: %d", name, count)
			}
		}
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if flag.Hidden {
				return
			}
			facts.Offer("%s --%s is %s", name, flag.Name, flag.Value.Type())
			if flag.Shorthand != "" {
				facts.Offer("%s --%s is also -%s", name, flag.Name, flag.Shorthand)
			}
			if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil {
				facts.Demand(name, "--"+flag.Name)
			}
		})
		for _, sub := range command.Commands() {
			if !sub.Hidden {
				describe(sub)
			}
		}
	}
	describe(root)
	return facts
}

func TestEachBreakOfTheCommandLineIsCaught(t *testing.T) {
	before := commandFacts(new(app).rootCommand())
	for words, change := range map[string]func(*cobra.Command){
		"no longer true: berth up\n":  func(up *cobra.Command) { up.Parent().RemoveCommand(up) },
		"berth up takes arguments: 0": func(up *cobra.Command) { up.Args = takes(1, 1) },
		"berth up --reuse is bool":    func(up *cobra.Command) { up.Flag("reuse").Value = up.Flag("name").Value },
		"berth up --name is string":   func(up *cobra.Command) { up.Flag("name").Name = "title" },
		"berth up --env is also -e":   func(up *cobra.Command) { up.Flag("env").Shorthand = "" },
		"berth up needs --name":       func(up *cobra.Command) { want.NoError(t, up.MarkFlagRequired("name")) },
	} {
		root := new(app).rootCommand()
		up, _, err := root.Find([]string{"up"})
		want.NoError(t, err)
		change(up)
		want.Contains(t, strings.Join(commandFacts(root).Breaks(before), "\n"), words)
	}
}
