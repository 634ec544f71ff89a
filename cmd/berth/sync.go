package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/timespan"
)

const progressPoll = 200 * time.Millisecond

// syncStep is a request about pairings that answers with them.
type syncStep func(c *client.Client, ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error)

func (a *app) syncCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sync",
		Short: "Keep a folder and a box in step, both ways",
		Long: `Keep a folder of yours and one in a box in step, both ways. An edit on both sides keeps both, and is listed.

What .gitignore names is left out, and so is .git: berth apply brings the box's commits back.`,
		Example: "  berth sync start . dev\n  berth sync status\n  berth sync stop dev",
		Args:    takes(0, 0), RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	status := a.syncStepCommand("status", "Say how pairings stand: who holds them, since when, and what lifts that", false, (*client.Client).Pairings)
	status.Use, status.Aliases, status.Args = "status [BOX]", []string{"ls", "list"}, takes(0, 1)
	command.AddCommand(a.syncStartCommand(), status,
		a.syncStepCommand("flush", "Wake the box, and wait until all changes so far have been synced", true, a.flush),
		a.syncStepCommand("pause", "Hold the sync until you resume it", false, (*client.Client).PauseSync),
		a.syncStepCommand("resume", "Lift your own hold, and no other", true, (*client.Client).ResumeSync),
		a.syncResolveCommand(),
		a.syncStepCommand("stop", "End the pairing, and leave the files on both sides", false, (*client.Client).StopSync),
	)
	return command
}

func (a *app) syncStepCommand(name, short string, needsAgent bool, step syncStep) *cobra.Command {
	var r protocol.PairingRequest
	command := &cobra.Command{
		Use: name + " BOX", Short: short, Example: "  berth sync " + name + " dev", Args: takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) > 0 {
				r.Box = args[0]
			}
			if needsAgent {
				if err := reviveAgent(ctx, c, r); err != nil {
					return err
				}
			}
			pairings, err := step(c, a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(pairings, func() error { return a.showPairings(pairings) })
		}),
	}
	command.Flags().StringVar(&r.Device, "device", "", "only the pairing of `DEVICE`")
	return command
}

func (a *app) syncResolveCommand() *cobra.Command {
	var refill, accept bool
	command := a.syncStepCommand("resolve", "Decide how a sync goes on that has halted", true, func(c *client.Client, ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error) {
		choice := protocol.ChoiceRefill
		if accept {
			choice = protocol.ChoiceAccept
		}
		resolved, err := c.ResolveSync(ctx, protocol.ResolveRequest{PairingRequest: r, Choice: choice})
		if err != nil {
			return nil, err
		}
		flushed, err := a.flush(c, ctx, r)
		if protocol.CodeOf(err) == protocol.CodeSyncHeld {
			return resolved, nil
		}
		return flushed, err
	})
	command.Long = "A sync halts when its folder is emptied, missing or replaced on either side, since that may be a mistake or a drive that is away."
	command.Example = "  berth sync resolve dev --refill"
	command.Flags().BoolVar(&refill, protocol.ChoiceRefill, false, "copy back what is missing, and delete nothing")
	command.Flags().BoolVar(&accept, protocol.ChoiceAccept, false, "let the deletions through to the other side")
	command.MarkFlagsOneRequired(protocol.ChoiceRefill, protocol.ChoiceAccept)
	command.MarkFlagsMutuallyExclusive(protocol.ChoiceRefill, protocol.ChoiceAccept)
	return command
}

func (a *app) syncStartCommand() *cobra.Command {
	var r protocol.StartSyncRequest
	command := &cobra.Command{
		Use:   "start DIR BOX[:PATH]",
		Short: "Pair a folder with a box, and wait for the first sync",
		Long: `Pair a folder with the box's /workspace, or with PATH, and wait for the first sync. That merges the two, and deletes nothing.

Without --device, this machine becomes a device that may sync DIR, and its agent is started in the background.
For a pairing that is there already, it changes the settings that are given.`,
		Example: "  berth sync start . dev\n  berth sync start . dev --deliver auto --mirror\n  berth sync start '~/site' dev:/workspace/site --device desk",
		Args:    takes(2, 2),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.LocalDir = args[0]
			r.Box, r.RemoteDir, _ = strings.Cut(args[1], ":")
			if r.Ignore != nil {
				r.Ignore = slices.DeleteFunc(r.Ignore, func(pattern string) bool { return pattern == "" })
			}
			start := c.StartSync
			if r.Device == "" {
				start = func(keyed context.Context, r protocol.StartSyncRequest) (protocol.Pairing, error) {
					return startHere(ctx, keyed, c, r)
				}
			}
			paired, err := start(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			synced, err := a.flush(c, ctx, protocol.PairingRequest{Box: paired.Box, Device: paired.Device})
			if failure, failed := errors.AsType[*protocol.Error](err); failed {
				return protocol.Errorf(failure.Code, failure.Remedy, "the folder is paired, but %s", failure.Message)
			} else if err != nil {
				return err
			}
			return a.answer(synced[0], func() error { return a.showPairings(synced) })
		}),
	}
	flags := command.Flags()
	flags.StringVar(&r.Device, "device", "", "sync a folder of `DEVICE`, which must allow it, and not of this machine")
	flags.StringArrayVar(&r.Ignore, "ignore", nil, "also leave out `PATTERN`, written as in .gitignore; '' clears the earlier ones")
	either := func(yes, no string) func(string) (*bool, error) {
		return func(text string) (*bool, error) {
			if text != yes && text != no {
				return nil, errors.New("give " + yes + " or " + no)
			}
			return new(text == yes), nil
		}
	}
	flags.VarPF(parsed[*bool]{&r.Mirroring, either("true", "false")}, "mirror", "", "if `true`, also forward the box's ports to the device's localhost").NoOptDefVal = "true"
	flags.Var(parsed[*bool]{&r.Deliver, either("auto", "off")}, "deliver", "with `auto`, keep the branch berth-sync/BOX at the box's latest commit (default off)")
	return command
}

// startHere makes this machine a device that may sync the folder. If the pairing is refused, it may not after all.
func startHere(ctx, keyed context.Context, c *client.Client, r protocol.StartSyncRequest) (paired protocol.Pairing, err error) {
	if r.LocalDir, err = realDir(r.LocalDir); err != nil {
		return paired, err
	} else if info, err := os.Stat(r.LocalDir); err != nil || !info.IsDir() {
		return paired, protocol.Errorf(protocol.CodeFileNotFound, "make it first; the folder comes before the box", "there is no folder %s on this machine", r.LocalDir)
	}
	if _, err := c.Box(ctx, r.Box); err != nil {
		return paired, err
	}
	h, err := deviceHome()
	added := false
	if err == nil {
		_, err = h.ChangeSettings(ctx, func(s *deviceagent.Settings) error {
			added = s.Allow(r.LocalDir)
			return nil
		})
	}
	if err == nil {
		r.Device, err = thisDevice(ctx, c, h)
	}
	if err == nil {
		paired, err = c.StartSync(keyed, r)
	}
	if err != nil && added {
		_, _ = h.ChangeSettings(ctx, func(s *deviceagent.Settings) error { return forgetDirs(s, []string{r.LocalDir}) }) // the first error is the one to tell
	}
	return paired, err
}

// flush shows its progress on a terminal.
func (a *app) flush(c *client.Client, ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error) { //nolint:revive // it is a syncStep
	const what = "Copying files"
	if a.err.terminal {
		defer a.err.progress(what, 0, 0)
		defer timespan.Repeat(ctx, progressPoll, func(ctx context.Context) {
			if pairings, _ := c.Pairings(ctx, r); len(pairings) > 0 {
				a.err.progress(what, uint64(pairings[0].Done), uint64(pairings[0].Total))
			}
		})()
	}
	pairings, err := c.FlushSync(ctx, r)
	if err == nil && len(pairings) == 0 {
		err = protocol.Errorf(protocol.CodeNotPaired, "`berth sync start DIR BOX` makes another", "the pairing has ended")
	}
	return pairings, err
}
