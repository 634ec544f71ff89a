package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/scrub"
)

const helpKey = "the signer's `KEY`, or a file that holds it, from berth audit key"

func (a *app) auditVerifyCommand() *cobra.Command {
	var key, extends string
	command := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check an export, with no server",
		Long: `Check an export, with no server. FILE may be - for standard input.

Without --key the export is only checked against the key that it names, which anyone could have made.`,
		Example: "  berth audit verify receipt.jsonl --key berth.pub\n  berth audit export | berth audit verify - --extends monday.txt",
		Args:    takes(1, 1),
		RunE: standalone(func(_ context.Context, args []string) (err error) {
			var options audit.Options
			if args[0] == "-" && extends == "-" {
				return usagef("only one of FILE and --extends can be standard input")
			}
			if options.Key, err = readKey(key); err != nil {
				return err
			}
			if options.Extends, err = readCheckpoint(extends); err != nil {
				return err
			}
			done := a.err.busy("verifying")
			report, err := reading(args[0], func(export io.Reader) (audit.Report, error) { return audit.Verify(export, options) })
			if done(); err != nil {
				return err
			}
			return a.answer(report, func() error { return a.printReport(report) })
		}),
	}
	command.Flags().Var(givenFlag(&key), "key", helpKey)
	command.Flags().Var(givenFlag(&extends), "extends", helpExtends)
	return command
}

func (a *app) printReport(r audit.Report) error {
	verified := "no events"
	if r.Events > 0 {
		verified = fmt.Sprintf("%s, %s, from %s to %s", numberOf(r.Events, "event"), span("position", r.FirstPosition, r.LastPosition), inUTC(r.FirstTime), inUTC(r.LastTime))
	}
	checkpoint := fmt.Sprintf("position %d of %s, exported at %s", r.Position, r.Origin, inUTC(r.ExportedAt))
	fields := [][2]string{{"verified", verified}, {"signer", signerText(r.Signer, r.Confirmed)}, {"checkpoint", checkpoint}}
	if r.Extends != 0 {
		fields = append(fields, [2]string{"extends", fmt.Sprintf("the earlier checkpoint, at position %d", r.Extends)})
	}
	fields = append(fields, [2]string{"filter", filterText(r.Filter, r.Name)}, [2]string{"complete", completeness(r)})
	for _, claim := range r.OnSignature {
		fields = append(fields, [2]string{"only signed", claim})
	}
	for _, lost := range r.Lost {
		fields = append(fields, [2]string{"lost", lossText(lost)})
	}
	fields = append(fields, [2]string{"commands", fmt.Sprintf("%d started through berth, %d with a proven command line", r.CommandCount, r.ProvenCommands)})
	if r.ProvenPaths > 0 {
		fields = append(fields, [2]string{"copies", fmt.Sprintf("%d with a proven path", r.ProvenPaths)})
	}
	if err := a.out.fields(fields); err != nil || len(r.Commands) == 0 {
		return err
	}
	rows := make([][]string, len(r.Commands))
	for i, c := range r.Commands {
		rows[i] = []string{fmt.Sprint(c.Position), inUTC(c.Time), c.Actor, c.User, provenOutcome(c), provenLine(c)}
	}
	fmt.Fprintln(a.out)
	err := a.out.table([]string{"POSITION", "TIME", "ACTOR", "USER", "OUTCOME", "COMMAND"}, rows)
	if more := r.CommandCount - uint64(len(rows)); err == nil && more > 0 {
		return a.out.linef("and %d more, which are in the export", more)
	}
	return err
}

func inUTC(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func signerText(key string, confirmed bool) string {
	if confirmed {
		return key + " (confirmed by --key)"
	}
	return key + " (unconfirmed: give --key, since anyone can sign with a key of their own)"
}

func filterText(f protocol.ExportFilter, name string) string {
	var parts []string
	if f.Box != "" && name != "" {
		parts = append(parts, fmt.Sprintf("box %s (%s)", f.Box, name))
	} else if f.Box != "" {
		parts = append(parts, "box "+f.Box)
	}
	if !f.Since.IsZero() {
		parts = append(parts, "since "+inUTC(f.Since))
	}
	if !f.Until.IsZero() {
		parts = append(parts, "until "+inUTC(f.Until))
	}
	if len(parts) == 0 {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func completeness(r audit.Report) string {
	text := "every position up to the checkpoint is here"
	if r.Filter.Box != "" {
		text = "no subject's revisions have a gap"
	} else if len(r.OnSignature) > 0 {
		text = "the positions have no gap"
	}
	if len(r.Lost) > 0 {
		return text + ", but for what a repair lost"
	}
	return text
}

func provenOutcome(c audit.Command) string {
	switch {
	case !c.Finished:
		return "not ended"
	case c.TimedOut:
		return "timed out"
	case c.ErrorCode != "":
		return c.ErrorCode
	case c.ExitCode != nil:
		return fmt.Sprintf("exit %d", *c.ExitCode)
	}
	return fmt.Sprintf("signal %d", c.Signal)
}

func provenLine(c audit.Command) string {
	if c.Args == nil {
		return "(sealed)"
	}
	return "$ " + scrub.Shorten(words(c.Args), scrub.MaxCommand)
}

// readCheckpoint returns nil for no path.
func readCheckpoint(path string) (*audit.Checkpoint, error) {
	if path == "" {
		return nil, nil
	}
	checkpoint, err := reading(path, audit.ReadCheckpoint)
	return checkpoint, inFile("--extends", path, err)
}

// readKey takes a key or the path of one, and returns nil for neither.
func readKey(given string) (*audit.Key, error) {
	if given == "" {
		return nil, nil
	}
	key, malformed := audit.ParseKey(given)
	if malformed == nil {
		return key, nil
	} else if _, err := os.Stat(given); err != nil {
		// Not quoted, as it may be a secret.
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, coded(malformed).Remedy, "--key is neither a file nor an audit key")
	}
	key, err := reading(given, audit.ReadKey)
	return key, inFile("--key", given, err)
}

func inFile(flag, path string, err error) error {
	if failure, ok := errors.AsType[*protocol.Error](err); ok && failure.Code == protocol.CodeInvalidRequest {
		failure.Message = fmt.Sprintf("%s %s: %s", flag, path, failure.Message)
	}
	return err
}
