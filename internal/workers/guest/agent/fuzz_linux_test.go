package agent

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// anaIn returns the zero user if the tables do not have her.
func anaIn(t *testing.T, users, groups string) user {
	dir := t.TempDir()
	usersPath, groupsPath := filepath.Join(dir, "passwd"), filepath.Join(dir, "group")
	want.NoError(t, errors.Join(os.WriteFile(usersPath, []byte(users), 0o600), os.WriteFile(groupsPath, []byte(groups), 0o600)))
	found, fault := findUser("ana", usersPath, groupsPath)
	want.Equal(t, fault == nil, found.name == "ana")
	return found
}

const anasLine = "ana:x:1200:1200::/home/ana:/bin/sh\n"

// FuzzUsers wants a user to come from a line of her own with ids that the kernel takes as they are, and the tables to read
// the same with a byte order mark and CRLF.
func FuzzUsers(f *testing.F) {
	f.Add(anasLine, "crew:x:77:bo,ana\nother:x:78:anabel\nana:x:1200:ana\n")
	f.Add("ana:x:4294967295:0::/:\nana:x:-1:0::/:\nana:x\n\nana:x:1:2:::", "a:x:4294967295:ana\nb:x::ana\n:::")
	f.Add("anabel:x:0:0::/:/bin/sh\n#ana:x:0:0::/:/bin/sh", "")
	f.Fuzz(func(t *testing.T, users, groups string) {
		testfuzz.Frugal(t, len(users+groups))
		found := anaIn(t, users, groups)
		if found.name != "" {
			want.Contains(t, "\n"+strings.TrimPrefix(users, "\ufeff"), "\nana:")
			want.Equal(t, max(found.uid, slices.Max(found.groups)) <= math.MaxInt32, true)
			want.Equal(t, slices.Contains(found.groups[1:], found.gid), false)
			want.Equal(t, len(found.groups)-1 <= strings.Count(groups, "ana"), true)
		}
		saved := func(table string) string {
			return "\ufeff" + strings.ReplaceAll(strings.TrimPrefix(table, "\ufeff"), "\n", "\r\n")
		}
		if len(users+groups) < maxTable/4 {
			want.Equal(t, anaIn(t, saved(users), saved(groups)), found)
		}
	})
}

func TestALineThatTheLimitCutsNamesNobody(t *testing.T) {
	const first, cutOff = "crew:x:77:ana\n", "\nwheel:x:10:ana"
	groups := first + strings.Repeat("#", maxTable-len(first+cutOff)) + cutOff + "bel\n"
	want.Equal(t, anaIn(t, anasLine, groups).groups, []uint32{1200, 77})
}
