package filesync

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func TestPatternsAreLimitedOnBothSides(t *testing.T) {
	line := strings.Repeat("a", 1024)
	want.NoError(t, CheckIgnore([]string{line}))
	want.Contains(t, fmt.Sprint(CheckIgnore([]string{line + "a"})), "longer than 1024 bytes")
	file := slices.Repeat([]string{line[1:]}, 256)
	want.NoError(t, CheckIgnore(file))
	file[0] = line
	want.Contains(t, fmt.Sprint(CheckIgnore(file)), "longer than 256 KiB")
}
