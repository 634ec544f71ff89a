//go:build !linux

package reserve

import "os"

func allocate(file *os.File, size int64) error { return fill(file, size) }
