package remote

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berthworks/berth/workers/provider"
)

const (
	callPull        method = "provider.pull"
	callCommit      method = "provider.commit"
	callDeleteImage method = "provider.delete_image"
	callImages      method = "provider.images"

	maxImageName  = 600
	maxImages     = 10_000
	progressEvery = 200 * time.Millisecond
)

// pulled is one of the answers to a pull. The last has Pinned.
type pulled struct {
	Done   int64  `json:"done,omitzero"`
	Total  int64  `json:"total,omitzero"`
	Pinned string `json:"pinned,omitzero"`
}

func isImageName(name string) bool {
	return name != "" && len(name) <= maxImageName && !strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' || c > '~' })
}

// Pull implements provider.Imager. It sends the content of an archive, and not its path.
func (p *Provider) Pull(ctx context.Context, from provider.ImageSource, progress func(done, total int64)) (string, error) {
	var archive io.Reader
	if from.Archive != "" {
		file, err := os.Open(from.Archive)
		if err != nil {
			return "", err
		}
		defer file.Close()
		archive = file
	}
	stream, err := p.open(ctx, callPull, request{Image: from, Archive: archive != nil})
	if err != nil {
		return "", err
	}
	var sender sync.WaitGroup
	defer sender.Wait()
	defer stream.Close()
	if archive != nil {
		sender.Go(func() { _ = sending(ctx, archive)(stream) }) // whose failure comes back as the answer
	}
	for {
		var answer pulled
		if err := Tame(stream.Await(&answer)); err != nil || answer.Pinned != "" {
			return checked(answer.Pinned, err, isImageName(answer.Pinned))
		}
		if progress != nil && 0 <= answer.Done && answer.Done <= answer.Total {
			progress(answer.Done, answer.Total)
		}
	}
}

// Commit implements provider.Imager.
func (p *Provider) Commit(ctx context.Context, ref provider.Ref, name string) (pinned string, _ error) {
	err := p.change(ctx, callCommit, request{Ref: ref, Name: name}, nil, &pinned)
	return checked(pinned, err, isImageName(pinned))
}

// DeleteImage implements provider.Imager.
func (p *Provider) DeleteImage(ctx context.Context, pinned string) error {
	return p.change(ctx, callDeleteImage, request{Name: pinned}, nil, nil)
}

// Images implements provider.ImageLister.
func (p *Provider) Images(ctx context.Context) (images []provider.Image, _ error) {
	err := p.ask(ctx, callImages, request{}, &images)
	sound := len(images) <= maxImages
	for _, image := range images {
		sound = sound && isImageName(image.Digest) && image.Bytes >= 0
		for _, name := range image.Names {
			sound = sound && isImageName(name)
		}
	}
	return checked(images, err, sound)
}

var imageHandlers = map[method]handler{
	callPull: with(func(c *served, p provider.Imager) {
		pinned, err := c.pull(p)
		c.reply(pulled{Pinned: pinned}, err)
	}),
	callCommit:      answering(func(c *served, p provider.Imager) (any, error) { return p.Commit(c.ctx, c.Ref, c.Name) }),
	callDeleteImage: doing(func(c *served, p provider.Imager) error { return p.DeleteImage(c.ctx, c.Name) }),
	callImages:      answering(func(c *served, p provider.ImageLister) (any, error) { return p.Images(c.ctx) }),
}

func (c *served) pull(p provider.Imager) (string, error) {
	from := c.Image
	from.Trusted = from.Trusted && !c.config.PublicPulls
	if c.Archive {
		archive, discard, err := c.spool()
		if err != nil {
			return "", err
		}
		defer discard()
		from.Archive = archive.Name()
	} else {
		c.watch()
	}
	seldom := rate.Sometimes{Interval: progressEvery}
	return p.Pull(c.ctx, from, func(done, total int64) {
		seldom.Do(func() { c.reply(pulled{Done: done, Total: total}, nil) })
	})
}
