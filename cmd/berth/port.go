package main

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/timespan"
)

func (a *app) portCommands() []*cobra.Command {
	return []*cobra.Command{a.exposeCommand(), {
		Use:     "ports BOX",
		Short:   "List a box's exposed ports",
		Example: "  berth ports dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			ports, err := c.Ports(ctx, args[0])
			if err != nil {
				return err
			}
			return a.answer(ports, func() error { return a.printPorts(ports) })
		}),
	}, {
		Use:     "unexpose BOX PORT",
		Short:   "Close a port, end its tokens and cut its connections",
		Example: "  berth unexpose dev 3000",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			port, err := portArgument(args[1])
			if err != nil && args[1] != "0" { // which stands for all ports of a box that exposes them all
				return err
			}
			left, err := c.ClosePort(a.keyed(ctx, ""), protocol.ClosePortRequest{Box: args[0], Port: port})
			if err != nil {
				return err
			}
			return a.answer(left, func() error { return a.out.linef("port %d of %s is not exposed", port, args[0]) })
		}),
	}}
}

func (a *app) exposeCommand() *cobra.Command {
	var r protocol.ExposeRequest
	command := &cobra.Command{
		Use:   "expose BOX PORT",
		Short: "Print a URL for a port of a box",
		Long: `Print a URL for a port of a box, on which a program speaks HTTP. It may listen on the box's loopback alone.

The URL holds a new token for that port, which is shown only this once. A browser can open it as it is. For programs,
--json gives the URL without the token, and the headers to send. Earlier tokens stay valid until the port is closed.`,
		Example: "  berth expose dev 3000\n  berth expose dev 3000 --json\n  berth expose dev 8080 --public",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			r.Box = args[0]
			if r.Port, err = portArgument(args[1]); err != nil {
				return err
			}
			exposure, err := c.Expose(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(exposure, func() error {
				if a.err.terminal && r.Public {
					_ = a.err.linef("Anyone who can reach the server can visit this port.")
				} else if a.err.terminal {
					_ = a.err.linef("Whoever has this URL can visit the port. It is shown only this once.")
				}
				return a.out.linef("%s", exposure.BrowserURL)
			})
		}),
	}
	command.Flags().BoolVar(&r.Public, "public", false, "let in anyone who can reach the server; without it, a public port becomes private again")
	return command
}

func portArgument(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, usagef("%.40q is not a port: give a number from 1 to 65535", text)
	}
	return int(port), nil
}

func (a *app) printPorts(ports []protocol.Port) error {
	if len(ports) == 0 && a.out.terminal {
		return a.out.linef("No exposed ports. `berth expose` opens one.")
	}
	rows := make([][]string, len(ports))
	for i, port := range ports {
		access := "private"
		if port.Public {
			access = "public"
		}
		rows[i] = []string{strconv.Itoa(port.Port), access, strconv.Itoa(port.Tokens), a.out.time(port.ExposedAt), port.ExposedBy, port.URL}
	}
	return a.out.table([]string{"PORT", "ACCESS", "TOKENS", "SINCE", "BY", "URL"}, rows)
}

func addPortServerFlags(flags *pflag.FlagSet, config *berth.PortConfig) {
	flags.StringVar(&config.Domain, "port-domain", "", "serve exposed ports as PORT-ID.`DOMAIN`; behind a proxy, give https://DOMAIN[:PORT] (default localhost)")
	flags.Var(parsed[time.Duration]{&config.Timeout, timespan.Parse}, "port-timeout", "cut a connection to an exposed port that is silent for `DURATION` (default 10m)")
}
