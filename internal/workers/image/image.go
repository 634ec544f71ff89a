// Package image reads OCI images from registries and archives, and trusts neither.
//
//	found, err := image.OpenArchive(ctx, path) // or image.Fetch
//	defer found.Close()
//	size, err := found.Unpack(ctx, progress, applyLayer)
//
// Every byte is checked against a digest, and every size and count against a limit. What is wrong with an image is a
// *protocol.Error, and any other error may pass. Nothing here writes a file.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

const (
	maxDocument = 4 << 20 // an index, a manifest or a config
	maxIndexes  = 4       // within each other
	maxLayers   = 128
	maxEnv      = 16 << 10 // as JSON
	maxBytes    = 32 << 30 // both as it is sent and unpacked
	maxEntries  = 2_000_000
	maxDepth    = 256
	maxName     = 4095
)

// Image is one for this machine, whose layers have not been read yet.
type Image struct {
	// Digest is that of its manifest in a registry, and that of its config in an archive.
	Digest string
	Env    []string

	source source
	layers []descriptor
	// unpacked has the digest of each layer's tar archive.
	unpacked []string
}

// source is a registry or an archive.
type source interface {
	io.Closer
	open(ctx context.Context, d descriptor, isManifest bool) (io.ReadCloser, error)
}

type descriptor struct {
	Digest   string
	Size     int64
	Platform *platform
	// file takes the place of Digest in an archive of docker save.
	file string
}

type platform struct{ OS, Architecture string }

func (p platform) fits() bool { return p == platform{"linux", runtime.GOARCH} }

// manifest is an image's, or an index.
type manifest struct {
	Manifests, Layers []descriptor
	Config            descriptor
}

// Close lets go of the registry or the archive.
func (i *Image) Close() error { return i.source.Close() }

// IsDigest reports whether text is "sha256:" and 64 hexadecimal digits.
func IsDigest(text string) bool {
	digits, ok := strings.CutPrefix(text, "sha256:")
	return ok && len(digits) == 2*sha256.Size && strings.Trim(digits, "0123456789abcdef") == ""
}

func digestOf(document []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(document)) }

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeImageInvalid, "build or save the image again, or use another", format, args...)
}

func tooLarge(what string, limit any) error {
	return protocol.Errorf(protocol.CodeImageInvalid, "use a smaller image", "the image has more than %v %s", limit, what)
}

func wrongPlatform(has string) error {
	return protocol.Errorf(protocol.CodeImageInvalid, "use one that was built for linux/"+runtime.GOARCH,
		"the image is for %.200q, and this machine runs linux/%s", has, runtime.GOARCH)
}

func readDocument(from io.Reader) ([]byte, error) {
	document, err := io.ReadAll(io.LimitReader(from, maxDocument+1))
	if len(document) > maxDocument {
		return nil, tooLarge("MiB in a manifest or its config", maxDocument>>20)
	}
	return document, err
}

func read(ctx context.Context, from source, d descriptor, isManifest bool) ([]byte, error) {
	if d.file == "" && !IsDigest(d.Digest) {
		return nil, invalid("the image names a part by %.80q, which is no SHA-256 digest", d.Digest)
	}
	content, err := from.open(ctx, d, isManifest)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	document, err := readDocument(content)
	if err == nil && d.Digest != "" && digestOf(document) != d.Digest {
		return nil, invalid("the image is corrupt: a manifest or its config does not have the digest %s", d.Digest)
	}
	return document, err
}

// resolve follows indexes to this machine's manifest.
func resolve(ctx context.Context, from source, document []byte) (m manifest, digest string, _ error) {
	for range maxIndexes + 1 {
		if m = (manifest{}); json.Unmarshal(document, &m) != nil || len(m.Manifests)+len(m.Layers) == 0 {
			return m, "", invalid("the image's manifest is malformed, has no layers, or is of Docker's first schema")
		} else if len(m.Manifests) == 0 {
			return m, digestOf(document), nil
		}
		chosen, err := choose(m.Manifests)
		if err == nil {
			document, err = read(ctx, from, chosen, true)
		}
		if err != nil {
			return m, "", err
		}
	}
	return m, "", tooLarge("indexes within each other", maxIndexes)
}

func choose(listed []descriptor) (descriptor, error) {
	var unmarked []descriptor
	var others []string
	for _, d := range listed {
		switch {
		case d.Platform == nil:
			unmarked = append(unmarked, d)
		case d.Platform.fits():
			return d, nil
		default:
			others = append(others, d.Platform.OS+"/"+d.Platform.Architecture)
		}
	}
	switch {
	case len(unmarked) == 0:
		return descriptor{}, wrongPlatform(strings.Join(others, ", "))
	case slices.ContainsFunc(unmarked, func(d descriptor) bool { return d.Digest != unmarked[0].Digest }):
		return descriptor{}, errSeveral()
	}
	return unmarked[0], nil
}

func errSeveral() error {
	return protocol.Errorf(protocol.CodeImageInvalid, "save one image by itself", "there are several images under that name, or in that archive")
}

// load reads a manifest's config, whose digest the Image gets.
func load(ctx context.Context, from source, m manifest) (*Image, error) {
	document, err := read(ctx, from, m.Config, false)
	if err != nil {
		return nil, err
	}
	var config struct {
		platform
		Config struct{ Env []string }
		RootFS struct {
			Unpacked []string `json:"diff_ids"`
		}
	}
	switch err := json.Unmarshal(document, &config); {
	case err != nil || len(m.Layers) == 0 || len(config.RootFS.Unpacked) != len(m.Layers):
		return nil, invalid("the image's config is malformed, or does not list the layers of its manifest")
	case !config.fits():
		return nil, wrongPlatform(config.OS + "/" + config.Architecture)
	case len(m.Layers) > maxLayers:
		return nil, tooLarge("layers", maxLayers)
	}
	var total int64
	for _, layer := range m.Layers {
		if layer.Size < 0 || layer.file == "" && !IsDigest(layer.Digest) {
			return nil, invalid("the image's manifest has a layer without a size or a SHA-256 digest")
		} else if total += min(layer.Size, maxBytes+1); total > maxBytes {
			return nil, tooLarge("GiB", maxBytes>>30)
		}
	}
	return &Image{Digest: digestOf(document), Env: config.Config.Env, source: from, layers: m.Layers, unpacked: config.RootFS.Unpacked}, CheckEnv(config.Config.Env)
}

// CheckEnv refuses variables that no box can have.
func CheckEnv(env []string) error {
	if encoded, _ := json.Marshal(env); len(encoded) > maxEnv {
		return tooLarge("KiB of variables", maxEnv>>10)
	}
	if slices.ContainsFunc(env, func(pair string) bool { return strings.IndexByte(pair, '=') < 1 || strings.Contains(pair, "\x00") }) {
		return invalid("the image has a variable that is not of the form NAME=value")
	}
	return nil
}
