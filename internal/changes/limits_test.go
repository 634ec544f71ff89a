package changes

import (
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

func TestPathsAreLimitedOnBothSides(t *testing.T) {
	for limit, pathOf := range map[int]func(n int) string{
		4096: func(n int) string { return strings.Repeat("a", n) },
		200:  func(n int) string { return strings.Repeat("a/", n-1) + "a" },
	} {
		_, _, err := readWorkspace(t, testimage.Pack([]testimage.Entry{testimage.File(pathOf(limit), "")}))
		want.NoError(t, err)
		_, _, err = readWorkspace(t, testimage.Pack([]testimage.Entry{testimage.File(pathOf(limit+1), "")}))
		want.Code(t, err, protocol.CodeOf(tooMuch("")))
	}
}
