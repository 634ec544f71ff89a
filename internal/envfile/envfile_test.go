package envfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestABlockWithABOMAndCRLFReadsLikeACleanOne(t *testing.T) {
	text, err := Clean("\ufeff\r\n# why\r\nRUN a \\\r\n  b\r\n\r\n")
	want.NoError(t, err)
	want.Equal(t, text, "# why\nRUN a \\\n  b\n")
}

func TestWhatIsOutsideTheSubsetIsRefusedWithItsLine(t *testing.T) {
	for _, line := range []string{
		"FROM x", "COPY a b", "USER me", "RUN", "RUN --mount=type=cache a", "RUN cat <<EOF", "RUN []", "RUN a \\", "RUN a\x1b[2K", "RUN a\u202eb", "# a\rb", "RUN \xff",
		"ENV A", "ENV A=b C", `ENV A="b`, "ENV A=${B:+c}", "ENV SANDBOX_ENVIRONMENT_HASH=x",
	} {
		_, err := Clean("\nRUN true\n" + line + "\n")
		want.Contains(t, want.Code(t, err, protocol.CodeInvalidRequest).Message, "line 3: ")
	}
	_, err := Clean("RUN " + strings.Repeat("x", MaxBytes))
	want.Code(t, err, protocol.CodeRequestTooLarge)
}

func TestTheSameBlocksGiveTheSameBytesAndSteps(t *testing.T) {
	c := Compose("base@sha256:1", nil, []Section{{"b", "RUN [\"x\", \"y\"]\n"}, {"a", "ENV P=/o:$P Q='$P' R=\"${P:-d} e\"\nenv S two words\n"}})
	want.Equal(t, c.String(), "# section berth:base\nFROM base@sha256:1\n\n# section a\nENV P=/o:$P Q='$P' R=\"${P:-d} e\"\nenv S two words\n\n# section b\nRUN [\"x\", \"y\"]\n")
	var steps []string
	env, err := c.Run(func(step Step) ([]byte, error) {
		steps = append(steps, fmt.Sprint(step.Section, step.Line, step.Args, len(step.Env)))
		return []byte("/bin"), nil
	})
	want.NoError(t, err)
	want.Equal(t, steps, []string{`a1 [/bin/sh -c printf %s "${P-}"] 0`, "b1 [x y] 4"})
	want.Equal(t, env, []string{"P=/o:/bin", "Q=$P", "R=/bin e", "S=two words"})
}

func TestVariablesCannotGrowWithoutBound(t *testing.T) {
	_, err := Compose("base", nil, []Section{{"a", "ENV A=xx\n" + strings.Repeat("ENV A=$A$A$A\n", 30)}}).Run(nil)
	want.Code(t, err, protocol.CodeBuildFailed)
}
