package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/secret"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
)

func secretOps() []Op {
	return []Op{
		define(protocol.OpSecretSet, Command, Members, (*Service).SetSecret, "Store one of the caller's secrets, in the place of any with that name"),
		define(protocol.OpSecretList, Query, Readers, (*Service).ListSecrets, "List secrets, without their values"),
		define(protocol.OpSecretRemove, Command, Members, (*Service).RemoveSecret, "Destroy a secret"),
	}
}

// SetSecret implements protocol.OpSecretSet.
func (s *Service) SetSecret(ctx context.Context, caller Caller, r protocol.SecretRequest) (answer protocol.Secret, err error) {
	set := secret.Set{Name: r.Name}
	if set.Hosts, err = secret.Check(r); err != nil {
		return answer, err
	}
	defer s.renewTrust(ctx, caller.Actor, r.Name)
	return s.changeSecrets(ctx, func(ctx context.Context) (protocol.Secret, error) {
		if set.Value, err = s.Vault.SealSecret(caller.Actor, r.Value); err != nil {
			return answer, err
		}
		return submit[protocol.Secret](ctx, s, caller, change{protocol.OpSecretSet, r, true, set})
	})
}

// renewTrust tells the boxes that use a secret of its hosts. One that misses it is told with its next command.
func (s *Service) renewTrust(ctx context.Context, owner, name string) {
	ctx, cancel := context.WithTimeout(ctx, teardownWait)
	defer cancel()
	var users []box.Box
	_ = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		for _, id := range box.Live.Scan(v, "", "") {
			row, _ := box.Boxes.Get(v, id)
			if row.Owner == owner && slices.Contains(row.Spec.Secrets, name) && (row.State == protocol.BoxRunning || row.State == protocol.BoxPaused) {
				users = append(users, row)
			}
		}
		return nil
	})
	for _, row := range users {
		_ = s.Boxes.RenewTrust(ctx, row)
	}
}

// RemoveSecret implements protocol.OpSecretRemove.
func (s *Service) RemoveSecret(ctx context.Context, caller Caller, r protocol.RemoveSecretRequest) (protocol.Secret, error) {
	return s.changeSecrets(ctx, func(ctx context.Context) (protocol.Secret, error) {
		return submit[protocol.Secret](ctx, s, caller, change{op: protocol.OpSecretRemove, request: r, command: secret.Remove(r)})
	})
}

// changeSecrets sees a change through, so that no value is taken for unused between its sealing and its commit.
func (s *Service) changeSecrets(ctx context.Context, submit func(context.Context) (protocol.Secret, error)) (protocol.Secret, error) {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	ctx = context.WithoutCancel(ctx)
	answer, err := submit(ctx)
	if protocol.CodeOf(err) == protocol.CodeUnavailable {
		return answer, err // and its commit may yet land
	}
	return answer, cmp.Or(err, s.destroyUnusedSecrets(ctx))
}

// destroyUnusedSecrets destroys the values that have been replaced, removed or refused. Its caller holds s.erasing.
func (s *Service) destroyUnusedSecrets(ctx context.Context) error {
	keys, err := s.Vault.SecretKeys()
	if err != nil || len(keys) == 0 {
		return err
	}
	used := map[string]bool{}
	if err := s.Engine.Read(ctx, func(v *state.View) error {
		for _, stored := range secret.Visible(v, events.SystemActor) {
			used[stored.Value.Key] = true
		}
		return nil
	}); err != nil {
		return err
	}
	return s.Vault.Destroy(slices.DeleteFunc(keys, func(key string) bool { return used[key] }))
}

// ListSecrets implements protocol.OpSecretList.
func (s *Service) ListSecrets(ctx context.Context, caller Caller, _ protocol.Empty) (list protocol.Secrets, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		list.Secrets = []protocol.Secret{}
		for _, stored := range secret.Visible(v, caller.Actor) {
			list.Secrets = append(list.Secrets, stored.Describe())
		}
		return nil
	})
	return list, err
}

// SecretsOf is the workers' source of secrets.
func (s *Service) SecretsOf(ctx context.Context, box string) (found []secret.Secret, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		found = secret.Of(v, box)
		return nil
	})
	return found, err
}

// SecretNamed is the workers' source of providers' keys.
func (s *Service) SecretNamed(ctx context.Context, owner, name string) (found secret.Secret, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		found, err = secret.Named(v, owner, name)
		return err
	})
	return found, err
}

func (s *Service) sealHeaders(caller Caller, headers protocol.Headers) (*events.Headers, error) {
	hosts, err := secret.CheckHeaders(headers)
	if err != nil || len(hosts) == 0 {
		return &events.Headers{}, err
	}
	values, err := s.Vault.SealJSON(caller.Actor, vault.Commands, headers)
	return &events.Headers{Hosts: hosts, Values: &values}, err
}
