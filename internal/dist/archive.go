package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"slices"
	"time"
)

// file is a symbolic link if it has a target.
type file struct {
	name, target string
	mode         fs.FileMode
	content      []byte
}

func under(folder string, files []file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = folder + "/" + files[i].name
	}
	return files
}

// tarred names each folder before what is in it, since dpkg makes none by itself.
func tarred(files []file, changed time.Time) ([]byte, error) {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	var err error
	add := func(header tar.Header, content []byte) {
		header.Size, header.ModTime, header.Uname, header.Gname, header.Format = int64(len(content)), changed, "root", "root", tar.FormatGNU
		if err == nil {
			err = archive.WriteHeader(&header)
		}
		if err == nil {
			_, err = archive.Write(content)
		}
	}
	named := map[string]bool{}
	for _, f := range files {
		for i, c := range f.name {
			if folder := f.name[:i+1]; c == '/' && !named[folder] {
				named[folder] = true
				add(tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}, nil)
			}
		}
		if f.target != "" {
			add(tar.Header{Typeflag: tar.TypeSymlink, Name: f.name, Linkname: f.target, Mode: 0o777}, nil)
		} else {
			add(tar.Header{Typeflag: tar.TypeReg, Name: f.name, Mode: int64(f.mode)}, f.content)
		}
	}
	err = errors.Join(err, archive.Close(), compressed.Close())
	return packed.Bytes(), err
}

func zipped(files []file, changed time.Time) ([]byte, error) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: changed}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err == nil {
			_, err = entry.Write(f.content)
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}
