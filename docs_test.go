package berth_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func TestTheManualNamesEveryOperationEventAndCode(t *testing.T) {
	manual, err := os.ReadFile("docs/api.md")
	want.NoError(t, err)
	sources, _ := filepath.Glob("events/*.go")
	more, _ := filepath.Glob("events/protocol/*.go")
	declaration := regexp.MustCompile(`(?:EventType\(\) string \{ return|Code += |\tOp\w+ += ) ?"([^"]+)"`)
	names := 0
	for _, path := range append(sources, more...) {
		source, err := os.ReadFile(path)
		want.NoError(t, err)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			if names++; !strings.Contains(string(manual), "`"+match[1]+"`") {
				t.Errorf("docs/api.md lacks %s", match[1])
			}
		}
	}
	if names < 80 {
		t.Fatalf("only %d names were found in the source", names)
	}
}
