package testimage

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Registry serves images on loopback, over plain HTTP.
type Registry struct {
	// Host is its address and port, with which references to it begin.
	Host string

	t         testing.TB
	server    *httptest.Server
	store     http.Handler
	intercept atomic.Pointer[Interceptor]
}

// Interceptor answers a request in the registry's place, or passes it on.
type Interceptor func(w http.ResponseWriter, r *http.Request, registry http.Handler)

// StartRegistry starts one that lasts as long as the test.
func StartRegistry(t testing.TB) *Registry {
	r := &Registry{t: t, store: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	r.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) { next.ServeHTTP(w, request) })
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { (*r.intercept.Load())(w, request, r.store) }))
	r.Host = r.server.Listener.Addr().String()
	t.Cleanup(r.Close)
	return r
}

// Close makes the registry unreachable.
func (r *Registry) Close() { r.server.Close() }

// Intercept takes the place of any earlier Interceptor. Pushes go past it.
func (r *Registry) Intercept(interceptor Interceptor) { r.intercept.Store(&interceptor) }

// Push stores an image as "name:tag", or an index of several, and returns the whole reference.
func (r *Registry) Push(name string, images ...Image) (reference string) {
	r.t.Helper()
	repository, tag, _ := strings.Cut(name, ":")
	var listed []object
	for _, image := range images {
		blobs := map[string][]byte{}
		manifest := image.build(blobs)
		for digest, blob := range blobs {
			r.send(http.MethodPost, repository+"/blobs/uploads/?digest="+digest, "application/octet-stream", blob)
		}
		r.send(http.MethodPut, repository+"/manifests/"+tag, manifestType, manifest)
		entry := describe(manifestType, manifest)
		entry["platform"] = object{"os": "linux", "architecture": image.arch()}
		listed = append(listed, entry)
	}
	if len(images) > 1 {
		r.send(http.MethodPut, repository+"/manifests/"+tag, indexType, encode(object{"schemaVersion": 2, "mediaType": indexType, "manifests": listed}))
	}
	return r.Host + "/" + name
}

func (r *Registry) send(method, path, mediaType string, body []byte) {
	r.t.Helper()
	request, answer := httptest.NewRequest(method, "/v2/"+path, bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", mediaType)
	if r.store.ServeHTTP(answer, request); answer.Code != http.StatusCreated {
		r.t.Fatalf("%s %s: %d %s", method, path, answer.Code, answer.Body)
	}
}
