package e2bapi

import (
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzEnvelope wants a stream's request to be taken only if it is exactly one plain frame.
func FuzzEnvelope(f *testing.F) {
	for _, seed := range []string{"\x00\x00\x00\x00\x02{}", "\x01\x00\x00\x00\x02{}", "\x00\xff\xff\xff\xff{}", "\x00\x00\x00\x00\x02{}{}", "\x00", "\x00\x00\x00\x00\x0b" + `{"A_b":[1]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		testfuzz.Frugal(t, len(body))
		if err := decodeMessage(body, streamMedia, new(struct{ AB []int })); err != nil {
			want.Equal(t, failureOf(httptest.NewRequest(http.MethodPost, "/", nil), err).code, "invalid_argument")
		} else {
			want.Equal(t, body[:frameHeader], binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body)-frameHeader)))
		}
	})
}
