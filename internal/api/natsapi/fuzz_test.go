package natsapi

import (
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berthworks/berth/internal/want"
)

// FuzzSubjects wants any text to become one literal token, from which it can be read again.
func FuzzSubjects(f *testing.F) {
	for _, seed := range []string{"a.b~c", "* >\r\n", "%41é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token := escape(text)
		want.Equal(t, server.IsValidPublishSubject(token) && !strings.Contains(token, "."), true)
		if text != "" {
			again, err := url.PathUnescape(strings.ReplaceAll(token, "~", "."))
			want.Equal(t, []any{again, err}, []any{text, nil})
		}
	})
}
