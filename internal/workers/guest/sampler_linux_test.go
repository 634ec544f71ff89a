//go:build amd64 || arm64

package guest

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server/pse"

	"github.com/berthworks/berth/internal/want"
)

func TestThisReleaseOfNATSLetsItsSamplerBeStopped(t *testing.T) {
	sample := func() error { return pse.ProcUsage(new(float64), new(int64), new(int64)) }
	want.NoError(t, sample())
	defer func(file string) { sampledFile = file }(sampledFile)
	stopSampler()
	want.Equal(t, sample() != nil, true)
}
