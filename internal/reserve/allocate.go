package reserve

import (
	"crypto/rand"
	"io"
	"os"
)

// fill writes random bytes, which no file system can compress or leave as a hole.
func fill(file *os.File, size int64) error {
	_, err := io.CopyN(file, rand.Reader, size)
	return err
}
