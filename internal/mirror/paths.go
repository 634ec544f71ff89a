package mirror

import (
	"crypto/sha256"
	"path"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/keyfile"
)

const (
	uploadSuffix = ".tar"
	// An upload has one file beside it while a client sends it, and another that holds its SHA-256.
	partSuffix, sumSuffix = ".part", ".sum"
)

// KeyPath returns the path of a key within the home.
func KeyPath(key string) string { return home.Keys + "/" + key }

// BlobPath returns the path of a blob within the home.
func BlobPath(key, blob string) string { return home.Blobs + "/" + key + "/" + blob }

// UploadPath returns the path of an upload within the home.
func UploadPath(id string) string { return home.Uploads + "/" + id + uploadSuffix }

// KeyAt undoes KeyPath.
func KeyAt(path string) (key string, ok bool) {
	key, ok = strings.CutPrefix(path, home.Keys+"/")
	return key, ok && keyfile.IsName(key)
}

// UploadAt undoes UploadPath.
func UploadAt(path string) (id string, ok bool) {
	name, inFolder := strings.CutPrefix(path, home.Uploads+"/")
	id, ok = strings.CutSuffix(name, uploadSuffix)
	return id, inFolder && ok && keyfile.IsName(id)
}

type kind int

const (
	stray kind = iota
	keyFile
	blobFolder
	blobFile
	uploadFile
	besideUpload
)

// file is a path that has been checked.
type file struct {
	path string
	kind kind
	// owner is the path of the key or the upload that it is given up with.
	owner string
}

func (f file) name() string { return path.Base(f.path) }

func classify(at string) file {
	if _, ok := KeyAt(at); ok {
		return file{at, keyFile, at}
	}
	if _, ok := UploadAt(at); ok {
		return file{at, uploadFile, at}
	}
	if suffix := path.Ext(at); suffix == partSuffix || suffix == sumSuffix {
		if _, ok := UploadAt(strings.TrimSuffix(at, suffix)); ok {
			return file{at, besideUpload, strings.TrimSuffix(at, suffix)}
		}
	}
	rest, inBlobs := strings.CutPrefix(at, home.Blobs+"/")
	key, blob, inFolder := strings.Cut(rest, "/")
	switch {
	case !inBlobs || !keyfile.IsName(key):
	case !inFolder:
		return file{at, blobFolder, KeyPath(key)}
	case len(blob) == 2*sha256.Size && strings.Trim(blob, "0123456789abcdef") == "":
		return file{at, blobFile, KeyPath(key)}
	}
	return file{path: at}
}

// parse accepts the path of a key, a blob or an upload.
func parse(at string) (file, error) {
	if f := classify(at); f.kind == keyFile || f.kind == blobFile || f.kind == uploadFile {
		return f, nil
	}
	return file{}, notMirrored(at)
}

func parseAll(paths []string) (files []file, err error) {
	files = make([]file, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		files[i], err = parse(paths[i])
	}
	return files, err
}

func notMirrored(at string) error {
	return protocol.Errorf(protocol.CodeInvalidRequest, "run the same release on all servers", "%.200q is not among the files that servers share", at)
}
