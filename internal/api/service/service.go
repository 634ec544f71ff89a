// Package service defines each command and query once, for every door to offer.
//
// It holds no rules. It seals what is private, hands commands to the engine, waits for what they set in motion, and reads
// the projections.
package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/singleflight"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/workers"
)

const maxRequestKey = 200

// Service carries out commands and queries.
type Service struct {
	Engine  *engine.Engine
	Vault   *vault.Vault
	Boxes   *workers.Boxes
	Mirror  *mirror.Leader
	Node    string
	Server  Server
	Audit   AuditParts
	Backups BackupParts
	Metrics MetricsParts
	Egress  EgressParts
	Ports   PortParts
	Merges  MergeParts

	sessions sessions
	// probedUpTo has, for each node whose last round of probes ran out of time, the id of the box to go on with.
	probedUpTo sync.Map
	links      deviceLinks
	lenders    lenders
	// healthChecks lets those who ask at once share one answer.
	healthChecks singleflight.Group
	// seekingTicket admits one search at a time, since strangers can ask for them and each visits every live box.
	seekingTicket sync.Mutex
	// erasing admits one erasure at a time, and none while keys are being copied.
	erasing sync.Mutex
}

// Server is what the service needs of the process around it. In a fleet, each method is about the server that a request has
// come in at.
type Server interface {
	// Via returns its name.
	Via(ctx context.Context) string
	// Describe fills in all of the status but what the engine knows.
	Describe(ctx context.Context) (protocol.ServerStatus, error)
	Check(ctx context.Context) ([]protocol.Check, error)
	Replay(ctx context.Context) (engine.Replayed, error)
	// Stop asks for a shutdown, and does not wait for it.
	Stop(ctx context.Context) error
	// OpenFleet lets other nodes join, and returns the URL of an invitation.
	OpenFleet(ctx context.Context, role events.NodeRole, secret string) (string, error)
}

// change is a command with the request that it came from, which a repeat under the same key must match.
type change struct {
	op      string
	request any
	// private says that the request holds content which a plain digest would give away.
	private bool
	command rules.Command
}

func submit[Answer any](ctx context.Context, s *Service, caller Caller, c change) (answer Answer, err error) {
	request := engine.Request{Actor: caller.Actor, Command: c.command, Key: caller.RequestKey}
	if request.Key != "" {
		if request.Digests, err = s.digests(caller, c); err != nil {
			return answer, err
		}
	}
	return engine.Do[Answer](ctx, s.Engine, request)
}

func (s *Service) digests(caller Caller, c change) ([]string, error) {
	unprintable := func(c rune) bool { return c < ' ' || c > '~' }
	if len(caller.RequestKey) > maxRequestKey || strings.ContainsFunc(caller.RequestKey, unprintable) {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "use a UUID, or another short plain text",
			"a request key may have at most %d printable ASCII characters", maxRequestKey)
	}
	content, err := json.Marshal(c.request, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	content = append(content, c.op...)
	if c.private {
		return s.Vault.Digests(caller.Actor, vault.Commands, content)
	}
	sum := sha256.Sum256(content)
	return []string{hex.EncodeToString(sum[:16])}, nil
}

// keepAlive renews the lease of a stream, until the function that it returns is called.
func (s *Service) keepAlive(ctx context.Context, caller Caller, heartbeat rules.Command) (stop func()) {
	return s.every(ctx, box.StreamLease/5, caller.Actor, heartbeat)
}

func (s *Service) every(ctx context.Context, interval time.Duration, actor string, heartbeat rules.Command) (stop func()) {
	return timespan.Repeat(ctx, interval, func(ctx context.Context) {
		// One that fails is made up for by the next.
		_, _ = engine.Do[any](ctx, s.Engine, engine.Request{Actor: actor, Command: heartbeat})
	})
}

// watching runs work with a context that ends when check fails after an event in scope, and then returns that failure.
func (s *Service) watching(ctx context.Context, scope string, check func(*state.View) error, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	watcher.Go(func() {
		cancel(s.Engine.Await(ctx, scope, func(v *state.View) (bool, error) { return false, check(v) }))
	})
	err := work(ctx)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Coded gives any error the form in which doors report it.
func Coded(err error) *protocol.Error {
	if coded, ok := errors.AsType[*protocol.Error](err); ok {
		return coded
	}
	switch {
	case errors.Is(err, context.Canceled):
		stopping := protocol.Errorf(protocol.CodeUnavailable, "try again shortly, with the same request key if it was a change", "the server is stopping")
		stopping.RetryAfterMs = time.Second.Milliseconds()
		return stopping
	case reserve.IsNoSpace(err):
		return protocol.Errorf(protocol.CodeDiskFull, "remove boxes with `berth rm`, or free other space on the disk that holds berth's home", "the disk is full: %v", err)
	}
	return protocol.Errorf(protocol.CodeInternal, "see server.log in berth's home, and report this if it happens again", "%v", err)
}
