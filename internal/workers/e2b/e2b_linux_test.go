package e2b_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/e2b"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

// TestOnBerthsOwnDoor shares one door, and so one account, among its parts.
func TestOnBerthsOwnDoor(t *testing.T) {
	d := startDoor(t)
	t.Run("contract", d.contract)
	t.Run("faults", func(t *testing.T) {
		for name, try := range faultTrials {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				try(d.trial(t))
			})
		}
	})
	t.Run("server", d.server)
	t.Run("fleet", d.fleet)
}

func (d door) contract(t *testing.T) {
	dir := t.TempDir()
	sandboxes := func(t *testing.T, ref provider.Ref) (ids []string) {
		for _, sandbox := range d.sandboxesOf(t, ref.Box) {
			if sandbox.Metadata["berth_life"] == strconv.Itoa(ref.Life) {
				ids = append(ids, sandbox.ID)
			}
		}
		return ids
	}
	providertest.Run(t, providertest.Subject{
		OwnHostname: true,
		Open: func(t *testing.T) provider.Provider {
			p, err := e2b.New(d.config(dir, d.Server.URL()))
			want.NoError(t, err)
			return p
		},
		Leftovers: func(t *testing.T, ref provider.Ref) []string {
			notes, err := filepath.Glob(filepath.Join(dir, "boxes", ref.Box+".*"))
			want.NoError(t, err)
			return append(notes, sandboxes(t, ref)...)
		},
		Halt: func(t *testing.T, ref provider.Ref) {
			_, err := d.Client.Restart(d.Ctx, sandboxes(t, ref)[0])
			want.NoError(t, err)
		},
	})
	if saved, _ := os.ReadDir(filepath.Join(dir, "saved")); len(saved) > 0 {
		t.Errorf("left behind: %v", saved)
	}
}
