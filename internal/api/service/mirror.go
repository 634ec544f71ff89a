package service

import (
	"context"

	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/rules/secret"
	"github.com/berthworks/berth/internal/state"
)

// GivenUp is mirror.LeadConfig's. It must not be called before the engine leads, since until then an earlier leader can
// still commit a secret that no row names.
func (s *Service) GivenUp(ctx context.Context, path string) (gone bool, err error) {
	key, isKey := mirror.KeyAt(path)
	upload, isUpload := mirror.UploadAt(path)
	var unused func(*state.View) bool
	switch {
	case isUpload:
		unused = func(v *state.View) bool { return !box.KeepsUpload(v, upload) }
	case isKey && s.Vault.IsOldSecret(key):
		unused = func(v *state.View) bool { return !secret.UsesKey(v, key) }
	case isKey:
		err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
			gone = retention.IsErased(v, key)
			return nil
		})
		return gone && err == nil, err
	default:
		return false, nil
	}
	ask := func(v *state.View) error {
		gone = unused(v)
		return nil
	}
	// That a row is missing counts only at the log's end.
	if err = s.Engine.ReadLocal(ctx, ask); err == nil && gone {
		err = s.Engine.Read(ctx, ask)
	}
	return gone && err == nil, err
}
