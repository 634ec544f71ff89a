//go:build amd64 || arm64

package local

import (
	"context"
	"errors"

	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/workers/provider"
)

// prepare has the Variant look at a run, also one whose server died before it could.
func (p *local) prepare(ctx context.Context, b box, spec provider.Spec, r run) (err error) {
	if p.variant == nil || r.Prepared != "" {
		return nil
	}
	guest := b.guest()
	defer guest.Close()
	if r.Prepared, err = p.variant.Prepare(ctx, guest, r.Boot, spec); err != nil {
		return err
	}
	return b.record(r)
}

// variantBox is a box of a Variant.
type variantBox struct {
	*client.Box
	box     box
	variant Variant
}

func (v variantBox) Start(ctx context.Context, command provider.Command) error {
	r, err := v.box.running()
	if err != nil {
		return err
	} else if r.Prepared == "" {
		return errors.New("the box has not finished booting")
	}
	v.variant.Adjust(r.Prepared, &command)
	return v.Box.Start(ctx, command)
}
