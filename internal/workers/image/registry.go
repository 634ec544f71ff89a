package image

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/workers/gateway"
)

const (
	dialLimit = 30 * time.Second
	// silenceLimit is how long a registry may send nothing.
	silenceLimit = 2 * time.Minute

	manifestTypes = "application/vnd.oci.image.index.v1+json,application/vnd.oci.image.manifest.v1+json," +
		"application/vnd.docker.distribution.manifest.list.v2+json,application/vnd.docker.distribution.manifest.v2+json"
	allowRemedy = "ask an admin to start the server with --image-registry for it, or give the image as an archive"
)

// Reference names an image in a registry.
type Reference struct{ parsed name.Reference }

// Parse completes a reference as Docker does.
func Parse(text string) (Reference, error) {
	parsed, err := name.ParseReference(text)
	if err != nil {
		return Reference{}, protocol.Errorf(protocol.CodeInvalidRequest,
			"give one in lower case, such as debian:13 or ghcr.io/owner/name@sha256:DIGEST, or the path of an archive", "%.200q is no reference to an image", text)
	}
	return Reference{parsed}, nil
}

// String returns the whole reference.
func (r Reference) String() string { return r.parsed.Name() }

// At returns the reference to a digest in the same repository.
func (r Reference) At(digest string) string { return r.parsed.Context().Name() + "@" + digest }

// IsOn reports whether the reference leads to a registry, which is given as HOST or HOST:PORT.
func (r Reference) IsOn(host string) bool {
	other, err := name.NewRegistry(host, name.StrictValidation)
	return err == nil && other.RegistryStr() == r.parsed.Context().RegistryStr()
}

type registry struct {
	reference Reference
	trusted   bool
	plain     *http.Transport
	client    http.Client
	// barred says that a connection was not made, as its address is closed.
	barred atomic.Bool
}

// Fetch reads an image's manifest and config. Unless it is trusted, it uses no credentials and no proxy, and reaches only
// addresses that a box could, wherever the registry redirects it.
func Fetch(ctx context.Context, reference Reference, trusted bool) (*Image, error) {
	r := &registry{reference: reference, trusted: trusted}
	r.plain = &http.Transport{DialContext: r.dial, DisableCompression: true, MaxResponseHeaderBytes: 1 << 20}
	if trusted {
		r.plain.Proxy = http.ProxyFromEnvironment
	}
	found, err := r.image(ctx)
	if err != nil {
		_ = r.Close()
		return nil, r.explain(ctx, err)
	}
	return found, nil
}

func (r *registry) image(ctx context.Context) (_ *Image, err error) {
	repository, credentials := r.reference.parsed.Context(), authn.Anonymous
	if r.trusted {
		if credentials, err = authn.Resolve(ctx, authn.DefaultKeychain, repository); err != nil {
			// Its words may quote them.
			return nil, protocol.Errorf(protocol.CodeImageNotFound, "mend Docker's config.json or its credential helper there", "the registry credentials on the node cannot be read")
		}
	}
	if r.client.Transport, err = transport.NewWithContext(ctx, repository.Registry, credentials, r.plain, []string{repository.Scope(transport.PullScope)}); err != nil {
		return nil, err
	}
	top := descriptor{file: r.reference.parsed.Identifier()}
	if _, byDigest := r.reference.parsed.(name.Digest); byDigest {
		top = descriptor{Digest: top.file}
	}
	document, err := read(ctx, r, top, true)
	if err != nil {
		return nil, err
	}
	m, digest, err := resolve(ctx, r, document)
	if err != nil {
		return nil, err
	}
	found, err := load(ctx, r, m)
	if err != nil {
		return nil, err
	}
	found.Digest = digest
	return found, nil
}

// open never follows the URLs that a manifest may give for a layer.
func (r *registry) open(ctx context.Context, d descriptor, isManifest bool) (io.ReadCloser, error) {
	repository, kind, accept := r.reference.parsed.Context(), "/blobs/", "*/*"
	if isManifest {
		kind, accept = "/manifests/", manifestTypes
	}
	at := url.URL{Scheme: repository.Scheme(), Host: repository.RegistryStr(), Path: "/v2/" + repository.RepositoryStr() + kind + d.file + d.Digest}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	answer, err := r.client.Do(request)
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	if answer.StatusCode != http.StatusOK {
		_ = answer.Body.Close()
		return nil, r.explain(ctx, &transport.Error{StatusCode: answer.StatusCode})
	}
	return answer.Body, nil
}

func (r *registry) Close() error {
	r.plain.CloseIdleConnections()
	return nil
}

// dial judges the very address that is connected to, so a name that changes its answer gains nothing.
func (r *registry) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialLimit, Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); !r.trusted && (err != nil || gateway.IsClosed(to)) {
			r.barred.Store(true)
			return errors.New("the address is closed")
		}
		return nil
	}}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return impatient{conn}, nil
}

type impatient struct{ net.Conn }

func (c impatient) Read(into []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silenceLimit))
	return c.Conn.Read(into)
}

// explain quotes none of a registry's own words, since errors are stored for good.
func (r *registry) explain(ctx context.Context, err error) error {
	host := r.reference.parsed.Context().RegistryStr()
	answer, answered := errors.AsType[*transport.Error](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case protocol.CodeOf(err) != "":
		return err
	case !answered && r.barred.Load():
		return protocol.Errorf(protocol.CodeImageForbidden, allowRemedy, "registry %s leads to a private address or to the server's own machine, which only an admin's pull may reach", host)
	case !answered:
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // without the URL, which may be a signed one
		}
		return protocol.Errorf(protocol.CodeProviderFailed, "check the image's name and the node's network, or give the image as an archive",
			"registry %s cannot be reached: %s", host, scrub.Shorten(scrub.Line(err.Error()), 300))
	case answer.StatusCode == http.StatusNotFound:
		return protocol.Errorf(protocol.CodeImageNotFound, "check its name and its tag", "the registry does not have %s, or a part of it", r.reference)
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		remedy := allowRemedy
		if r.trusted {
			remedy = "run `docker login` on the node, as the server's user"
		}
		return protocol.Errorf(protocol.CodeImageNotFound, "check its name; if it is private, "+remedy, "the registry does not have %s, or wants credentials for it", r.reference)
	}
	return protocol.Errorf(protocol.CodeProviderFailed, "try again later", "registry %s answered %d %s", host, answer.StatusCode, http.StatusText(answer.StatusCode))
}
