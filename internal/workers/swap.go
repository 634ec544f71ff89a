package workers

import (
	"cmp"
	"context"
	"errors"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

// hashVariable tells a box's commands which environment they run in.
const hashVariable = "SANDBOX_ENVIRONMENT_HASH"

// swap is a waking on another image. A box that it finds running was booted so by an earlier attempt.
func (b *Boxes) swap(ctx context.Context, p provider.Provider, job box.Job) (events.Payload, error) {
	spec, to := &job.Box.Spec, job.Box.Swap.System
	spec.PinnedImage, spec.Environment = to.Image, to.Environment
	if _, err := b.pull(ctx, p, job); err != nil {
		return nil, err
	}
	result, err := b.resume(ctx, p, job.Box)
	resumed, runs := result.(*events.BoxResumed)
	if err != nil || !runs {
		return result, err
	}
	swapped := &events.BoxSwapped{Boot: resumed.Boot, Notes: job.Box.Notes}
	if to.Environment != "" {
		return swapped, nil
	}
	// A base image lacks the packages that the box got at its boot. The old system has gone, so a refusal is only told.
	err = b.installPackages(ctx, p, job, resumed.Boot)
	if refusal, refused := errors.AsType[*protocol.Error](err); refused && refusal.Code == protocol.CodeInstallFailed {
		swapped.Notes, err = append([]string{refusal.Message}, swapped.Notes...), nil
	}
	return swapped, err
}

// withStamp puts an environment's variables under a box's own, and its hash over them.
func (b *Boxes) withStamp(stamp *box.Stamp, boxEnv []string) ([]string, error) {
	if stamp == nil {
		return boxEnv, nil
	}
	var env []string
	err := b.vault.UnsealJSON(stamp.Env, &env)
	return append(append(env, boxEnv...), hashVariable+"="+stamp.Hash), err
}

// AdmitBuild refuses a box whose provider could not build an environment for it.
func (b *Boxes) AdmitBuild(row box.Box) error {
	p, err := b.providerOf(row)
	if err != nil {
		return err
	}
	if _, err := imagerOf(p); err != nil {
		return cannot(p, "build environments", "use a box of another provider")
	} else if row.Spec.PinnedImage == "" {
		return protocol.Errorf(protocol.CodeCannotEnforce, "its owner can take its workspace to a box that is, with `berth env export BOX FILE` and `berth env import FILE NEW --image IMAGE`",
			"box %s was not booted from an image, and an environment is built on one", cmp.Or(row.Spec.Name, row.ID))
	}
	return nil
}

// Commit makes an image of a sleeping box's system, and returns its pinned name. A repeat returns the same.
func (b *Boxes) Commit(ctx context.Context, row box.Box) (string, error) {
	return onImager(ctx, b, row.Spec.Node, row.Spec.Provider, "the commit of box "+row.ID, func(ctx context.Context, imager provider.Imager) (string, error) {
		return imager.Commit(ctx, refOf(row), "env-"+row.ID)
	})
}

// DeleteBuilt deletes what Commit has made.
func (b *Boxes) DeleteBuilt(ctx context.Context, node, providerID, pinned string) error {
	_, err := onImager(ctx, b, node, providerID, "the deletion of image "+pinned, func(ctx context.Context, imager provider.Imager) (string, error) {
		return "", imager.DeleteImage(ctx, pinned)
	})
	return err
}

func onImager(ctx context.Context, b *Boxes, node, providerID, doing string, call func(context.Context, provider.Imager) (string, error)) (string, error) {
	p, err := b.providerOn(node, providerID)
	if err != nil {
		return "", err
	}
	imager, err := imagerOf(p)
	if err != nil {
		return "", err
	}
	answer, err := within(ctx, 360*b.patience, func(ctx context.Context) (string, error) { return call(ctx, imager) })
	if err != nil && protocol.CodeOf(err) == "" {
		return "", providerFailed(providerID, doing, err)
	}
	return answer, err
}
