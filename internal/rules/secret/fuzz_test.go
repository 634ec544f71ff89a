package secret

import (
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzBinding wants a secret to be bound to the host and port that net/url reads in what is shown of the binding.
func FuzzBinding(f *testing.F) {
	for _, seed := range []string{"API.test.", "http://a.test:8080/", "https://a.test:443", "a.test@b.test", "*.test", "10.0.0.1", "a.test:0", "ftp://a.test"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		binding, err := parseBinding(text)
		if testfuzz.Refused(t, err) {
			return
		}
		shown := formatBinding(binding)
		again, err := parseBinding(shown)
		want.Equal(t, []any{again, err}, []any{binding, nil})
		parsed, err := url.Parse("//" + strings.TrimPrefix(shown, "http://"))
		want.NoError(t, err)
		want.Equal(t, parsed.Hostname(), binding.Host)
		want.Equal(t, parsed.Port() == "" || parsed.Port() == strconv.Itoa(binding.Port), true)
	})
}
