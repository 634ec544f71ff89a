package main

import (
	"cmp"
	"context"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
)

// savedArtifact is the answer of workflow artifact.
type savedArtifact struct {
	protocol.RunArtifact
	To string `json:"to"`
}

func (a *app) workflowArtifactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "artifact RUN NAME [DEST]",
		Short: "Save a file or folder that a run has kept",
		Long: `Save a file or folder that a copy step has kept, and print its path.

If DEST is a folder, as it is by default, the artifact goes inside it under its name.
A - stands for standard output, where a folder comes as a tar archive.`,
		Example: "  berth workflow artifact k3v9 report.html\n  berth workflow artifact k3v9 dist ./out\n  berth workflow artifact k3v9 review.txt - | less",
		Args:    takes(2, 3), ValidArgsFunction: completing(recentRuns),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			// So that an interrupted copy takes its half-written file along.
			ctx, stop := untilInterrupted(ctx)
			defer stop()
			return unlessInterrupted(ctx, hostFailure(a.saveArtifact(ctx, c, args[0], args[1], cmp.Or(append(args[2:], ".")...))))
		}),
	}
}

func (a *app) saveArtifact(ctx context.Context, c *client.Client, ref, name, destination string) error {
	run, err := c.WorkflowRun(ctx, protocol.RunQuery{Run: ref})
	if err != nil {
		return err
	}
	at := slices.IndexFunc(run.Artifacts, func(artifact protocol.RunArtifact) bool { return artifact.Name == name })
	if at < 0 {
		return protocol.Errorf(protocol.CodeFileNotFound, "`berth workflow show "+run.ID+"` lists its artifacts", "run %s has no artifact %.70q", run.ID, name)
	}
	saved := savedArtifact{run.Artifacts[at], destination}
	if destination == standardStream && saved.Tree && a.out.terminal {
		return usagef("a folder comes as a tar archive; send it to a pipe, or name a folder to unpack it in")
	}
	content, err := c.ReadArtifact(ctx, run.ID, name)
	if err != nil {
		return err
	}
	defer content.Close()
	if destination == standardStream {
		return a.out.stream(content)
	}
	if saved.To = placeOnHost(destination, nameInside(name), saved.Tree); saved.Tree {
		err = tartree.Unpack(content, saved.To)
	} else {
		err = tartree.WriteFile(saved.To, 0o644|fs.FileMode(saved.Mode&0o111), content)
	}
	if err != nil {
		return err
	}
	return a.answer(saved, func() error { return a.out.linef("%s", saved.To) })
}
