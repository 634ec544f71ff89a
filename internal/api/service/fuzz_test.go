package service

import (
	"reflect"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzRequests wants any body of any operation to be refused with a code, or to be one that could be sent again.
func FuzzRequests(f *testing.F) {
	table := Table()
	for i, seed := range []string{
		`{"name":"a","cpus":1.5,"labels":{"a":"b"},"manifest":{"a":[]},"mounts":[{}]}`, "\ufeff {}\r\n", `{"at":"2026-01-01T00:00:00Z"}`, `{"box":1}`, `{"box":null,"other":1}`, `[`,
	} {
		f.Add(uint8(i), []byte(seed))
	}
	f.Add(uint8(0), []byte(`{"labels":{"`+strings.Repeat("a", 5000)+`":1}}`))
	f.Fuzz(func(t *testing.T, number uint8, body []byte) {
		testfuzz.Frugal(t, len(body))
		op := table[int(number)%len(table)]
		request := reflect.New(op.Request).Interface()
		if !testfuzz.Refused(t, op.Decode(body, request)) {
			_, err := Encode(request)
			want.NoError(t, err)
		}
	})
}
