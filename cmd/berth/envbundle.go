package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/bundle"
)

// importedHistory is in the new box, since a log takes no events that happened elsewhere.
const importedHistory = "~/imported-history.jsonl"

func (a *app) envExportCommand() *cobra.Command {
	var force, commands bool
	command := &cobra.Command{
		Use:   "export BOX FILE",
		Short: "Write a box's workspace, history and blocks to one file, without credentials",
		Long: `Write a box's workspace, history and blocks to one file, without waking it. With - for FILE it goes to standard output.

Secrets, variables, tokens, homes and output stay behind, and so do the files of the workspace that look like credentials.`,
		Example: "  berth env export dev dev.tar.gz",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			ctx, stop := untilInterrupted(ctx)
			defer stop()
			defer func() { err = unlessInterrupted(ctx, err) }()
			contents, err := gatherBundle(ctx, c, args[0], commands)
			if err != nil {
				return err
			}
			write := func(to io.Writer) error {
				workspace, err := c.ReadWorkspace(ctx, contents.Box)
				if err != nil {
					return err
				}
				defer workspace.Close()
				moved := &meter{screen: a.err, what: "exporting"}
				defer moved.clear()
				contents.LeftOut, err = bundle.Write(to, contents, io.TeeReader(workspace, moved))
				return err
			}
			switch {
			case args[1] != "-":
				err = writeWhole(args[1], force, write)
			case a.out.terminal:
				return usagef("a bundle is not for a terminal: name a file, or redirect the output")
			default:
				err, a.out = write(a.out), a.err
			}
			if err != nil && protocol.CodeOf(err) == "" {
				return protocol.Errorf(protocol.CodeFileRefused, "name a file in a folder that you can write and that has room", "the bundle was not written: %v", err)
			} else if err != nil {
				return err
			}
			return a.answer(map[string]any{"box": contents.Box, "leftOut": contents.LeftOut}, func() error { return printLeftOut(a.out, "left out", contents.LeftOut) })
		}),
	}
	command.Flags().BoolVar(&force, "force", false, "replace FILE if it exists, once the new bundle is whole")
	command.Flags().BoolVar(&commands, "commands", false, "put command lines into the history, whatever was typed in them")
	return command
}

func printLeftOut(to screen, heading string, all []bundle.LeftOut) (err error) {
	for _, each := range all {
		err = cmp.Or(err, to.linef("%s: %s: %s", heading, strings.TrimSpace(each.Kind+" "+each.Name), each.Remedy))
	}
	return err
}

func gatherBundle(ctx context.Context, c *client.Client, ref string, commands bool) (contents bundle.Contents, _ error) {
	box, err := c.Box(ctx, ref)
	if err != nil {
		return contents, err
	}
	env, envErr := c.Environment(ctx, box.ID)
	rules, rulesErr := c.EgressRules(ctx, box.ID)
	history, whole, err := historyOf(ctx, c, box.ID, commands)
	if err = cmp.Or(envErr, rulesErr, err); err != nil {
		return contents, err
	}
	contents.History, contents.About = history, bundle.About{
		ExportedAt: time.Now().UTC().Truncate(time.Second), Box: box.ID, Name: box.Name, Image: env.Base, CPUs: box.CPUs, MemoryMB: box.MemoryMB, User: box.User,
	}
	leave := func(kind, name, remedy string) {
		contents.LeftOut = append(contents.LeftOut, bundle.LeftOut{Kind: kind, Name: name, Remedy: remedy})
	}
	for _, block := range env.Blocks {
		switch {
		case block.Status == protocol.EnvironmentProposed:
			leave("proposal", block.Name, "it was never approved")
		case block.Status == protocol.BlockRemoved:
		case block.Text == "":
			leave("block", block.Name, "its text was erased, or could not be read")
		default:
			contents.Blocks = append(contents.Blocks, bundle.Block{Name: block.Name, Text: block.Text})
		}
	}
	for _, name := range box.Secrets {
		leave("secret", name, "store it with `berth secret set`, and import with --secret")
	}
	for _, rule := range rules {
		leave("network rule", rule.Host, map[bool]string{true: "`berth egress allow` sets it", false: "`berth egress deny` sets it"}[rule.Allow])
	}
	for _, mount := range box.Mounts {
		leave("mount", mount.At, "import with --mount or --tool")
	}
	for _, grant := range box.Grants {
		leave("share", grant.Principal, "`berth share` lets them in")
	}
	if !whole {
		leave("history", "", "it is cut at 64 MiB; `berth audit export` has all of it")
	}
	leave("variables and other settings", "", "import with the flags of `berth up`")
	leave("homes and the system", "", "what is not in a block or in the workspace stays behind")
	return contents, nil
}

// historyOf leaves out the events' data, which has hashes of tokens and sealed variables.
func historyOf(ctx context.Context, c *client.Client, box string, commands bool) (_ []byte, whole bool, _ error) {
	var history bytes.Buffer
	for event, err := range c.Events(ctx, protocol.EventsRequest{Box: box}) {
		if err != nil {
			return nil, false, err
		}
		line := struct {
			Position uint64          `json:"position"`
			Time     time.Time       `json:"time"`
			Type     string          `json:"type"`
			Subject  string          `json:"subject"`
			Actor    string          `json:"actor"`
			ExitCode *int            `json:"exitCode,omitempty"`
			Command  json.RawMessage `json:"command,omitempty"`
		}{Position: event.Position, Time: event.Time, Type: event.Type, Subject: event.Subject, Actor: event.Actor}
		if payload, _ := event.Payload(); payload != nil {
			if finished, is := payload.(*events.ExecFinished); is {
				line.ExitCode = finished.ExitCode
			}
		}
		if commands {
			line.Command = event.Unsealed["command"]
		}
		encoded, err := json.Marshal(line)
		if err != nil || history.Len()+len(encoded) >= bundle.MaxPart {
			return history.Bytes(), false, err
		}
		history.Write(append(encoded, '\n'))
	}
	return history.Bytes(), true, nil
}

func (a *app) envImportCommand() *cobra.Command {
	flags := &boxFlags{}
	command := &cobra.Command{
		Use:   "import FILE [NAME]",
		Short: "Boot a box from a bundle, and say what it could not carry",
		Long: `Boot a box with a bundle's workspace, image, size and user, and say what it could not carry. With - for FILE it is read
from standard input. The flags of ` + "`berth up`" + ` overrule the bundle.

Its blocks become proposals, and its history the file ` + importedHistory + `. A bundle gives the box no network.`,
		Example: "  berth env import dev.tar.gz\n  berth env import dev.tar.gz review --allow github.com",
		Args:    takes(1, 2),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if flags.copy != "" || flags.request.From != "" {
				return usagef("the workspace comes from the bundle, and not from --copy or --from")
			}
			from := os.Stdin
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return protocol.Errorf(protocol.CodeFileNotFound, "name a file that `berth env export` wrote", "%v", err)
				}
				defer file.Close()
				from = file
			}
			read, err := bundle.Open(from)
			if err != nil {
				return err
			}
			flags.request.Name = cmp.Or(append(args, "")[1], flags.request.Name)
			box, err := a.bootBundle(ctx, c, flags, read)
			if err != nil {
				return err
			}
			notCarried := slices.Concat(a.furnish(ctx, c, box, read.Contents), read.LeftOut)
			return a.answer(map[string]any{"box": box, "notCarried": notCarried}, func() error {
				return cmp.Or(printLeftOut(a.err, "not carried", notCarried), a.answerBooted(box, nil))
			})
		}),
	}
	flags.add(command.Flags())
	return command
}

func (a *app) bootBundle(ctx context.Context, c *client.Client, flags *boxFlags, read *bundle.Reader) (box protocol.Box, _ error) {
	r, err := a.bootRequest(ctx, c, *flags)
	if err != nil {
		return box, err
	}
	archive, sink := io.Pipe()
	unpacked := make(chan error, 1)
	moved := &meter{screen: a.err, what: "importing"}
	go func() {
		err := read.Workspace(io.MultiWriter(sink, moved))
		unpacked <- err
		_ = sink.CloseWithError(err)
	}()
	upload, err := c.Upload(ctx, "", archive)
	_ = archive.Close()
	damage := <-unpacked
	if moved.clear(); protocol.CodeOf(damage) != "" || err == nil {
		err = damage
	}
	if err != nil {
		return box, err
	}
	r.Upload, r.Name = upload.ID, cmp.Or(r.Name, read.Name)
	r.CPUs, r.MemoryMB, r.User = cmp.Or(r.CPUs, read.CPUs), cmp.Or(r.MemoryMB, read.MemoryMB), cmp.Or(r.User, read.User)
	if r.ImageUpload == "" { // A name in a bundle is never a path here.
		r.Image = cmp.Or(r.Image, read.Image)
	}
	box, err = c.Boot(a.keyed(ctx, ""), r)
	switch code := protocol.CodeOf(err); {
	case code == protocol.CodeImageNotFound && r.Image == read.Image:
		return box, protocol.Errorf(code, "a bundle names its image and does not hold it: give that or another with --image", "%s", coded(err).Message)
	case code == protocol.CodeNameInUse:
		return box, protocol.Errorf(code, "give the new box another, with `berth env import FILE NAME`", "%s", coded(err).Message)
	}
	return box, err
}

// furnish gives a new box the blocks and the history, and returns what is left to do.
func (a *app) furnish(ctx context.Context, c *client.Client, box protocol.Box, contents bundle.Contents) (left []bundle.LeftOut) {
	for _, block := range contents.Blocks {
		entry := bundle.LeftOut{Kind: "approval of block", Name: block.Name, Remedy: "it is proposed; read it with `berth env approve`, and rebuild"}
		if _, err := c.ProposeBlock(ctx, protocol.ProposeRequest{Box: box.ID, Name: block.Name, Text: block.Text}); err != nil {
			entry.Kind, entry.Remedy = "block", coded(err).Message
		}
		left = append(left, entry)
	}
	if _, err := c.WriteFile(ctx, protocol.PathRequest{Box: box.ID, Path: importedHistory}, 0o600, bytes.NewReader(contents.History)); err != nil {
		left = append(left, bundle.LeftOut{Kind: "history", Remedy: coded(err).Message})
	}
	return left
}
