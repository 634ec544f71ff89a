package service

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/environment"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/workers"
)

func imageOps() []Op {
	return []Op{
		define(protocol.OpImageList, Query, Admins, (*Service).ListImages, "List the images that nodes have cached"),
		define(protocol.OpImageRemove, Control, Admins, (*Service).RemoveImage, "Delete a cached image that nothing uses, and answer with the copies that went"),
		define(protocol.OpImagePulls, Query, Members, (*Service).ImagePulls, "Say how far the pulls for the caller's boxes have come"),
	}
}

// ListImages implements protocol.OpImageList.
func (s *Service) ListImages(ctx context.Context, _ Caller, _ protocol.Empty) (list protocol.Images, err error) {
	if list.Images, err = s.Boxes.Images(ctx); err != nil {
		return list, err
	}
	err = s.Engine.Read(ctx, func(v *state.View) error {
		box.NoteImageUsers(v, list.Images, environment.SpareImages)
		return nil
	})
	return list, err
}

// RemoveImage implements protocol.OpImageRemove. It deletes no copy unless all are unused.
func (s *Service) RemoveImage(ctx context.Context, caller Caller, r protocol.RemoveImageRequest) (protocol.Images, error) {
	all, err := s.ListImages(ctx, caller, protocol.Empty{})
	if err != nil {
		return all, err
	}
	chosen := []protocol.Image{}
	for _, image := range all.Images {
		switch {
		case r.Node != "" && r.Node != image.Node || !workers.NamesImage(r.Image, image):
		case len(image.Boxes) > 0:
			return all, protocol.Errorf(protocol.CodeImageInUse, "remove that with `berth rm --purge`", "box %s on node %s has the image", image.Boxes[0], image.Node)
		case len(image.Snapshots) > 0:
			return all, protocol.Errorf(protocol.CodeImageInUse, "delete that with `berth snapshots rm`",
				"the snapshot or restore point %s on node %s needs the image", image.Snapshots[0], image.Node)
		default:
			chosen = append(chosen, image)
		}
	}
	for _, image := range chosen {
		if err := s.Boxes.RemoveImage(ctx, image); err != nil {
			return all, err
		}
	}
	return protocol.Images{Images: chosen}, nil
}

// ImagePulls implements protocol.OpImagePulls.
func (s *Service) ImagePulls(_ context.Context, caller Caller, _ protocol.Empty) (protocol.ImagePulls, error) {
	return protocol.ImagePulls{Pulls: s.Boxes.Pulls(caller.Actor)}, nil
}
