// Package plugin lets a separate program offer a provider to a berth server, over NATS. See docs/plugins.md.
//
//	func main() {
//		err := plugin.Serve(ctx, myProvider, plugin.Config{}) // with BERTH_NATS_URL and BERTH_TOKEN
//	}
//
// A plug-in that is built with one release of berth works with the servers of every later one.
package plugin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/natslink"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
)

const (
	shortestPause, longestPause = 20 * time.Millisecond, time.Second
	connectLimit, partingLimit  = 10 * time.Second, time.Second
	// maxRejections is how often in a row a token must be turned away. A server that is stopping does that to any.
	maxRejections = 10
)

// Config says where the server is.
type Config struct {
	// URL is that of the NATS door, or of several servers of a fleet with commas between. The default is BERTH_NATS_URL.
	URL string
	// Token has the role provider, for this provider's id. The default is BERTH_TOKEN.
	Token string
	// TLS is for a server whose certificate the system does not trust.
	TLS *tls.Config
	// Logger hears of each connection and of its end. The default is slog.Default().
	Logger *slog.Logger
}

// Serve registers a provider and does the server's calls, and connects again for as long as it takes. It returns nil
// once ctx has ended, or a *protocol.Error when trying again is of no use: the token is wrong or has been revoked, or another
// copy has registered. It closes the provider, whose boxes go on running.
func Serve(ctx context.Context, p provider.Provider, config Config) (err error) {
	config.URL, config.Token = cmp.Or(config.URL, os.Getenv("BERTH_NATS_URL")), cmp.Or(config.Token, os.Getenv("BERTH_TOKEN"))
	config.Logger = cmp.Or(config.Logger, slog.Default()).With("provider", p.ID())
	if config.URL == "" || config.Token == "" {
		return errors.Join(protocol.Errorf(protocol.CodeInvalidRequest, "set BERTH_NATS_URL to the URL that `berth server status` prints, and BERTH_TOKEN to a provider's token",
			"the plug-in has no URL or no token"), p.Close())
	}
	scratch, err := os.MkdirTemp("", "berth-plugin")
	if err != nil {
		return errors.Join(err, p.Close())
	}
	host := workers.NewHost(workers.HostConfig{Providers: []provider.Provider{p}, Scratch: scratch, Logger: config.Logger})
	defer func() { err = errors.Join(err, host.Close(), os.RemoveAll(scratch)) }()
	l := lender{Config: config, host: host, opening: natslink.Opening{Provider: p.ID(), Instance: rand.Text(), Release: release()}}
	return l.keepLending(ctx)
}

type lender struct {
	Config
	host    *workers.Host
	opening natslink.Opening
	// linked says that the token has been good, and told is the last failure that was logged.
	linked bool
	told   string
}

func (l *lender) keepLending(ctx context.Context) error {
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(shortestPause), backoff.WithMaxInterval(longestPause), backoff.WithMaxElapsedTime(0))
	for rejections := 0; ; {
		err := l.lend(ctx, pauses.Reset)
		if rejections++; !errors.Is(err, nats.ErrAuthorization) {
			rejections = 0
		}
		refusal, refused := errors.AsType[natslink.Refusal](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case refused:
			return refusal.Reason
		case rejections == maxRejections && !l.linked:
			return protocol.Errorf(protocol.CodeUnauthenticated, "make one with `berth token create ID --role provider`", "the token is not this server's, or has been revoked or has expired")
		case err.Error() != l.told:
			l.told = err.Error()
			l.Logger.Warn("there is no link to the server; trying again", "error", err)
		}
		timespan.Pause(ctx, pauses.NextBackOff())
	}
}

// lend returns why one link has ended, or has not come about.
func (l *lender) lend(ctx context.Context, opened func()) error {
	linked, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	options := []nats.Option{
		nats.Token(l.Token), nats.Name("plug-in " + l.opening.Provider), nats.NoReconnect(), nats.Timeout(connectLimit),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				cut(natslink.Refusal{Reason: protocol.Errorf(protocol.CodeForbidden, "make one with `berth token create ID --role provider`",
					"only a token with the role provider may register one")})
			}
		}),
	}
	if l.TLS != nil {
		options = append(options, nats.Secure(l.TLS))
	}
	nc, err := nats.Connect(l.URL, options...)
	if err != nil {
		return err
	}
	defer nc.Close()
	conn, err := natslink.Dial(linked, nc, l.opening)
	if err != nil {
		return cmp.Or(context.Cause(linked), err)
	}
	opened()
	l.linked, l.told = true, ""
	l.Logger.Info("linked to the server", "url", nc.ConnectedUrlRedacted())
	link, routes := nodelink.New(conn, true), nodelink.Routes{}
	end := l.host.Lend(routes, link)
	defer end()
	defer context.AfterFunc(ctx, func() {
		l.host.RecordEgress() // which needs the link still
		_ = link.Close()
	})()
	link.Serve(context.WithoutCancel(ctx), routes)
	err = conn.Leave(nil)
	_ = nc.FlushTimeout(partingLimit) // or the server notices by itself
	return err
}

// release returns that of berth which is in this program.
func release() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/berthworks/berth" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}
