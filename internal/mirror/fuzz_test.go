package mirror

import (
	"regexp"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
)

// FuzzPaths wants another server to be able to name only what lies among the keys, blobs and uploads.
func FuzzPaths(f *testing.F) {
	const key = "commands-20260101-0123456789abcdef-0123456789abcdef"
	for _, seed := range []string{KeyPath(key), BlobPath(key, strings.Repeat("0", 64)), "uploads/abcdefghijkl.tar", "keys/../admin.token", `uploads/a\..\b.tar`} {
		f.Add(seed)
	}
	shared := regexp.MustCompile(`^(keys|blobs|uploads)(/[\w-][\w.-]*){1,2}$`)
	f.Fuzz(func(t *testing.T, at string) {
		if file, err := parse(at); !testfuzz.Refused(t, err) && !shared.MatchString(file.path) {
			t.Fatalf("it takes %q", file.path)
		}
	})
}
