package logstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// minPayload is the largest commit with room for its header.
const minPayload = events.MaxCommitSize + 1<<10

// ExternalConfig says how to reach a NATS cluster that somebody else runs.
type ExternalConfig struct {
	// URL is one or more, separated by commas. Each may hold a user and password, or a token.
	URL string
	// Credentials is the path of a .creds file, and CAFile that of the roots to trust, for NATS and for its monitoring.
	Credentials, CAFile string
	// MonitorURLs are the servers' monitoring endpoints. The default is port 8222 of each server's host.
	MonitorURLs []string
	// AssumeFsync takes the operator's word that every server syncs every write.
	AssumeFsync bool
	Logger      *slog.Logger
}

// External is an engine.Log on a stock NATS cluster.
type External struct {
	cluster
	config ExternalConfig
	given  []*url.URL
}

// Connect reaches the cluster and refuses one that could lose a commit. From then on it reconnects for ever.
func Connect(ctx context.Context, config ExternalConfig) (_ *External, err error) {
	x := &External{config: config}
	x.readElsewhere = x.readBySampling
	if x.given, err = parseURLs(config.URL, "--nats", "nats", "tls", "ws", "wss"); err != nil {
		return nil, err
	}
	options := []nats.Option{nats.Name("berth engine"), nats.Timeout(patience), logErrors(config.Logger)}
	if config.Credentials != "" {
		options = append(options, nats.UserCredentials(config.Credentials))
	}
	if config.CAFile != "" {
		options = append(options, nats.RootCAs(config.CAFile))
	}
	var addresses, hosts []string
	for _, address := range x.given {
		addresses, hosts = append(addresses, address.String()), append(hosts, address.Host)
	}
	x.conn, err = nats.Connect(strings.Join(addresses, ","), append(options,
		nats.MaxReconnects(-1), nats.ReconnectWait(askAgain), nats.IgnoreAuthErrorAbort(),
		// A commit that waited in a buffer would be sent long after its caller had given up.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(routePingInterval), nats.MaxPingsOutstanding(routePings),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				config.Logger.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) { config.Logger.Info("reconnected to NATS", "server", conn.ConnectedServerName()) }),
	)...)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeUnavailable, "check that NATS runs there, and check the credentials and the CA file",
			"cannot connect to NATS at %s: %v", strings.Join(hosts, ", "), err)
	}
	if err := x.admit(ctx); err != nil {
		x.conn.Close()
		return nil, err
	}
	return x, nil
}

// parseURLs never quotes its input, which may hold a password. The first scheme is the default.
func parseURLs(list, flag string, schemes ...string) (urls []*url.URL, err error) {
	for i, text := range strings.Split(list, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = schemes[0] + "://" + text
		}
		address, err := url.Parse(text)
		// A slash in a password would turn its first part into the host, which messages name.
		if err != nil || address.Hostname() == "" || !slices.Contains(schemes, address.Scheme) || address.User == nil && strings.Contains(text, "@") {
			return nil, protocol.Errorf(protocol.CodeUsage,
				fmt.Sprintf("write it as %s://[USER:PASSWORD@]HOST:PORT, with special characters of the password percent-encoded", schemes[0]),
				"URL %d of %s is malformed", i+1, flag)
		}
		urls = append(urls, address)
	}
	return urls, nil
}

func unfit(remedy, format string, args ...any) error {
	return protocol.Errorf(protocol.CodeCannotEnforce, remedy, format, args...)
}

func payloadTooSmall(name string, size int64) error {
	return unfit("set max_payload to 1MB or more on every NATS server",
		"NATS server %s takes messages of up to %d bytes, and a commit needs %d", name, size, minPayload)
}

// admit checks the server, and the stream and its holders if there is one. It waits out an election.
func (x *External) admit(ctx context.Context) error {
	if has, _ := x.conn.ConnectedServerJetStream(); !has {
		return unfit("start every NATS server with JetStream enabled", "NATS server %s has no JetStream", x.conn.ConnectedServerName())
	}
	if x.conn.MaxPayload() < minPayload {
		return payloadTooSmall(x.conn.ConnectedServerName(), x.conn.MaxPayload())
	}
	info, err := x.infoAfterElection(ctx)
	var refusal *server.ApiError
	switch {
	case errors.Is(err, ErrNoStream):
		// Any of them may be given a replica.
		return x.checkSync(ctx, nil)
	case errors.As(err, &refusal) && !errors.Is(err, errNoQuorum):
		return unfit("enable JetStream for this user's account", "NATS refuses to show stream %s: %v", StreamName, err)
	case err != nil:
		return protocol.Errorf(protocol.CodeUnavailable,
			"start a majority of the NATS servers, and let this user publish to $JS.API.> and "+logSubject+" and subscribe to _INBOX.>",
			"JetStream does not answer: %v", err)
	}
	if fault := faultOf(info.Config); fault != "" {
		return unfit("correct that with `nats stream edit "+StreamName+"`, or give berth a NATS account of its own",
			"stream %s could lose or change commits: %s", StreamName, fault)
	}
	return x.checkSync(ctx, info)
}

func (x *External) infoAfterElection(ctx context.Context) (*server.StreamInfo, error) {
	info, err := x.info(ctx)
	for end := time.Now().Add(2 * changeTimeout); errors.Is(err, errNoQuorum) && time.Now().Before(end); {
		info, err = x.info(ctx)
	}
	return info, err
}

// faultOf names a setting that a log cannot live with.
func faultOf(c server.StreamConfig) string {
	for _, rule := range []struct {
		broken bool
		fault  string
	}{
		{c.Storage != server.FileStorage, "it is kept in memory"},
		{c.PersistMode == server.AsyncPersistMode, "it is written asynchronously"},
		{c.Retention != server.LimitsPolicy, "it drops what was consumed"},
		{c.MaxAge > 0, "it has a maximum age"},
		{c.MaxMsgs > 0 || c.MaxMsgsPer > 0 || c.MaxBytes > 0, "it has a limit on its messages or bytes"},
		{c.MaxMsgSize > 0 && c.MaxMsgSize < minPayload, "its maximum message size is below a commit's"},
		{c.AllowMsgTTL || c.AllowMsgSchedules, "it allows messages with a TTL or a schedule"},
		{!c.DenyDelete || !c.DenyPurge || c.AllowRollup, "it allows deletes, purges or roll-ups"},
		{c.Discard != server.DiscardNew, "it discards old messages when the account is full"},
		{c.Mirror != nil || len(c.Sources) > 0 || c.SubjectTransform != nil || c.AllowMsgCounter, "it mirrors, sources, transforms or counts messages"},
		{!slices.Equal(c.Subjects, []string{logSubject}), "its subject is not " + logSubject + " alone"},
		{c.FirstSeq > 1, "it does not start at 1"},
		{c.Sealed || c.NoAck, "it is sealed or acknowledges nothing"},
		{!c.AllowDirect, "it does not allow direct gets"},
	} {
		if rule.broken {
			return rule.fault
		}
	}
	return ""
}

// Create makes the log if the cluster has none, with a replica on each server up to three, and checks those servers.
func (x *External) Create(ctx context.Context) error {
	replicas := fewReplicas
	if x.conn.ConnectedClusterName() == "" {
		replicas = 1
	} else if x.hasTwoServers(ctx) {
		replicas = 2
	}
	if err := x.createPatiently(ctx, replicas); err != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "check that all NATS servers run, and that the account's JetStream limits leave room",
			"cannot create stream %s with %d replicas: %v", StreamName, replicas, err)
	}
	return x.admit(ctx)
}

// Arrange does nothing: the cluster's servers are its operator's to arrange.
func (*External) Arrange(context.Context, []string) error { return nil }

// Check names the first commit up to through that no replica can read.
func (x *External) Check(through uint64) error {
	for next := uint64(1); next <= through; {
		ctx, cancel := context.WithTimeout(context.Background(), copyTimeout)
		records, err := readAt(ctx, x, next, int(min(through-next+1, copyBatch)))
		cancel()
		if err != nil {
			return err
		}
		next += uint64(len(records))
	}
	return nil
}

// addresses lists the servers that were given and those that the cluster has told of.
func (x *External) addresses() []*url.URL {
	addresses := slices.Clone(x.given)
	for _, text := range x.conn.DiscoveredServers() {
		if address, err := url.Parse(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Close hangs up.
func (x *External) Close() error {
	x.conn.Close()
	return nil
}
