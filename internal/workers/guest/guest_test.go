package guest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

func TestNoImportDelaysTheGuestsStart(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", ".").Output()
	want.NoError(t, err)
	for _, late := range []string{"net", "net/netip", "regexp", "runtime/debug", "text/tabwriter", "unique"} {
		if slices.Contains(strings.Fields(string(listed)), late) {
			t.Errorf("the guest imports %s, so each box pays for all the initialisers before that one", late)
		}
	}
}

func TestTheGuestCapturesAsMuchAsProvidersPromise(t *testing.T) {
	want.Equal(t, wire.CaptureLimit, provider.CaptureLimit)
}
