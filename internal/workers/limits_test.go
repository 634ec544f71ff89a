package workers

import (
	"fmt"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

func TestANodeHasAtMost64Providers(t *testing.T) {
	described, providers := hostDescription{Offers: map[string]events.Offer{}}, map[string]provider.Provider{}
	for n := 1; n <= 65; n++ {
		one := remote.Description{ID: fmt.Sprint("p", n)}
		p, err := remote.New(&nodelink.Link{}, one)
		want.NoError(t, err)
		described.Providers, described.Offers[one.ID], providers[one.ID] = append(described.Providers, one), events.Offer{}, p
		want.Equal(t, described.isSound(providers), n <= 64)
	}
}
