package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/memcap"
)

const readingLog = "reading the log"

func (a *app) serveCommand() *cobra.Command {
	var config berth.Config
	var background bool
	var certFile, keyFile string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long: `Run the server of BERTH_HOME in the foreground, until it is interrupted or stopped. Boxes keep running after that.

Other commands start a server in the background when there is none, so this is for service managers and for watching.`,
		Example: "  berth serve\n  berth serve --listen 127.0.0.1:7420\n" +
			"  berth serve --listen :7420 --nats-listen :4222 --tls-cert cert.pem --tls-key key.pem\n" +
			"  berth serve --join URL --node build-3 --node-label zone=b",
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: standalone(func(ctx context.Context, _ []string) (err error) {
			if (certFile == "") != (keyFile == "") {
				return usagef("give both --tls-cert and --tls-key")
			}
			if n := config.NATS; n.URL == "" && (n.Credentials != "" || n.CAFile != "" || len(n.Monitors) > 0 || n.AssumeFsync) {
				return usagef("--nats-creds, --nats-ca, --nats-monitor and --assume-fsync need --nats")
			}
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			// Whoever reads the output may leave. Ignoring the signal instead would be inherited by boxes.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			memcap.TellCollector()
			config.Logger = slog.New(slog.NewTextHandler(a.err, nil))
			if certFile != "" {
				if config.TLS, err = berth.LoadTLS(certFile, keyFile, config.Logger); err != nil {
					return err
				}
			}
			if background {
				return a.serveInBackground(ctx, config)
			}
			return a.serveInForeground(ctx, config)
		}),
	}
	command.Flags().StringVar(&config.Listen, "listen", "127.0.0.1:0", "the `ADDR` of the HTTP API, which needs TLS beyond loopback; port 0 picks a free one and keeps it")
	command.Flags().StringVar(&config.NATSListen, "nats-listen", "", "the `ADDR` of the NATS door (default: the host of --listen, and port 0)")
	command.Flags().StringVar(&certFile, "tls-cert", "", "serve TLS at both doors with the certificate chain in this PEM `FILE`; a renewal needs no restart")
	command.Flags().StringVar(&keyFile, "tls-key", "", "the PEM `FILE` with the certificate's private key")
	bounds := &config.Capacity
	command.Flags().Var(parsed[int]{&bounds.Boxes, parseCount}, "max-boxes", "let at most `N` boxes have processes at once (default 1024)")
	command.Flags().Var(parsed[int64]{&bounds.MemoryMB, parseMemory}, "max-memory", "let the memory limits of those add up to `SIZE` (default: the machine's memory)")
	command.Flags().Var(parsed[float64]{&bounds.CPUs, parseCPUs}, "max-cpus", "let their processor limits add up to `N` (default: 8 for each of the machine's)")
	addFleetFlags(command.Flags(), &config)
	addEgressServerFlags(command.Flags(), &config.Egress)
	addPortServerFlags(command.Flags(), &config.Ports)
	command.Flags().BoolVar(&background, backgroundFlag, false, "report the start to the command that asked for it")
	command.Flags().Lookup(backgroundFlag).Hidden = true
	return command
}

func addFleetFlags(flags *pflag.FlagSet, config *berth.Config) {
	fleet, nats := &config.Fleet, &config.NATS
	flags.StringVar(&fleet.Join, "join", "", "join a fleet with the `URL` that berth node invite has printed")
	flags.StringVar(&fleet.Name, "node", "", "the `NAME` to join under (default: the role and a number)")
	flags.StringVar(&fleet.Listen, "fleet-listen", "", "the `ADDR` at which other nodes reach this server; it takes the next port too")
	flags.StringToStringVar(&fleet.Labels, "node-label", nil, "a label, as `K=V`, by which boots can choose this node")
	flags.StringVar(&nats.URL, "nats", "", "keep the log on the NATS cluster at `URL`, with commas between its servers")
	flags.StringVar(&nats.Credentials, "nats-creds", "", "the .creds `FILE` for that cluster")
	flags.StringVar(&nats.CAFile, "nats-ca", "", "the PEM `FILE` with the certificates to trust for it")
	flags.StringSliceVar(&nats.Monitors, "nats-monitor", nil, "the `URL` of each of its servers' monitoring (default: port 8222)")
	flags.BoolVar(&nats.AssumeFsync, "assume-fsync", false, "do not check that the cluster of --nats syncs every write")
}

func (a *app) serveInForeground(ctx context.Context, config berth.Config) error {
	config.Progress = func(done, total uint64) { a.err.progress(readingLog, done, total) }
	server, err := berth.Start(ctx, config)
	if err != nil {
		return err
	}
	home.Dir(server.Home()).MarkBackground(false)
	if err := a.announce(ctx, server); err != nil {
		config.Logger.Warn("the start could not be announced", "error", err)
	}
	return serveUntilStopped(ctx, server)
}

func (a *app) announce(ctx context.Context, server *berth.Server) error {
	if !a.json && server.URL() == "" {
		return a.out.linef("berth is hosting boxes in %s, as a worker", server.Home())
	} else if !a.json {
		return a.out.linef("berth is serving %s at %s and %s", server.Home(), server.URL(), server.NATSURL())
	}
	c, err := client.New(client.Options{Home: server.Home()})
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	return a.out.jsonLine(status)
}

// serveInBackground tells its starter how things go, which is all that it ever writes to standard output.
func (a *app) serveInBackground(ctx context.Context, config berth.Config) error {
	config.Progress = func(done, total uint64) { _ = a.out.jsonLine(startNews{Done: done, Total: total}) }
	server, err := berth.Start(ctx, config)
	if err != nil {
		_ = a.out.jsonLine(startNews{Error: coded(err)})
		return err
	}
	home.Dir(server.Home()).MarkBackground(true)
	config.Logger.Info("serving", "url", server.URL(), "nats", server.NATSURL(), "pid", os.Getpid(), "version", berth.Version())
	_ = a.out.jsonLine(startNews{Ready: true})
	return serveUntilStopped(ctx, server)
}

func serveUntilStopped(ctx context.Context, server *berth.Server) error {
	select {
	case <-ctx.Done():
	case <-server.StopRequested():
	}
	// First, so that clients which lose their connection know that this is no crash.
	home.Dir(server.Home()).MarkBackground(false)
	return server.Close()
}
