//go:build amd64 || arm64

package local

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

func TestContract(t *testing.T) {
	needBoxes(t)
	// Too long for a socket address, and with what separates an overlay's options.
	dir := filepath.Join(t.TempDir(), "a,b:c d", strings.Repeat("long", 30))
	providertest.Run(t, providertest.Subject{
		Image: func(t *testing.T, version string) provider.ImageSource {
			return provider.ImageSource{Archive: testimage.Versioned(t, version)}
		},
		Open:      func(t *testing.T) provider.Provider { return openAt(t, dir) },
		Leftovers: func(t *testing.T, ref provider.Ref) []string { return leftovers(t, dir, ref) },
		Halt: func(t *testing.T, ref provider.Ref) {
			b, _ := openAt(t, dir).box(ref)
			halt(t, b)
		},
	})
}
