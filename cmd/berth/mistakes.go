package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth/internal/spelling"
)

// takes checks the number of a command's arguments. A negative most means any number.
func takes(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing from: %s %s", command.Parent().CommandPath(), command.Use)
		case most == 0 && len(args) > 0 && command.HasSubCommands():
			return noSuchCommand(command, args[0])
		case most >= 0 && len(args) > most:
			return fmt.Errorf("unexpected argument %.100q", args[most])
		}
		return nil
	}
}

func noSuchCommand(parent *cobra.Command, name string) error {
	var names []string
	for _, command := range parent.Commands() {
		if command.IsAvailableCommand() {
			names = append(names, command.Name())
		}
	}
	hint := ""
	if meant, near := spelling.Nearest(name, names); near {
		hint = "; did you mean " + meant + "?"
	} else if parent.HasParent() {
		hint = "; it has " + strings.Join(names, ", ")
	}
	return fmt.Errorf("%.100q is no command of %s%s", name, parent.CommandPath(), hint)
}

// reworded says in berth's manner what cobra has found by itself, and tells only by the text.
func reworded(command *cobra.Command, err error) error {
	var name string
	if _, other := fmt.Sscanf(err.Error(), "unknown command %q", &name); other == nil {
		return noSuchCommand(command, name)
	} else if !strings.HasPrefix(err.Error(), "required flag") {
		return err
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil && !flag.Changed {
			value, _ := pflag.UnquoteUsage(flag)
			err = fmt.Errorf("--%s %s is missing", flag.Name, value)
		}
	})
	return err
}
