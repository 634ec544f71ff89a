package backup

import "github.com/berthworks/berth/internal/hostfs"

// Flush returns once all that was restored into a folder is on disk.
func Flush(dir string) error { return hostfs.SyncVolume(dir) }
