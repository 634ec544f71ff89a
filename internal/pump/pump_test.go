package pump

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth/internal/want"
)

var plentiful = make([]byte, 2*large)

// pass returns how much one read took of so many bytes.
func pass(b *Buffer, offered int) int {
	n, _, _ := b.Pass(io.Discard, bytes.NewReader(plentiful[:offered]))
	return n
}

func TestBusyConnectionsBorrowUpToTheLimitAndTheRestGoOn(t *testing.T) {
	var pool Pool
	var all []*Buffer
	for n := 1; n <= maxLent+1; n++ {
		b := pool.Buffer()
		all = append(all, b)
		want.Equal(t, []int{pass(b, 2*large), pass(b, 2*large)}, []int{small, map[bool]int{true: large, false: small}[n <= maxLent]})
	}
	for _, b := range all {
		pass(b, 1)
	}
	want.Equal(t, pool.lent.Load(), plenty) // so silent ones leave the rest to others
	for _, b := range all {
		b.Release()
	}
	want.Equal(t, pool.lent.Load(), 0)
}

func TestACopyIsWholeOrFailsAndKeepsNothing(t *testing.T) {
	var pool Pool
	content, _ := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 3*large+1))
	cut := fmt.Errorf("reading a frame: %w", io.EOF)
	for failure, from := range map[error]io.Reader{
		cut:                 io.MultiReader(bytes.NewReader(content), iotest.ErrReader(cut)),
		nil:                 iotest.DataErrReader(bytes.NewReader(content)),
		io.ErrUnexpectedEOF: io.MultiReader(bytes.NewReader(content), iotest.ErrReader(io.ErrUnexpectedEOF)),
	} {
		var got bytes.Buffer
		n, err := pool.Copy(&got, from)
		want.Equal(t, []any{int(n), err, bytes.Equal(got.Bytes(), content), pool.lent.Load()}, []any{len(content), failure, true, int64(0)})
	}
	receiver, to := io.Pipe()
	_ = receiver.CloseWithError(io.EOF)
	_, err := pool.Copy(to, strings.NewReader("lost"))
	want.Equal(t, err, io.EOF)
}
