package image

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

func TestLimitsHoldOnBothSides(t *testing.T) {
	entry := func(name string, size int64) error {
		_, err := new(unpacking).admit(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size})
		return err
	}
	for limit, try := range map[int64]func(n int64) error{
		32 << 30:  func(n int64) error { return entry("a", n) },
		256:       func(n int64) error { return entry(strings.Repeat("a/", int(n)), 0) },
		2_000_000: func(n int64) error { return (&unpacking{entries: n - 1}).count("a", 0) },
		16 << 10:  func(n int64) error { return CheckEnv([]string{"A=" + strings.Repeat("a", int(n)-len(`["A="]`))}) },
		128: func(n int64) error {
			found, err := OpenArchive(t.Context(), testimage.Write(t, testimage.Image{Layers: make([][]testimage.Entry, n)}.Saved()))
			if err != nil {
				return err
			}
			return found.Close()
		},
	} {
		want.NoError(t, try(limit))
		want.Code(t, try(limit+1), protocol.CodeImageInvalid)
	}
}
