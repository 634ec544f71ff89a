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
	var manual []byte
	pages, _ := filepath.Glob("docs/*.md")
	for _, path := range pages {
		page, err := os.ReadFile(path)
		want.NoError(t, err)
		manual = append(manual, page...)
	}
	sources, _ := filepath.Glob("events/*.go")
	more, _ := filepath.Glob("events/protocol/*.go")
	declaration := regexp.MustCompile(`(?:EventType\(\) string \{ return|Code += |\tOp\w+ += ) ?"([^"]+)"`)
	names := 0
	for _, path := range append(sources, more...) {
		source, err := os.ReadFile(path)
		want.NoError(t, err)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			if names++; !strings.Contains(string(manual), "`"+match[1]+"`") {
				t.Errorf("the manual lacks %s", match[1])
			}
		}
	}
	if names < 80 {
		t.Fatalf("only %d names were found in the source", names)
	}
}
