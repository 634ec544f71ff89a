//go:build amd64 || arm64

package remote

import (
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

// linked is a Provider whose Close cuts its link, as the end of a leader does.
type linked struct {
	*Provider
	cut func()
}

func (l linked) Close() error {
	l.cut()
	return nil
}

func TestContract(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	dir := t.TempDir()
	near := openLocal(t, dir)
	providertest.Run(t, providertest.Subject{
		Image: func(t *testing.T, version string) provider.ImageSource {
			return provider.ImageSource{Archive: testimage.Versioned(t, version)}
		},
		Open: func(t *testing.T) provider.Provider {
			p, cut := lend(t, near)
			return linked{p, cut}
		},
		Leftovers: func(t *testing.T, ref provider.Ref) []string {
			folders, err := filepath.Glob(filepath.Join(dir, "boxes", ref.Box+".*"))
			want.NoError(t, err)
			return folders
		},
		Halt: func(t *testing.T, ref provider.Ref) { want.NoError(t, near.(provider.Sleeper).Sleep(t.Context(), ref)) },
	})
}
