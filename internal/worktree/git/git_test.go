package git

import (
	"bytes"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestAnAnswerIsLimitedOnBothSides(t *testing.T) {
	const limit = 256 << 20
	out := bounded{*bytes.NewBuffer(make([]byte, limit-1, limit))}
	_, err := out.Write([]byte{0})
	want.NoError(t, err)
	_, err = out.Write([]byte{0})
	want.Code(t, err, protocol.CodeLimitReached)
}
