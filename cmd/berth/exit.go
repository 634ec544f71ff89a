package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/spelling"
)

// Exit statuses. Those from 124 up are for run and exec, and follow timeout(1) and the shells.
const (
	statusFailure     = 1
	statusUsage       = 2
	statusTimedOut    = 124
	statusBerthFailed = 125
	statusNotRunnable = 126
	statusNotFound    = 127
	statusSignalBase  = 128
)

// exit ends the program with a status, after reporting err if there is one.
type exit struct {
	status int
	err    error
}

func (e *exit) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.err) }

// usageError marks a mistake in the command line that only the command itself could find.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// standalone turns a command's work into its cobra.Command.RunE. Any error that is no *exit is then one of usage.
func standalone(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		return withStatus(statusFailure, work(command.Context(), args))
	}
}

// withStatus gives an error that status, unless it has one.
func withStatus(status int, err error) error {
	_, decided := errors.AsType[*exit](err)
	_, usage := errors.AsType[usageError](err)
	if err == nil || decided || usage {
		return err
	}
	return &exit{status, err}
}

func usageExit(command *cobra.Command, err error) *exit {
	remedy := fmt.Sprintf("`%s --help` shows how to use it", command.CommandPath())
	return &exit{statusUsage, protocol.Errorf(protocol.CodeUsage, remedy, "%v", reworded(command, err))}
}

func coded(err error) *protocol.Error {
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		return failure
	}
	return protocol.Errorf(protocol.CodeInternal, "try again, and report this if it goes on", "%v", err)
}

// inTermsOfFlags names the flag that a refused field was set by, such as --ttl for ttlMs.
func inTermsOfFlags(command *cobra.Command, err error) error {
	failure := *coded(err)
	field := fmt.Sprintf("the field %q", failure.Field)
	command.Flags().Visit(func(flag *pflag.Flag) {
		if spelling.Fold(flag.Name) == spelling.Fold(strings.TrimSuffix(failure.Field, "Ms")) {
			failure.Message = strings.Replace(failure.Message, field, "--"+flag.Name, 1)
		}
	})
	return &failure
}

func (a *app) report(err error) {
	failure := coded(err)
	if a.json {
		_ = a.err.jsonLine(protocol.ErrorBody{Error: failure}) // there is nowhere left to complain
		return
	}
	fmt.Fprintf(a.err, "%s %s (%s)\n       %s\n", a.err.paint(red, "berth:"), scrub.Line(failure.Message), failure.Code, scrub.Line(failure.Remedy))
}
