package workers

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/egress"
)

const (
	// Past these rates a node waits.
	decisionsPerSecond = 4096
	leavesPerSecond    = 64

	maxVerdictText = 300
	maxRepeats     = 1 << 32
	maxPublicKey   = 1024
)

// answer serves a node's gateways.
func (r *Remote) answer(routes nodelink.Routes) {
	readPolicy.Handle(routes, func(ctx context.Context, asked boxRequest) (egress.Policy, error) {
		if err := r.hosts(ctx, asked.Box, false); err != nil {
			return nil, err
		}
		return r.own().Policy(ctx, asked.Box)
	})
	followPolicy.HandleStream(routes, r.follow)
	recordDecisions.Handle(routes, func(ctx context.Context, asked decisionsRequest) (none nodelink.None, _ error) {
		return none, r.record(ctx, asked)
	})
	readBindings.Handle(routes, func(ctx context.Context, asked boxRequest) ([]events.Binding, error) {
		return r.bindings(ctx, asked.Box)
	})
	readSecrets.Handle(routes, r.secrets)
	signLeaf.Handle(routes, r.sign)
	readE2BKey.Handle(routes, r.e2bKey)
}

func (r *Remote) own() ownLeader { return ownLeader{r.boxes.ledger, r.boxes} }

// hosts refuses a box that is not the node's. One that has ended still has its last decisions to be stored.
func (r *Remote) hosts(ctx context.Context, id string, orHasEnded bool) error {
	if r.detached.Load() {
		return errDetached
	}
	if len(id) <= maxVerdictText {
		row, err := r.boxes.ledger.Row(ctx, id)
		if err != nil || row.ID != "" && row.Spec.Node == r.node && !row.Disowned && (orHasEnded || !row.State.Ended()) {
			return err
		}
	}
	return protocol.Errorf(protocol.CodeForbidden, "`berth gc` removes the boxes that a node should not have", "box %.64q is not on node %s", id, r.node)
}

// follow sends only the latest rules, so that a node which does not read holds up nobody.
func (r *Remote) follow(ctx context.Context, asked boxRequest, stream *nodelink.Stream) {
	ctx, cancel := stream.UntilHangUp(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	latest, failed := make(chan egress.Policy, 1), make(chan error, 1)
	err := r.hosts(ctx, asked.Box, false)
	if err == nil {
		following.Go(func() {
			failed <- r.own().Follow(ctx, asked.Box, func(policy egress.Policy) {
				select {
				case <-latest:
				default:
				}
				latest <- policy
			})
		})
	}
	for err == nil {
		select {
		case policy := <-latest:
			if err = r.hosts(ctx, asked.Box, false); err == nil {
				err = stream.Reply(policy, nil)
			}
		case err = <-failed:
			if err == nil {
				return
			}
		}
	}
	_ = stream.Reply(nil, err)
}

func (r *Remote) record(ctx context.Context, asked decisionsRequest) error {
	if err := r.hosts(ctx, asked.Box, true); err != nil {
		return err
	}
	if len(asked.Decisions) == 0 || len(asked.Decisions) > egress.MaxRecord || slices.ContainsFunc(asked.Decisions, isUnsound) {
		return protocol.Errorf(protocol.CodeInvalidRequest, "run the same release on both nodes", "node %s has sent network decisions that are malformed, or too many", r.node)
	}
	if err := r.decisions.WaitN(ctx, len(asked.Decisions)); err != nil {
		return err
	}
	return r.own().Record(ctx, asked.Box, asked.Decisions)
}

func isUnsound(d events.EgressDecision) bool {
	for _, text := range []string{d.Host, d.Rule, string(d.Reason)} {
		if len(text) > maxVerdictText || strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' }) {
			return true
		}
	}
	for _, at := range []time.Time{d.FirstAt, d.LastAt} {
		if _, offset := at.Zone(); offset != 0 {
			return true
		}
	}
	return d.Count < 1 || d.Count > maxRepeats
}

func (r *Remote) bindings(ctx context.Context, id string) ([]events.Binding, error) {
	if err := r.hosts(ctx, id, false); err != nil {
		return nil, err
	}
	return r.own().bindings(ctx, id)
}

func (r *Remote) secrets(ctx context.Context, asked secretsRequest) (told []boundSecret, _ error) {
	if err := r.hosts(ctx, asked.Box, false); err != nil {
		return nil, err
	}
	bound, err := r.own().secrets(ctx, asked.Box, asked.Binding)
	for _, s := range bound {
		told = append(told, boundSecret{s.Placeholder, []byte(s.Value), s.Header})
	}
	return told, err
}

// sign vouches for a key of the node's, and only for a host that one of the box's secrets is bound to.
func (r *Remote) sign(ctx context.Context, asked leafRequest) ([]byte, error) {
	bound, err := r.bindings(ctx, asked.Box)
	if err != nil {
		return nil, err
	}
	if len(asked.PublicKey) > maxPublicKey || !slices.ContainsFunc(bound, func(b events.Binding) bool { return b.Host == asked.Host && !b.Plaintext }) {
		return nil, protocol.Errorf(protocol.CodeForbidden, "bind a secret to that host", "no secret of box %s is bound to %.100q", asked.Box, asked.Host)
	}
	if err := r.leaves.Wait(ctx); err != nil {
		return nil, err
	}
	authority, err := r.boxes.authorityOn(r.node)
	if err != nil {
		return nil, err
	}
	return authority.Sign(asked.Host, asked.PublicKey)
}
