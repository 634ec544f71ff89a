// Package decompress reads what may be compressed. It is apart from package tartree, since the guest imports that one, and
// zstd would delay the start of each box.
package decompress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"

	"github.com/klauspost/compress/zstd"
)

const maxZstdWindow = 128 << 20

// Reader undoes gzip or zstd. It goes by the content, and passes any other on as it is.
func Reader(from *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := from.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(from)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(from), nil
}
