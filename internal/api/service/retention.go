package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/erasure"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

const (
	// keysPerErasure keeps the event of an erasure within its size.
	keysPerErasure = 500
	// resealRounds bounds how often an erasure goes back for content that was on its way when it began.
	resealRounds = 5
)

// Retention implements protocol.OpRetentionGet.
func (s *Service) Retention(ctx context.Context, _ Caller, _ protocol.Empty) (all protocol.Retentions, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		all = retention.Describe(v)
		return nil
	})
	return all, err
}

// SetRetention implements protocol.OpRetentionSet. What is too old already is erased before it answers.
func (s *Service) SetRetention(ctx context.Context, caller Caller, r protocol.Retention) (protocol.Retentions, error) {
	all, err := submit[protocol.Retentions](ctx, s, caller, change{op: protocol.OpRetentionSet, request: r, command: retention.Set(r)})
	if err != nil {
		return all, err
	}
	return all, s.EraseExpired(ctx)
}

// EraseExpired erases what retention no longer keeps, and destroys what an erasure that was cut off has left.
func (s *Service) EraseExpired(ctx context.Context) error {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	kept := map[events.Class]time.Duration{}
	err := s.Engine.ReadLocal(ctx, func(v *state.View) error {
		for _, class := range retention.SealedClasses {
			kept[class] = retention.Of(v, class)
		}
		return nil
	})
	if err == nil {
		err = errors.Join(s.destroyErased(ctx), s.destroyUnusedSecrets(ctx))
	}
	for _, class := range retention.SealedClasses {
		if err == nil && kept[class] != 0 {
			r := protocol.EraseRequest{Classes: []events.Class{class}, Before: s.Vault.Now().Add(-kept[class])}
			_, err = s.erase(ctx, System, r, events.ReasonExpired)
		}
	}
	return err
}

// Erase implements protocol.OpRetentionErase.
func (s *Service) Erase(ctx context.Context, caller Caller, r protocol.EraseRequest) (protocol.Erasure, error) {
	unknown := func(class events.Class) bool { return !slices.Contains(retention.SealedClasses, class) }
	if len(r.Classes) == 0 || slices.ContainsFunc(r.Classes, unknown) {
		return protocol.Erasure{}, protocol.Errorf(protocol.CodeInvalidRequest, "name some of commands, output, manifests, recordings, drafts and messages; `berth snapshots rm` deletes a restore point",
			"an erasure needs classes of sealed content, not %.100q", r.Classes)
	}
	err := s.Engine.Read(ctx, func(v *state.View) error {
		if _, known := access.Tokens.Get(v, r.Owner); !known && r.Owner != "" && r.Owner != access.Admin {
			return access.NotFound(r.Owner)
		}
		return nil
	})
	if err != nil {
		return protocol.Erasure{}, err
	}
	s.erasing.Lock()
	defer s.erasing.Unlock()
	// Once begun, it does not stop half way for a caller who leaves.
	return s.erase(context.WithoutCancel(ctx), caller, r, events.ReasonRequested)
}

func (s *Service) erase(ctx context.Context, caller Caller, r protocol.EraseRequest, reason events.Reason) (protocol.Erasure, error) {
	report, kept := protocol.Erasure{Keys: []string{}}, map[string]bool{}
	for _, class := range slices.Compact(slices.Sorted(slices.Values(r.Classes))) {
		chosen, err := s.Vault.Keys(class, r.Owner, r.Before)
		if err != nil {
			return report, err
		}
		for keys := range slices.Chunk(chosen, keysPerErasure) {
			erased := events.ContentErased{Class: class, Keys: keys, Owner: r.Owner, Reason: reason}
			if err := s.eraseKeys(ctx, caller, erased, r.DryRun, kept); err != nil {
				return report, err
			}
			report.Keys = append(report.Keys, keys...)
		}
	}
	report.Kept = append([]string{}, slices.Sorted(maps.Keys(kept))...)
	return report, nil
}

// eraseKeys moves what is in use to new keys, stores the erasure, and only then destroys the old ones.
func (s *Service) eraseKeys(ctx context.Context, caller Caller, erased events.ContentErased, dryRun bool, kept map[string]bool) (err error) {
	if !dryRun {
		s.Vault.Retire(erased.Keys)
	}
	for range resealRounds {
		var uses []rules.Use
		if err := s.Engine.Read(ctx, func(v *state.View) error {
			uses = erasure.Uses(v, erased.Keys)
			return nil
		}); err != nil {
			return err
		}
		for _, use := range uses {
			kept[use.Subject] = true
		}
		if dryRun {
			return nil
		}
		erase := erasure.Erase{ContentErased: erased}
		if erase.Unreadable, err = s.reseal(ctx, caller, erased.Class, uses); err != nil {
			return err
		}
		if _, err = engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: erase}); protocol.CodeOf(err) != protocol.CodeUnavailable {
			break
		}
	}
	if err != nil {
		return err
	}
	crashpoint.Reach("erasure.stored")
	return s.Vault.Destroy(erased.Keys)
}

func (s *Service) reseal(ctx context.Context, caller Caller, class events.Class, uses []rules.Use) (unreadable []string, _ error) {
	for _, use := range uses {
		content, err := s.Vault.Unseal(use.Content)
		if protocol.CodeOf(err) == protocol.CodeContentErased {
			unreadable = append(unreadable, use.Content.Key)
			continue
		}
		reseal := erasure.Reseal{Use: use}
		if err == nil {
			reseal.Content, err = s.Vault.Seal(use.Owner, class, content)
		}
		if err == nil {
			_, err = engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: reseal})
		}
		if err != nil {
			return nil, err
		}
	}
	return unreadable, nil
}

func (s *Service) destroyErased(ctx context.Context) error {
	names, err := s.Vault.Names()
	if err != nil {
		return err
	}
	var erased []string
	if err := s.Engine.ReadLocal(ctx, func(v *state.View) error {
		erased = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !retention.IsErased(v, name) })
		return nil
	}); err != nil {
		return err
	}
	return s.Vault.Destroy(erased)
}
