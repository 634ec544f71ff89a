package service

import (
	"cmp"
	"context"
	"runtime"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/manifest"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/vault"
)

// Boot implements protocol.OpBoxBoot.
func (s *Service) Boot(ctx context.Context, caller Caller, r protocol.BootRequest) (protocol.Box, error) {
	command, err := s.prepareBoot(caller, s.Via(ctx), r)
	if err != nil {
		return protocol.Box{}, err
	}
	if r.Upload != "" {
		r.Upload = "any" // since a command that is repeated uploads its folder again
	}
	if r.ImageUpload != "" {
		r.ImageUpload = "any"
	}
	answer, err := submit[protocol.Box](ctx, s, caller, change{protocol.OpBoxBoot, r, len(r.Env)+len(r.Manifest)+len(r.Headers) > 0, command})
	if err != nil && node.IsDevice(command.Request.Provider) {
		err = s.explainAbsence(ctx, caller, command.Request.Provider, err)
	}
	if err != nil || r.NoWait {
		return answer, err
	}
	if r.Holder != "" && answer.State == protocol.BoxBooting { // who cannot send heartbeats before it knows the box
		defer s.keepAlive(ctx, caller, box.Heartbeat{Box: answer.ID, Holder: r.Holder})()
	}
	return s.onceBooted(ctx, answer, nil)
}

// defaultProvider is docker where there can be no local boxes.
func defaultProvider() string {
	if runtime.GOOS != "linux" {
		return "docker"
	}
	return box.DefaultProvider
}

// checkBoot gives a request what its manifest says, and checks it.
func (s *Service) checkBoot(r protocol.BootRequest) (_ protocol.BootRequest, spec manifest.Spec, err error) {
	if len(r.Manifest) > 0 {
		if spec, err = manifest.FromJSON(r.Manifest); err == nil {
			err = spec.Apply(r.ManifestDir, &r)
		}
	}
	return r, spec, cmp.Or(err, box.CheckBoot(r), checkPackages(r), s.admit(cmp.Or(r.Provider, defaultProvider())), s.admit(r.Fallbacks...))
}

// prepareBoot also seals what is private.
func (s *Service) prepareBoot(caller Caller, via string, r protocol.BootRequest) (command box.Boot, _ error) {
	r, spec, err := s.checkBoot(r)
	if err != nil {
		return command, err
	}
	command = box.Boot{Request: r, ID: ident.New(), Node: via, Provider: defaultProvider()}
	command.Request.Env, command.Request.Manifest, command.Request.Headers = nil, nil, nil
	if r.Headers != nil {
		if command.Headers, err = s.sealHeaders(caller, r.Headers); err != nil {
			return command, err
		}
	}
	if command.Env, err = s.sealEnv(caller, r.Env); err != nil || len(r.Manifest) == 0 {
		return command, err
	}
	sealed, err := s.Vault.SealJSON(caller.Actor, vault.Manifests, spec)
	command.Manifest = &sealed
	return command, err
}

func (s *Service) sealEnv(caller Caller, env []string) (*events.Sealed, error) {
	if len(env) == 0 {
		return nil, nil
	}
	sealed, err := s.Vault.SealJSON(caller.Actor, vault.Commands, env)
	return &sealed, err
}

// onceBooted holds back the answer to a command that boots or joins a box until that takes commands.
func (s *Service) onceBooted(ctx context.Context, answer protocol.Box, err error) (protocol.Box, error) {
	if err != nil || answer.State != protocol.BoxBooting {
		return s.onceAwake(ctx, answer, err)
	}
	row, err := s.awaitBox(ctx, answer.ID, func(b seenBox) bool { return b.State != protocol.BoxBooting })
	if err != nil || row.Boot != "" {
		return row.described, err
	}
	if row.EndReason != events.ReasonBootFailed {
		return protocol.Box{}, row.EndError()
	}
	_, err = s.awaitTeardown(ctx, row.ID)
	return protocol.Box{}, cmp.Or(err, error(rules.ErrorOf(row.Error)))
}

// Undelete implements protocol.OpBoxUndelete.
func (s *Service) Undelete(ctx context.Context, caller Caller, r protocol.UndeleteRequest) (protocol.Box, error) {
	if err := s.letRemovalEnd(ctx, caller, r.Box, box.MayUndelete); err != nil {
		return protocol.Box{}, err
	}
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxUndelete, request: r, command: box.Undelete(r)})
	return s.onceBooted(ctx, answer, err)
}

// Fork implements protocol.OpBoxFork. If the server stops half way, the snapshot expires.
func (s *Service) Fork(ctx context.Context, caller Caller, r protocol.ForkRequest) (protocol.Box, error) {
	take := box.TakeSnapshot{ID: ident.New(), Request: protocol.SnapshotRequest{Box: r.Box}, Fork: &r}
	first := caller
	if first.RequestKey != "" {
		first.RequestKey = ident.Derive(caller.RequestKey, "snapshot")
	}
	snapshot, err := s.takeSnapshot(ctx, first, change{op: protocol.OpBoxFork, request: r, command: take})
	if err != nil {
		return protocol.Box{}, err
	}
	fork := box.Fork{ID: ident.New(), Name: r.Name, Snapshot: snapshot.ID, DeadlineMs: r.DeadlineMs}
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxFork, request: r, command: fork})
	if code := protocol.CodeOf(err); code == protocol.CodeNameInUse || code == protocol.CodeCapacity || code == protocol.CodeNodeInUse || code == protocol.CodeInvalidRequest {
		_, _ = s.DropSnapshot(ctx, Caller{Session: caller.Session}, protocol.DropSnapshotRequest{Snapshot: snapshot.ID}) // or it expires
	}
	return s.onceBooted(ctx, answer, err)
}

func (s *Service) awaitBooted(ctx context.Context, id string) error {
	row, err := s.awaitBox(ctx, id, func(b seenBox) bool { return b.State != protocol.BoxBooting })
	if err == nil && row.Boot == "" && row.Error != nil {
		return rules.ErrorOf(row.Error)
	}
	return err
}
