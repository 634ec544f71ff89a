package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

// failedLines is how much of a failed step's output comes with the error.
const failedLines = 20

func (a *app) envBuildCommands() []*cobra.Command {
	ofBox := func(name, short, long string, work func(ctx context.Context, c *client.Client, box string) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " BOX", Short: short, Long: strings.TrimSpace(short + ".\n\n" + long), Example: "  berth env " + name + " dev", Args: takes(1, 1), ValidArgsFunction: completeBox,
			RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error { return work(ctx, c, args[0]) }),
		}
	}
	pin := func(pinned bool) func(context.Context, *client.Client, string) error {
		return func(ctx context.Context, c *client.Client, box string) error {
			return a.answerEnvironment(c.PinEnvironment(a.keyed(ctx, ""), protocol.PinRequest{Box: box, Pinned: pinned}))
		}
	}
	var unattended bool
	prepare := ofBox("prepare", "Build the approved blocks, without touching the box", "The build goes on if you leave.",
		func(ctx context.Context, c *client.Client, box string) error {
			return a.building(ctx, c, box, func() (protocol.Environment, error) {
				return c.PrepareEnvironment(a.keyed(ctx, ""), protocol.PrepareRequest{Box: box, Unattended: unattended})
			})
		})
	prepare.Flags().BoolVar(&unattended, "unattended", false, "skip a pinned box and blocks that were rolled back from, and try again later if there is no room")
	return []*cobra.Command{
		ofBox("status", "Say whether a box has its approved blocks", "", func(ctx context.Context, c *client.Client, box string) error {
			return a.answerEnvironment(c.Environment(ctx, box))
		}),
		ofBox("compose", "Print the Dockerfile of the approved blocks and its hash, as one line of JSON", "", func(ctx context.Context, c *client.Client, box string) error {
			composition, err := c.ComposeEnvironment(ctx, box)
			if err != nil {
				return err
			}
			return a.out.jsonLine(composition)
		}),
		prepare,
		ofBox("rebuild", "Restart a box on its approved blocks, which are built if need be",
			"The workspace and the homes are kept. Processes end, and whatever else was installed by hand is lost.\nIf the build fails, the box is not touched.",
			func(ctx context.Context, c *client.Client, box string) error {
				return a.building(ctx, c, box, func() (protocol.Environment, error) { return c.Rebuild(a.keyed(ctx, ""), box) })
			}),
		ofBox("rollback", "Restart a box on the image that it had before its latest rebuild", "The workspace and the homes stay as they are now.",
			func(ctx context.Context, c *client.Client, box string) error {
				done := a.err.busy("restarting")
				env, err := c.Rollback(a.keyed(ctx, ""), box)
				done()
				return a.answerEnvironment(env, err)
			}),
		ofBox("logs", "Print the commands of the latest build, and their output", "", a.showBuild),
		ofBox("pin", "Leave a box out of unattended preparation", "", pin(true)),
		ofBox("unpin", "Have a box's approved blocks prepared unasked again", "", pin(false)),
	}
}

func (a *app) answerEnvironment(env protocol.Environment, err error) error {
	if err != nil {
		return err
	}
	return a.answer(env, func() error {
		pairs := [][2]string{{"status", string(env.Status)}}
		add := func(name, value string, applies bool) {
			if applies && value != "" {
				pairs = append(pairs, [2]string{name, value})
			}
		}
		add("base", env.Base, true)
		add("running", env.RunningHash, true)
		add("approved", env.Hash, env.Hash != env.RunningHash)
		add("prepared", env.PreparedHash, true)
		for _, block := range env.Blocks {
			add("block", block.Name+": "+string(block.Status), true)
		}
		add("pinned", "it is not prepared unasked", env.Pinned)
		add("rolled back", "the approved blocks are not prepared unasked", env.RolledBack)
		add("next build", a.out.time(env.PrepareAt), !env.PrepareAt.IsZero())
		add("swap", "under way", env.Swapping)
		if build := env.Build; build != nil && build.Error != nil {
			add("last build", "failed: "+build.Error.Message, slices.ContainsFunc(env.Blocks, awaitsRebuild))
		} else if build != nil {
			add("build", "under way"+placeOf(build), build.State == protocol.Building)
		}
		if failure := env.RebuildError; failure != nil {
			add("swap", "failed: "+failure.Message, env.Build == nil || env.Build.Error == nil || env.Build.Error.Message != failure.Message)
		}
		return a.out.fields(pairs)
	})
}

func awaitsRebuild(block protocol.Block) bool {
	return block.Status == protocol.EnvironmentPending || block.Status == protocol.BlockRemoved
}

func placeOf(build *protocol.Build) string {
	if len(build.Steps) == 0 {
		return ""
	}
	step := build.Steps[len(build.Steps)-1]
	return fmt.Sprintf(", at line %d of %s", step.Line, step.Section)
}

// building shows on a terminal how far a build has come, and after a failure the end of its output.
func (a *app) building(ctx context.Context, c *client.Client, box string, work func() (protocol.Environment, error)) error {
	following, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	if a.err.terminal {
		follower.Go(func() { a.followBuild(following, c, box) })
	}
	env, err := work()
	stop()
	if follower.Wait(); protocol.CodeOf(err) == protocol.CodeBuildFailed && !a.json {
		a.showFailedStep(ctx, c, box)
	}
	return a.answerEnvironment(env, err)
}

func (a *app) followBuild(ctx context.Context, c *client.Client, box string) {
	defer fmt.Fprint(a.err, "\r\x1b[K")
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		doing := "restarting"
		if env, _ := c.Environment(ctx, box); env.Build != nil && env.Build.State == protocol.Building {
			doing = "building" + placeOf(env.Build)
		}
		fmt.Fprintf(a.err, "\r%s: %v\x1b[K", scrub.Line(doing), time.Since(began).Round(time.Second))
	}
}

// showFailedStep says nothing if it cannot, since the error names the command that shows more.
func (a *app) showFailedStep(ctx context.Context, c *client.Client, box string) {
	env, _ := c.Environment(ctx, box)
	if env.Build == nil || len(env.Build.Steps) == 0 {
		return
	}
	exec, _ := c.Exec(ctx, protocol.ExecQuery{Exec: env.Build.Steps[len(env.Build.Steps)-1].Exec})
	for _, output := range []protocol.Output{exec.Stdout, exec.Stderr} {
		if len(output.Data) > 0 {
			lines := strings.Split(strings.TrimSuffix(scrub.Text(string(output.Data)), "\n"), "\n")
			fmt.Fprintln(a.err, strings.Join(lines[max(0, len(lines)-failedLines):], "\n"))
		}
	}
}

func (a *app) showBuild(ctx context.Context, c *client.Client, box string) error {
	env, err := c.Environment(ctx, box)
	if err != nil {
		return err
	}
	return a.showExecs(ctx, c, func(yield func(protocol.Exec, error) bool) {
		for _, step := range cmp.Or(env.Build, &protocol.Build{}).Steps {
			if !yield(protocol.Exec{ID: step.Exec}, nil) {
				return
			}
		}
	})
}
