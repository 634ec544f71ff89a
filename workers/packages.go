package workers

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

func (b *Boxes) installPackages(_ context.Context, _ provider.Provider, job box.Job, _ string) error {
	if len(job.Box.Spec.Packages) > 0 {
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave them out", "packages cannot be installed")
	}
	return nil
}
