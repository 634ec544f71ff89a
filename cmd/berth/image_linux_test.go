package main

import (
	"bytes"
	"compress/gzip"
	"regexp"
	"testing"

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

	digest := regexp.MustCompile(`\b[0-9a-f]{12}\b`).FindString(u.must("image", "ls"))
	want.Contains(t, u.must("image", "rm", digest), digest+" is deleted")
	u.refused(protocol.CodeImageNotFound, "image", "rm", digest)
}
