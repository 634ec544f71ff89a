package testenv

import (
	"fmt"
	"strings"
	"testing"
)

type recorder struct {
	testing.TB
	said string
}

func (r *recorder) Skipf(format string, args ...any) {
	r.said += "skip: " + fmt.Sprintf(format, args...)
}
func (r *recorder) Fatalf(format string, args ...any) {
	r.said += "fail: " + fmt.Sprintf(format, args...)
}

func TestMissingSkipsExceptInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skip: ", "false": "skip: ", "true": "fail: "} {
		t.Setenv("CI", ci)
		r := &recorder{TB: t}
		Missing(r, "a widget", "install widgets")
		if !strings.HasPrefix(r.said, want) || !strings.Contains(r.said, "a widget") || !strings.HasSuffix(r.said, "install widgets") {
			t.Errorf("with CI=%q it said %q", ci, r.said)
		}
	}
}
