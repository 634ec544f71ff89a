package main

import (
	"bytes"
	"compress/gzip"
	"regexp"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

func TestABoxStartsFromAnArchiveOfTheClients(t *testing.T) {
	t.Parallel()
	var zipped bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&zipped, gzip.NoCompression)
	_, _ = zipper.Write(testimage.Busybox(t).With(testimage.File("etc/version", "one")).Saved())
	want.NoError(t, zipper.Close())
	u := newUser(t)
	want.Contains(t, u.must("run", "--image", testimage.Write(t, zipped.Bytes()), "--", "cat", "/etc/version"), "one")
	u.refused(protocol.CodeImageInvalid, "up", "--image", testimage.Write(t, zipped.Bytes()[:zipped.Len()/2]))
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	packed := encoder.EncodeAll(testimage.Busybox(t).With(testimage.File("etc/version", "one")).Saved(), nil)
	want.Contains(t, u.try("run", "--image", testimage.Write(t, packed), "--", "bash").stderr, "its image lacks it")
	u.refused(protocol.CodeImageInvalid, "up", "--image", testimage.Write(t, packed[:len(packed)/2]))
	want.Contains(t, u.try("up", "--image", testimage.Write(t, []byte("\xfd7zXZ\x00more"))).stderr, "compressed with xz")

	digest := regexp.MustCompile(`\b[0-9a-f]{12}\b`).FindString(u.must("image", "ls"))
	want.Contains(t, u.must("image", "rm", digest), digest+" is deleted")
	u.refused(protocol.CodeImageNotFound, "image", "rm", digest)
}

func TestTheNameOfAnArchiveIsNeverTakenForAReference(t *testing.T) {
	for name, isArchive := range map[string]bool{
		"a.tar": true, "a.tgz": true, "out/a.tar.gz": true, "a.tar.zst": true, "a.tar.xz": true, "a.tar.bz2": true, "./a": true, "a": false, "a.test/tar:1": false,
	} {
		if isImageArchive(name) != isArchive {
			t.Errorf("%s: wanted %v", name, isArchive)
		}
	}
}
