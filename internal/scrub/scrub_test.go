package scrub

import (
	"cmp"
	"testing"

	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

func TestVectorsCommandScrub(t *testing.T) {
	type input struct {
		Op, Command, Message string
		Max                  *int
	}
	type output struct{ Text string }
	vectors.Run(t, "command-scrub", func(t *testing.T, in input, wanted output) {
		switch in.Op {
		case "shorten":
			want.Equal(t, Shorten(in.Command, *cmp.Or(in.Max, new(MaxCommand))), wanted.Text)
		case "scrub":
			want.Equal(t, Command(in.Message, in.Command), wanted.Text)
		default:
			t.Fatalf("unknown op %q", in.Op)
		}
	})
}

func TestShortenKeepsCharactersWhole(t *testing.T) {
	want.Equal(t, Shorten("a😀b", 2), "a…(4 chars)")
}

func TestLineLeavesATerminalNothingToActOn(t *testing.T) {
	want.Equal(t, Line("é\x1b]52;c;x\a\r\n\t\u009b\u202e ok"), `é\x1b]52;c;x\a\r\n\t\u009b\u202e ok`)
}
