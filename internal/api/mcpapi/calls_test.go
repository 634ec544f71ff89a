package mcpapi

import (
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestATokensCallsHoldSoManyBytes(t *testing.T) {
	var all calls
	begin := func(bearer string, size int) (func(), error) {
		_, done, err := all.begin(t.Context(), bearer, "", "1", size)
		return done, err
	}
	for range 2 { // the second time, in the room that the first has given back
		var ends []func()
		for _, bearer := range []string{"a", "a", "a", "a", "b"} {
			done, err := begin(bearer, 4<<20)
			want.NoError(t, err)
			ends = append(ends, done)
		}
		_, err := begin("a", 1)
		want.Code(t, err, protocol.CodeOverloaded)
		for _, done := range ends {
			done()
		}
	}
}
