package docker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	oci "github.com/berthworks/berth/internal/workers/image"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// ownDefault is the system of a box that names no image. If the daemon has none of that name, it is stockDefault.
	ownDefault, stockDefault = "berth-default:latest", "buildpack-deps:bookworm-scm"

	// Each image that has been pinned has its id as a tag here, so that it stays when its other tags move on.
	pinnedRepository = "berth-image"
	commitRepository = "berth-commit"
	maxReference     = 512
)

type image struct {
	ID, Os, Architecture  string
	RepoTags, RepoDigests []string
	Config                struct{ Labels map[string]string }
}

func (i image) pin() string { return pinnedRepository + ":" + strings.TrimPrefix(i.ID, "sha256:") }

func (p *docker) image(ctx context.Context, name string) (i image, err error) {
	if name == "" || len(name) > maxReference || !providerkit.IsPlain(name, "._-/:@") || path.Clean("/"+name) != "/"+name {
		return i, protocol.Errorf(protocol.CodeImageInvalid, "give a reference such as debian:13", "%.100q is not the name of an image", name)
	}
	err = p.do(ctx, "GET /images/"+name+"/json", nil, &i)
	return i, err
}

func (p *docker) imageFor(ctx context.Context, pl plan) (string, error) {
	name := pl.Image
	if name == "" {
		name = ownDefault
		if _, err := p.image(ctx, name); isMissing(err) {
			name = stockDefault
		}
	}
	i, err := p.fetch(ctx, pl.daemon, provider.ImageSource{Name: name}, nil)
	return i.ID, err
}

func (p *docker) Pull(ctx context.Context, from provider.ImageSource, progress func(done, total int64)) (string, error) {
	d, err := p.use(ctx)
	if err != nil {
		return "", err
	}
	isPinned := hasWholeDigest(from.Name)
	if !from.Trusted {
		// The daemon would fetch from any address, and an archive's tags would replace those of others.
		if isPinned {
			if i, err := p.image(ctx, from.Name); err == nil && slices.Contains(i.RepoTags, i.pin()) {
				return from.Name, nil
			} else if unlessMissing(err) != nil {
				return "", err
			}
		}
		return "", protocol.Errorf(protocol.CodeImageForbidden, "have an admin boot a box from it and give you that box's pinned image, or name its registry in BERTH_IMAGE_REGISTRY",
			"on docker only an admin may bring in an image")
	}
	if from.Archive != "" {
		if from.Name, err = p.load(ctx, from.Archive); err != nil {
			return "", err
		}
		from.Refresh = false
	}
	i, err := p.fetch(ctx, d, from, progress)
	if err == nil {
		err = p.pin(ctx, i)
	}
	if err != nil || isPinned {
		return from.Name, err
	} else if len(i.RepoDigests) > 0 && from.Archive == "" {
		return i.RepoDigests[0], nil // which another daemon can pull too
	}
	return i.ID, nil
}

// hasWholeDigest is false for the first digits of an id, which Docker would take for it and anyone could guess.
func hasWholeDigest(name string) bool {
	digits, isDigest := strings.CutPrefix(name[strings.LastIndex(name, "@")+1:], "sha256:")
	sum, err := hex.DecodeString(digits)
	return isDigest && err == nil && len(sum) == sha256.Size
}

func (p *docker) pin(ctx context.Context, i image) error {
	return p.do(ctx, "POST /images/"+i.ID+"/tag?repo="+strings.Replace(i.pin(), ":", "&tag=", 1), nil, nil)
}

// fetch pulls an image unless the daemon has it.
func (p *docker) fetch(ctx context.Context, d daemon, from provider.ImageSource, progress func(done, total int64)) (image, error) {
	i, err := p.image(ctx, from.Name)
	if !strings.HasPrefix(from.Name, "sha256:") && (isMissing(err) || err == nil && from.Refresh) {
		if err = p.download(ctx, from.Name, progress); err == nil {
			i, err = p.image(ctx, from.Name)
		}
	}
	r, refused := errors.AsType[*refusal](err)
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(r.Message, word) })
	}
	switch {
	case refused && (isMissing(err) || says("not found", "manifest unknown", "unauthorized", "denied", "no basic auth")):
		return i, protocol.Errorf(protocol.CodeImageNotFound, "check its name; if it needs a login, fetch it with `docker pull` first", "there is no image %.200q: %v", from.Name, err)
	case refused && (hasStatus(err, http.StatusBadRequest) || says("invalid reference", "verification failed", "no matching manifest", "register layer") && !says("no space")):
		return i, protocol.Errorf(protocol.CodeImageInvalid, "choose another image", "the image %.200q cannot be used: %v", from.Name, err)
	case err == nil && (i.Os != "linux" || i.Architecture != d.arch()):
		return i, protocol.Errorf(protocol.CodeImageInvalid, "choose an image for linux/"+d.arch(), "the image %.200q is for another kind of machine", from.Name)
	}
	return i, err
}

func (p *docker) download(ctx context.Context, name string, progress func(done, total int64)) error {
	if !strings.Contains(path.Base(name), ":") {
		name += ":latest" // or Docker pulls every tag
	}
	type amount struct{ done, total int64 }
	var all amount
	layers := map[string]amount{}
	return p.follow(ctx, "POST /images/create?fromImage="+url.QueryEscape(name), nil, func(s step) {
		was := layers[s.ID]
		now := amount{max(was.done, s.ProgressDetail.Current), max(was.total, s.ProgressDetail.Total, s.ProgressDetail.Current)}
		if s.Status == "Download complete" {
			now.done = now.total
		} else if s.Status != "Downloading" {
			return
		}
		layers[s.ID], all = now, amount{all.done + now.done - was.done, all.total + now.total - was.total}
		if progress != nil {
			progress(all.done, all.total)
		}
	})
}

// load returns a name of the archive's image.
func (p *docker) load(ctx context.Context, archive string) (name string, err error) {
	file, err := os.Open(archive)
	if errors.Is(err, fs.ErrNotExist) {
		return "", protocol.Errorf(protocol.CodeImageNotFound, "send it again", "the image's archive is gone")
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	if err := oci.CheckLayers(ctx, archive); err != nil { // Docker does not read a layer that it has, and bends names that lead out
		return "", err
	}
	err = p.follow(ctx, "POST /images/load?quiet=1", file, func(s step) {
		if what, loaded, _ := strings.Cut(strings.TrimSpace(s.Stream), ": "); strings.HasPrefix(what, "Loaded image") && name == "" {
			name = loaded
		}
	})
	if _, refused := errors.AsType[*refusal](err); refused || err == nil && name == "" {
		return "", protocol.Errorf(protocol.CodeImageInvalid, "send what `docker save` writes; an OCI layout needs a daemon with the containerd image store", "Docker finds no whole image in the archive")
	}
	return name, err
}

// commit returns the id of an image that has nothing of the box's labels, key or guest.
func (p *docker) commit(ctx context.Context, c container, repository, tag, snapshot string) (string, error) {
	labels := map[string]string{labelSnapshot: snapshot, labelImage: "", labelUserHome: ""}
	for name := range (box{}).labels() {
		labels[name] = ""
	}
	var made struct{ ID string }
	err := p.do(ctx, "POST /commit?pause=0&container="+c.ID+"&repo="+repository+"&tag="+tag, map[string]any{
		"Labels": labels, "Env": []string{hosted.KeyVariable + "="}, "Entrypoint": []string{"/bin/sh"},
	}, &made)
	return made.ID, err
}

func (p *docker) Commit(ctx context.Context, ref provider.Ref, name string) (pinned string, err error) {
	err = p.locks.Hold(ctx, box(ref).name(), func() error {
		i, err := p.image(ctx, commitRepository+":"+digestOf(name))
		if isMissing(err) {
			var c container
			if c, err = p.whole(ctx, box(ref)); err == nil && c.State.Running {
				err = invalid("put it to sleep first", "only a box that is asleep can be kept as an image")
			} else if err == nil {
				i.ID, err = p.commit(ctx, c, commitRepository, digestOf(name), "")
			}
		}
		if err != nil {
			return err
		}
		pinned = i.ID
		return p.pin(ctx, i)
	})
	return pinned, err
}

// DeleteImage takes away berth's tags. The image stays while it has others.
func (p *docker) DeleteImage(ctx context.Context, pinned string) error {
	i, err := p.image(ctx, pinned)
	if err != nil {
		return p.unlessUnused(unlessMissing(err))
	}
	for _, name := range append(i.RepoDigests, i.ID) {
		if users, err := p.containers(ctx, filter("label", labelImage+"="+name)); err != nil {
			return err
		} else if len(users) > 0 {
			return protocol.Errorf(protocol.CodeImageInUse, "remove its boxes and their snapshots first", "the image is in use")
		}
	}
	for _, tag := range i.RepoTags {
		if err == nil && (tag == i.pin() || strings.HasPrefix(tag, commitRepository+":")) {
			err = unlessMissing(p.do(ctx, "DELETE /images/"+tag+"?force=1", nil, nil))
		}
	}
	return err
}
