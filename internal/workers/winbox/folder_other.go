//go:build !windows

package winbox

import "path/filepath"

func realFolder(path string) (string, error) { return filepath.EvalSymlinks(path) }
