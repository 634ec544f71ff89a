package service

import (
	"context"
	"encoding/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/manifest"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/spec"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
)

const maxSpecID = 200

// AddSpec implements protocol.OpSpecAdd.
func (s *Service) AddSpec(ctx context.Context, caller Caller, r protocol.AddSpecRequest) (added protocol.Spec, err error) {
	parsed, err := manifest.FromJSON(r.FrontMatter)
	if err != nil {
		return added, err
	}
	if parsed.ID == "" || len(parsed.ID) > maxSpecID {
		return added, protocol.Errorf(protocol.CodeManifestInvalid, `give it a line such as id: "@owner/slug"`, "a manifest needs an id of at most %d characters to be registered", maxSpecID)
	}
	if r.Dir != "" {
		if err := box.CheckPath("the folder", r.Dir); err != nil {
			return added, err
		}
	}
	added = protocol.Spec{ID: parsed.ID, Dir: r.Dir}
	if added.FrontMatter, err = json.Marshal(parsed); err != nil {
		return added, err
	}
	command := spec.Add{ID: parsed.ID, Dir: r.Dir}
	if command.FrontMatter, err = s.Vault.Seal(caller.Actor, vault.Manifests, added.FrontMatter); err != nil {
		return added, err
	}
	_, err = submit[any](ctx, s, caller, change{protocol.OpSpecAdd, r, true, command})
	return added, err
}

// Spec implements protocol.OpSpecGet.
func (s *Service) Spec(ctx context.Context, caller Caller, r protocol.SpecRequest) (protocol.Spec, error) {
	var row events.SpecAdded
	err := s.Engine.Read(ctx, func(v *state.View) (err error) {
		row, err = spec.Find(v, caller.Actor, r.ID)
		return err
	})
	if err != nil {
		return protocol.Spec{}, err
	}
	frontMatter, err := s.Vault.Unseal(row.FrontMatter)
	return protocol.Spec{ID: row.ID, FrontMatter: frontMatter, Dir: row.Dir}, err
}
