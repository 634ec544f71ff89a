package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/crashpoint"
)

// broughtBack is the answer of apply.
type broughtBack struct {
	Box string `json:"box"`
	Dir string `json:"dir,omitempty"`
	changes.Applied
	changes.Summary
}

func (a *app) applyCommand() *cobra.Command {
	var request changes.Request
	var dir string
	command := &cobra.Command{
		Use:   "apply BOX",
		Short: "Bring a box's work back as a branch or a patch",
		Long: `Bring a box's work back as a branch in the repository that was copied: the commits made in the box, and on top one
commit of what was left uncommitted. A folder that is no repository gets a patch.

Your files change only with --checkout, and your index and HEAD never do. A conflict changes nothing.
Nothing from the box is run, and neither are your own hooks.`,
		Example:           "  berth apply fix --branch fix\n  berth apply fix --checkout\n  berth apply fix --patch fix.patch",
		Args:              takes(1, 1),
		ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if request.Patch == standardStream {
				return usagef("--patch takes a file; `berth diff` writes the patch to standard output")
			}
			box, err := c.Box(ctx, args[0])
			if err != nil {
				return err
			}
			syncs, err := syncsHere(ctx, c)
			if err != nil {
				return err
			}
			result := broughtBack{Box: box.ID}
			if result.Dir, err = folderForWork(box, syncs, dir, request); err != nil {
				return err
			}
			err = a.withWork(ctx, c, box, result.Dir, func(work *changes.Work) error {
				defer a.err.busy("Applying")()
				release, err := holdSyncs(ctx, c, syncs, result.Dir)
				defer release()
				crashpoint.Reach("apply.held")
				if err == nil && a.json {
					err = work.CountLines()
				}
				if err == nil {
					result.Applied, err = work.Apply(request)
				}
				result.Summary = work.Summary
				return err
			})
			if err != nil {
				return err
			}
			// Work that exists only in the box must keep its restore point safe from low disk.
			if result.Complete {
				if _, err := c.MarkApplied(a.keyed(ctx, ""), box.ID); err != nil {
					result.Notes = append(result.Notes, "the work is back, but the server has not recorded that: "+coded(err).Message)
				}
			}
			return a.answer(result, func() error { return a.showApplied(labelOf(box), result) })
		}),
	}
	flags := command.Flags()
	flags.StringVar(&request.Branch, "branch", "", "make the branch `NAME` (default berth/BOX)")
	flags.StringVar(&request.Patch, "patch", "", "write a patch to `FILE`, and make no branch unless --branch is given")
	flags.BoolVar(&request.Checkout, "checkout", false, "also merge the changes into your working files")
	flags.StringVar(&dir, "dir", "", "apply to the folder `DIR` (default the one that was copied, or is synced)")
	return command
}

// folderForWork returns the absolute folder to apply to, or nothing if the box has none or a patch can do without.
func folderForWork(box protocol.Box, syncs []protocol.Pairing, given string, r changes.Request) (string, error) {
	dir := cmp.Or(given, box.CopiedFrom)
	for _, p := range syncs {
		if dir == "" && p.Box == box.ID && p.RemoteDir == "/workspace" {
			dir = p.LocalDir
		}
	}
	switch {
	case folderIfHere(dir) != "":
		return filepath.Abs(dir)
	case dir == "", given == "" && r.Patch != "" && r.Branch == "" && !r.Checkout:
		return "", nil
	}
	return "", protocol.Errorf(protocol.CodeFileNotFound, "name the folder with --dir, or write a patch with --patch", "there is no folder %s on this machine", dir)
}

func (a *app) showApplied(box string, r broughtBack) (err error) {
	say := func(format string, args ...any) { err = errors.Join(err, a.out.linef(format, args...)) }
	if len(r.Files) == 0 && len(r.Commits) == 0 {
		say("Box %s has no changes to apply", box)
	}
	files := numberOf(len(r.Files), "changed file")
	if r.Branch != "" {
		say("Branch %s in %s is at %.12s: %s, %s made in the box", r.Branch, r.Dir, r.Commit, files, numberOf(len(r.Commits), "commit"))
	}
	for _, side := range r.OtherBranches {
		say("Branch %s is at %.12s, from the box's %s", side.Name, side.Commit, side.From)
	}
	if r.Patch != "" {
		say("Wrote %s to %s, which `git apply` takes", files, r.Patch)
	}
	if r.CheckedOut {
		say("Merged %s into %s", files, r.Dir)
	}
	return errors.Join(err, a.showLeftOut(r.Summary))
}
