package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/ident"
)

const (
	// agentWait outlasts the longest pause between an agent's tries to connect.
	agentWait = 30 * time.Second
	agentPoll = 5 * time.Millisecond
)

func deviceHome() (deviceagent.Home, error) {
	dir, err := home.Find("")
	return deviceagent.Home{Dir: dir}, err
}

func onDevice(work func(ctx context.Context, h deviceagent.Home) error) func(*cobra.Command, []string) error {
	return standalone(func(ctx context.Context, _ []string) error {
		h, err := deviceHome()
		if err != nil {
			return err
		}
		return work(ctx, h)
	})
}

func (a *app) deviceRunCommand() *cobra.Command {
	var join, name string
	var allowed []string
	var background bool
	var given deviceagent.Settings
	var command *cobra.Command
	command = &cobra.Command{
		Use:   "run",
		Short: "Be a device, until interrupted",
		Long: `Run the device agent in the foreground. It connects again by itself, and ends once the device has been revoked.

The first time, --join enrols this machine; without it, the machine becomes your device at the server that commands use.
Its key and settings are kept in the folder device of BERTH_HOME.`,
		Example: "  berth device run --join 'URL' --name laptop --allow-dir ~/code\n  berth device run --manage-boxes\n  berth device run",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onDevice(func(ctx context.Context, h deviceagent.Home) error {
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // whoever reads the output may leave
			self, err := os.Executable()
			if switched := command.Flags().Changed(manageBoxesFlag); err == nil && (switched || len(allowed) > 0) {
				_, err = h.ChangeSettings(ctx, func(s *deviceagent.Settings) error {
					takeGiven(command.Flags(), given, s)
					return allowDirs(s, allowed)
				})
			} else if err == nil {
				_, err = h.Settings()
			}
			if err == nil && !background {
				err = a.enrolToRun(ctx, h, join, name)
			}
			if err != nil {
				return err
			}
			return deviceagent.Run(ctx, deviceagent.Config{
				Home: h, Logger: slog.New(slog.NewTextHandler(a.err, nil)), Rebuilder: []string{self, "device", "rebuild"}, UntilIdle: background,
				Version: berth.Version(),
			})
		}),
	}
	flags := command.Flags()
	flags.StringVar(&join, "join", "", "enrol with the `URL` from berth device pair")
	flags.StringVar(&name, "name", "", "enrol as `NAME` (default: the host's name)")
	flags.StringArrayVar(&allowed, "allow-dir", nil, "from now on, allow syncing and mounting `DIR` and the folders in it")
	flags.BoolVar(&given.ManageBoxes, manageBoxesFlag, false, "from now on, "+manageBoxesUsage)
	flags.BoolVar(&background, backgroundFlag, false, "end once nothing is paired")
	flags.Lookup(backgroundFlag).Hidden = true
	return command
}

func (a *app) enrolToRun(ctx context.Context, h deviceagent.Home, join, name string) error {
	if join != "" {
		server, token, err := deviceagent.SplitJoinURL(join)
		if err == nil {
			_, err = enrol(ctx, h, server, token, name)
		}
		return err
	}
	if identity, err := h.Identity(); err != nil || identity.ID != "" {
		return err
	}
	c, err := a.newClient()
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = enrolSelf(ctx, c, h, name)
	return err
}

// enrol finds a name that is free, unless one is given.
func enrol(ctx context.Context, h deviceagent.Home, server, token, name string) (deviceagent.Identity, error) {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	host = strings.Trim(regexp.MustCompile(`[^A-Za-z0-9]+`).ReplaceAllString(host, "-"), "-")
	host = cmp.Or(host[:min(len(host), 50)], "device")
	identity, err := h.Enrol(ctx, server, token, cmp.Or(name, host))
	if name == "" && protocol.CodeOf(err) == protocol.CodeNameInUse {
		return h.Enrol(ctx, server, token, host+"-"+ident.New()[:4])
	}
	return identity, err
}

func enrolSelf(ctx context.Context, c *client.Client, h deviceagent.Home, name string) (deviceagent.Identity, error) {
	invitation, err := c.PairDevice(ctx, protocol.PairRequest{})
	if err != nil {
		return deviceagent.Identity{}, err
	}
	_, token, _ := strings.Cut(invitation.JoinURL, "#")
	return enrol(ctx, h, otherServer(), token, name)
}

func findDevice(ctx context.Context, c *client.Client, id string) (protocol.Device, error) {
	devices, err := c.Devices(ctx)
	if i := slices.IndexFunc(devices, func(d protocol.Device) bool { return d.ID == id }); i >= 0 {
		return devices[i], err
	}
	return protocol.Device{}, err
}

// thisDevice returns the id of this machine as a device that is online. It enrols it and starts its agent if need be.
func thisDevice(ctx context.Context, c *client.Client, h deviceagent.Home) (string, error) {
	unlock, err := h.LockSetup(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	identity, err := h.Identity()
	var device protocol.Device
	if err == nil && identity.ID != "" {
		device, err = findDevice(ctx, c, identity.ID)
	}
	switch {
	case err != nil || device.Online:
		return identity.ID, err
	case device.ID != "":
	case identity.ID != "" && !h.Revoked(ctx, identity):
		return "", protocol.Errorf(protocol.CodeDeviceNotFound, "give each server and token a BERTH_HOME of its own, or delete "+h.Path(home.Device),
			"this machine is device %s of another server or another person", identity.Name)
	default:
		if _, err := h.Stop(ctx); err != nil {
			return "", err
		}
		if identity, err = enrolSelf(ctx, c, h, ""); err != nil {
			return "", err
		}
	}
	return identity.ID, startAgent(ctx, c, h, identity.ID)
}

// startAgent returns once the device is online.
func startAgent(ctx context.Context, c *client.Client, h deviceagent.Home, id string) error {
	failed := func(why any) error {
		return protocol.Errorf(protocol.CodeDeviceUnreachable, "see "+h.LogPath()+", or run `berth device run` to watch it", "this machine's agent is not connected: %v", why)
	}
	ended := make(chan error, 1)
	if !h.Running() {
		agent, err := spawnAgent(h)
		if err != nil {
			return failed(err)
		}
		go func() { ended <- agent.Wait() }()
	}
	for late, wait := time.After(agentWait), agentPoll; ; wait = min(wait+wait/4, time.Second/4) {
		if device, err := findDevice(ctx, c, id); err != nil || device.Online {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ended:
			if !h.Running() {
				return failed("it has ended")
			}
		case <-late:
			return failed("it cannot reach the server")
		}
	}
}

func spawnAgent(h deviceagent.Home) (*exec.Cmd, error) {
	agent, started, err := inBackground(h.Dir, h.LogPath(), "device", "run")
	if err != nil {
		return nil, err
	}
	defer started()
	agent.Env = append(agent.Env, "BERTH_TOKEN=") // it acts by its own key
	return agent, agent.Start()
}

// reviveAgent starts this machine's agent if one of the pairings waits for it, as after a reboot.
func reviveAgent(ctx context.Context, c *client.Client, r protocol.PairingRequest) error {
	h, err := deviceHome()
	identity, _ := h.Identity()
	if err != nil || identity.ID == "" {
		return nil // a machine that is no device can still manage the pairings of others
	}
	pairings, err := c.Pairings(ctx, r)
	if err != nil || !slices.ContainsFunc(pairings, func(p protocol.Pairing) bool { return p.Device == identity.ID }) {
		return err
	}
	_, err = thisDevice(ctx, c, h)
	return err
}

func (a *app) deviceStopCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop", Short: "End this machine's agent; its pairings wait for the next", Example: "  berth device stop",
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onDevice(func(ctx context.Context, h deviceagent.Home) error {
			ran, err := h.Stop(ctx)
			if err != nil {
				return err
			}
			return a.answer(map[string]bool{"stopped": ran}, func() error {
				if !ran {
					return a.out.linef("no agent is running")
				}
				return a.out.linef("the agent has stopped")
			})
		}),
	}
}

// deviceRebuildCommand is the process in which a rebuild outlives the agent.
func (a *app) deviceRebuildCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rebuild", Short: "Run the rebuild for an agent", Example: "  berth device rebuild", Hidden: true, Args: takes(0, 0),
		RunE: onDevice(func(ctx context.Context, h deviceagent.Home) error { return deviceagent.Rebuild(ctx, h, os.Stdout) }),
	}
}
