package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

func (a *app) deviceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "device",
		Short: "Enrol, run and command your own machines",
		Long: `A device is a machine of your own that runs berth's agent. It only dials out, and does only what its settings allow.

For a folder of this machine, berth sync start does all of this by itself.`,
		Example: "  berth device pair\n  berth device run --join 'URL' --allow-dir ~/code\n  berth device ls",
		Args:    takes(0, 0), RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.devicePairCommand(), a.deviceRunCommand(), a.deviceStopCommand(), a.deviceSetCommand(), &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List devices, with their pairings and boxes", Example: "  berth device ls",
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions, RunE: a.connected(a.listDevices),
	}, &cobra.Command{
		Use: "revoke DEVICE", Short: "End a device's key and its pairings; its folders stay", Example: "  berth device revoke laptop",
		Args: takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			device, err := c.RevokeDevice(a.keyed(ctx, ""), args[0])
			if err != nil {
				return err
			}
			return a.answer(device, func() error { return a.out.linef("%s is revoked", args[0]) })
		}),
	}, a.deviceCommandCommand(), a.deviceRebuildCommand())
	return command
}

func (a *app) devicePairCommand() *cobra.Command {
	var r protocol.PairRequest
	command := &cobra.Command{
		Use:     "pair",
		Short:   "Print a URL by which one machine can become your device",
		Example: "  berth device pair\n  berth device pair --ttl 1h",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			invitation, err := c.PairDevice(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			if server := otherServer(); server != "" { // as it is known to be reached from outside
				_, token, _ := strings.Cut(invitation.JoinURL, "#")
				invitation.JoinURL = server + "/#" + token
			}
			return a.answer(invitation, func() error {
				if a.err.terminal {
					_ = a.err.linef("On the machine, run `berth device run --allow-dir DIR --join` with this URL. It works once, and expires %s.", a.err.time(invitation.ExpiresAt))
				}
				return a.out.linef("%s", invitation.JoinURL)
			})
		}),
	}
	command.Flags().Var(parsed[int64]{&r.TTLMs, parseMillis}, "ttl", "let it expire after `DURATION` (default 10m)")
	return command
}

func (a *app) listDevices(ctx context.Context, c *client.Client, _ []string) error {
	devices, err := c.Devices(ctx)
	if err != nil {
		return err
	}
	return a.answer(devices, func() error {
		if len(devices) == 0 && a.out.terminal {
			return a.out.linef("No devices. `berth device pair` invites one, and `berth sync start` enrols this machine.")
		}
		rows := make([][]string, len(devices))
		for i, device := range devices {
			state, boxes := "offline", device.BoxesProblem
			if device.Online {
				state = "online"
			}
			if device.Switches != nil && !device.Switches.ListBoxes {
				boxes = "not allowed"
			} else if device.Switches != nil && boxes == "" {
				boxes = strconv.Itoa(len(device.Boxes))
			}
			hostsAs := "-"
			if device.Switches != nil && device.Switches.ManageBoxes {
				hostsAs = a.briefly(devicePrefix + device.Fingerprint)
			}
			rows[i] = []string{device.Name, device.ID, device.Owner, state, device.Platform, strconv.Itoa(len(device.Pairings)), boxes, hostsAs}
		}
		return a.out.table([]string{"NAME", "ID", "OWNER", "STATE", "PLATFORM", "PAIRINGS", "OWN BOXES", "HOSTS AS"}, rows)
	})
}

func (a *app) deviceCommandCommand() *cobra.Command {
	var r protocol.DeviceCommandRequest
	command := &cobra.Command{
		Use:   "command DEVICE NAME",
		Short: "Give one of your devices a command",
		Long: `Give one of your devices one of these commands. Without --box, one that needs none covers all of its pairings.

  mirror-on, mirror-off           Forward the ports that the box listens on to the device's localhost, or stop
  mirror-ignore, mirror-unignore  Leave one port out, or take it in again; needs --box and --port
  sync-pause, sync-resume         Place or lift the owner's hold
  sync-install                    Pair it with a box, by default your only one; takes --mode and --dir
  sync-unpair                     End a pairing, and leave its folder; needs --box
  sync-clean                      Delete the ignored leftovers in folders that the box has deleted
  dev-restart, dev-rebuild        Run what the device's own settings name; a rebuild goes on by itself
  dev-rebuild-log                 Show the end of the rebuild's output, and how it stands

The exit status is 1 unless the reply is ok. A command for a device that does not answer is never run later.`,
		Example: "  berth device command laptop mirror-on\n  berth device command laptop sync-install --box dev --dir '~/code/site'",
		Args:    takes(2, 2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Device, r.Command = args[0], args[1]
			done := a.err.busy("Waiting for the device")
			reply, err := c.CommandDevice(a.keyed(ctx, ""), r)
			if done(); err == nil {
				err = a.answer(reply, func() error { return a.showReply(reply) })
			}
			if err == nil && !reply.OK {
				return &exit{status: statusFailure}
			}
			return err
		}),
	}
	text := func(given string) (*string, error) { return &given, nil }
	flags := command.Flags()
	flags.Var(parsed[*string]{&r.Box, text}, "box", "the `BOX` whose pairing is meant")
	flags.Var(parsed[*int]{&r.Port, func(given string) (*int, error) {
		port, err := strconv.Atoi(given)
		if err != nil {
			return nil, errors.New("give a number from 1 to 65535")
		}
		return &port, nil
	}}, "port", "the `PORT` in the box")
	flags.StringVar((*string)(&r.Mode), "mode", "", fmt.Sprintf("the `MODE`: %s, the default, or %s for ports alone", events.ModeSync, events.ModeMirror))
	flags.Var(parsed[*string]{&r.LocalDir, text}, "dir", "the `DIR` on the device (default: one named after the box, in its first allowed folder)")
	return command
}

func (a *app) showReply(reply protocol.DeviceReply) error {
	if output := strings.TrimSuffix(reply.Output, "\n"); output != "" {
		if _, err := io.WriteString(a.out, scrub.Text(output)+"\n"); err != nil {
			return err
		}
	}
	switch {
	case reply.Refused:
		return a.err.linef("refused: %s", reply.Message)
	case !reply.OK:
		return a.err.linef("failed: %s", reply.Message)
	}
	return a.out.linef("%s", reply.Message)
}
