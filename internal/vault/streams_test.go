package vault

import (
	"bytes"
	"cmp"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func noise(size int) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size)) }

func sealNoise(t *testing.T, v *Vault, size int) events.Sealed {
	sealed, err := v.SealOutput("ana", noise(size))
	want.NoError(t, err)
	return sealed
}

func copyOut(t *testing.T, v *Vault, sealed events.Sealed, to io.Writer) {
	content, err := v.UnsealStream(sealed)
	want.NoError(t, err)
	defer content.Close()
	_, err = io.Copy(to, content)
	want.NoError(t, err)
}

func TestStreamsAndWholeContentHaveOneFormat(t *testing.T) {
	v := open(t, t.TempDir(), 1)
	for _, size := range []int{0, InlineLimit, InlineLimit + 1, segmentSize - 1, segmentSize, segmentSize + 1, 2 * segmentSize, 2*segmentSize + 1} {
		content, _ := io.ReadAll(noise(size))
		for _, sealed := range []events.Sealed{sealNoise(t, v, size), seal(t, v, "ana", Output, content)} {
			whole, err := v.Unseal(sealed)
			want.NoError(t, err)
			var streamed bytes.Buffer
			copyOut(t, v, sealed, &streamed)
			want.Equal(t, []any{sealed.Size, sealed.Blob != "", bytes.Equal(whole, content), bytes.Equal(streamed.Bytes(), content)}, []any{size, size > InlineLimit, true, true})
		}
	}
}

// TestSegmentsAreStoredAsDescribed keeps the format, which the recorded stores are too small to show.
func TestSegmentsAreStoredAsDescribed(t *testing.T) {
	v := open(t, t.TempDir(), 1)
	sealed := sealNoise(t, v, 128<<10+1)
	stored, err := os.ReadFile(filepath.Join(v.blobsDir, sealed.Key, sealed.Blob))
	want.NoError(t, err)
	key, err := v.keyOf(sealed)
	want.NoError(t, err)
	s := slices.Collect(slices.Chunk(stored, 12+64<<10+16))
	tagOf := func(segment []byte) string { return string(segment[len(segment)-16:]) }
	for i, binding := range []string{"\x01", tagOf(s[0]) + "\x01", tagOf(s[1])} {
		_, err := key.cipher.Open(nil, nil, s[i], []byte(sealed.Key+binding))
		want.NoError(t, err)
	}
}

func TestSegmentsThatWereChangedMovedOrLostAreRefusedBeforeAnyIsGiven(t *testing.T) {
	v := open(t, t.TempDir(), 1)
	segmentsOf := func(sealed events.Sealed) (path string, _ [][]byte) {
		path = filepath.Join(v.blobsDir, sealed.Key, sealed.Blob)
		stored, err := os.ReadFile(path)
		want.NoError(t, err)
		return path, slices.Collect(slices.Chunk(stored, sealedSegment))
	}
	sealed := sealNoise(t, v, 4*segmentSize)
	path, s := segmentsOf(sealed)
	_, other := segmentsOf(sealNoise(t, v, 4*segmentSize))
	flipped := slices.Clone(s[3])
	flipped[100] ^= 1
	for _, damaged := range [][][]byte{
		nil, s[:1], s[:3], s[1:], {s[0], s[2], s[1], s[3]}, {s[0], other[1], s[2], s[3]}, {s[0], s[1], s[2], flipped},
		{s[0], s[1], s[2], s[3][:5]}, {s[0], s[1], s[2], s[3], s[3]},
	} {
		want.NoError(t, os.WriteFile(path, slices.Concat(damaged...), 0o600))
		_, err := v.Unseal(sealed)
		want.Code(t, err, protocol.CodeContentErased)
		_, err = v.UnsealStream(sealed)
		want.Code(t, err, protocol.CodeContentErased)
	}
	want.NoError(t, os.RemoveAll(filepath.Dir(path)))
	_, err := v.UnsealStream(sealed)
	want.Code(t, err, protocol.CodeContentErased)
}

func TestAStreamThatBreaksOffLeavesNothing(t *testing.T) {
	v := open(t, t.TempDir(), 1)
	for _, size := range []int{1, InlineLimit + 1, 2 * segmentSize} {
		_, err := v.SealOutput("ana", io.MultiReader(noise(size), iotest.ErrReader(io.ErrUnexpectedEOF)))
		want.Equal(t, err, io.ErrUnexpectedEOF)
	}
	left, err := filepath.Glob(filepath.Join(v.blobsDir, "*", "*"))
	want.NoError(t, err)
	want.Equal(t, left, nil)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAStreamWhoseKeyIsErasedMeanwhileCanBeSentAgain(t *testing.T) {
	v := open(t, t.TempDir(), 1)
	_, err := v.SealOutput("ana", io.MultiReader(noise(2*segmentSize), readerFunc(func([]byte) (int, error) {
		names, err := v.Names()
		return 0, cmp.Or(err, v.Destroy(names), io.EOF)
	})))
	want.Code(t, err, protocol.CodeUnavailable)
	copyOut(t, v, sealNoise(t, v, 2*segmentSize), io.Discard)
}

func TestAStreamIsNotHeldInMemory(t *testing.T) {
	const size = 8 << 20
	v := open(t, t.TempDir(), 1)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	copyOut(t, v, sealNoise(t, v, size), io.Discard)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; taken > size/4 {
		t.Fatalf("%d bytes took %d", size, taken)
	}
}
