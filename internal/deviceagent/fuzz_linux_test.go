package deviceagent

import (
	"os"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzSettings wants a file that is refused to allow nothing, and any other to read the same with a byte order mark and CRLF.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{
		"{\n\"allowDirs\": [\"/a\"],\n\"devCommands\": true,\n\"diskFloorMb\": 1\n}\n", "", "null", "[]", `{"manageBoxes":true,"other":1}`, `{"listBoxes":true,"listBoxes":false}`,
		`{"diskFloorMb":-1}`, `{"devCommands":true,"allowDirs":["a"]}`, `{"allowDirs":["/` + strings.Repeat("a", 5000) + `"]}`, strings.Repeat("[", 20_000),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		testfuzz.Frugal(t, len(text))
		h := Home{home.Dir(t.TempDir())}
		want.NoError(t, os.MkdirAll(h.path(""), 0o700))
		read := func(text string) (Settings, error) {
			want.NoError(t, os.WriteFile(h.SettingsPath(), []byte(text), 0o600))
			return h.Settings()
		}
		settings, err := read(text)
		if testfuzz.Refused(t, err) {
			want.Equal(t, settings, Settings{})
			return
		} else if len(text) > maxSettings/8 {
			return
		}
		again, err := read("\ufeff" + strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\n", "\r\n"))
		want.NoError(t, err)
		want.Equal(t, again, settings)
		_, err = read(string(testfuzz.AsWindowsSaves(text + "\n")))
		want.Equal(t, testfuzz.Refused(t, err), true)
		want.Contains(t, err.Error(), "UTF-16")
	})
}
