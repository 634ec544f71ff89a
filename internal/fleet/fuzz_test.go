package fleet

import (
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzInvitation wants a join URL to survive being written again, and a refusal not to repeat it.
func FuzzInvitation(f *testing.F) {
	rest := "/worker/abc/" + strings.Repeat("0a", 32) + "/hush"
	for _, seed := range []string{"berth://a.test:1" + rest, "\ufeff berth://[::1]:1" + rest + "/\r\n", "berth://a.test" + rest, "https://a.test:1" + rest, "berth://a.test:1" + rest + " #"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		invitation, err := ParseInvitation(text)
		if testfuzz.Refused(t, err) {
			want.Equal(t, strings.Contains(err.Error(), "hush"), false)
		} else if !strings.Contains(text, "%") { // which none that berth prints has
			again, err := ParseInvitation(invitation.URL())
			want.Equal(t, []any{again, err}, []any{invitation, nil})
		}
	})
}
