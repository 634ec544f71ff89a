package berth

import (
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	for given, wanted := range map[string]string{"": "127.0.0.1:0", "localhost:80": "127.0.0.1:80", "[::1]:7": "[::1]:7"} {
		address, err := parseListen(given)
		want.NoError(t, err)
		want.Equal(t, address.String(), wanted)
	}
	for _, given := range []string{":80", "0.0.0.0:80", "[::]:80", "192.0.2.1:80", "example.test:80", "127.0.0.1", "127.0.0.1:65536"} {
		_, err := parseListen(given)
		want.Code(t, err, protocol.CodeListenFailed)
	}
}
