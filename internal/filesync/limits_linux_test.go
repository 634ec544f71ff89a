package filesync

import (
	"context"
	"os"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func TestAFileOnDiskIsLimitedOnBothSides(t *testing.T) {
	dir := place{t, t.TempDir()}
	dir.write(content{"sparse": ""})
	root, err := openRoot(dir.path)
	want.NoError(t, err)
	defer root.close()
	// One that is accepted is given up at its first read.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for size, wanted := range map[int64]error{64 << 30: context.Canceled, 64<<30 + 1: errLargeFile} {
		want.NoError(t, os.Truncate(dir.at("sparse"), size))
		_, _, err := newFolder(dir.path, "pairing", nil).hash(ctx, root, "sparse")
		want.Equal(t, err, wanted)
	}
}
