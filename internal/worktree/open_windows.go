package worktree

import (
	"archive/tar"
	"io"
	"os"
)

// openFile opens a regular file and describes it in header.
func openFile(path string, header *tar.Header) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	describe(header, info)
	header.Size = info.Size()
	return file, nil
}
