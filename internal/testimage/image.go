// Package testimage makes OCI images for tests, and serves them from a registry on loopback.
//
//	registry := testimage.StartRegistry(t)
//	reference := registry.Push("tools:1", testimage.Busybox(t).With(testimage.File("etc/version", "1")))
package testimage

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	indexType    = "application/vnd.oci.image.index.v1+json"
)

// Entry is one of a layer's.
type Entry struct {
	tar.Header
	Content string
}

// File returns an entry that anybody can read and run.
func File(name, content string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755}, content}
}

// Folder returns an entry.
func Folder(name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}}
}

// Symlink returns an entry.
func Symlink(name, to string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: to}}
}

// HardLink returns an entry.
func HardLink(name, to string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: to}}
}

// Image is an image for Linux. The same one always has the same digest.
type Image struct {
	Layers [][]Entry
	Env    []string
	Arch   string // by default this machine's
	Zstd   bool   // in place of gzip
}

// With returns the image with one more layer.
func (i Image) With(entries ...Entry) Image {
	i.Layers = append(slices.Clip(i.Layers), entries)
	return i
}

// Busybox returns an image with a shell and the usual tools in /bin.
func Busybox(t testing.TB) Image {
	t.Helper()
	image, err := FromBusybox()
	if err != nil {
		testenv.Missing(t, "a static busybox ("+err.Error()+")", "apt-get install busybox-static")
	}
	return image
}

// FromBusybox is Busybox for a program that is no test.
func FromBusybox() (Image, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return Image{}, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return Image{}, err
	}
	if parsed, err := elf.NewFile(bytes.NewReader(program)); err != nil || parsed.Section(".interp") != nil {
		return Image{}, fmt.Errorf("%s needs shared libraries", path)
	}
	tools, err := exec.Command(path, "--list").Output()
	entries := []Entry{
		Folder("bin", 0o755), Folder("etc", 0o755), Folder("root", 0o700), Folder("tmp", 0o1777), File("bin/busybox", string(program)),
		File("etc/passwd", "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"), File("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
	}
	for tool := range strings.FieldsSeq(string(tools)) {
		if tool != "busybox" {
			entries = append(entries, Symlink("bin/"+tool, "busybox"))
		}
	}
	return Image{}.With(entries...), err
}

// Pack returns the entries as a tar archive.
func Pack(entries []Entry) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, entry := range entries {
		entry.Size, entry.ModTime = int64(len(entry.Content)), time.Unix(1_700_000_000, 0)
		if err := archive.WriteHeader(&entry.Header); err != nil {
			panic(err)
		}
		_, _ = archive.Write([]byte(entry.Content))
	}
	_ = archive.Close()
	return packed.Bytes()
}

type object = map[string]any

func encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

func digestOf(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }

func describe(mediaType string, blob []byte) object {
	return object{"mediaType": mediaType, "digest": digestOf(blob), "size": len(blob)}
}

func (i Image) arch() string { return cmp.Or(i.Arch, runtime.GOARCH) }

func (i Image) config() []byte {
	var unpacked []string
	for _, layer := range i.Layers {
		unpacked = append(unpacked, digestOf(Pack(layer)))
	}
	return encode(object{"os": "linux", "architecture": i.arch(), "config": object{"Env": i.Env}, "rootfs": object{"type": "layers", "diff_ids": unpacked}})
}

func (i Image) compress(layer []byte) (format string, compressed []byte) {
	if i.Zstd {
		encoder, _ := zstd.NewWriter(nil)
		return "zstd", encoder.EncodeAll(layer, nil)
	}
	var buffer bytes.Buffer
	encoder, _ := gzip.NewWriterLevel(&buffer, gzip.HuffmanOnly)
	_, _ = encoder.Write(layer)
	_ = encoder.Close()
	return "gzip", buffer.Bytes()
}

// build returns the image's manifest, and adds what that names to blobs.
func (i Image) build(blobs map[string][]byte) (manifest []byte) {
	add := func(mediaType string, blob []byte) object {
		blobs[digestOf(blob)] = blob
		return describe(mediaType, blob)
	}
	var layers []object
	for _, layer := range i.Layers {
		format, compressed := i.compress(Pack(layer))
		layers = append(layers, add("application/vnd.oci.image.layer.v1.tar+"+format, compressed))
	}
	return encode(object{"schemaVersion": 2, "mediaType": manifestType, "config": add("application/vnd.oci.image.config.v1+json", i.config()), "layers": layers})
}

// Layout returns the image as the tar archive of an OCI layout.
func (i Image) Layout() []byte {
	blobs := map[string][]byte{}
	manifest := i.build(blobs)
	blobs[digestOf(manifest)] = manifest
	entries := []Entry{
		File("oci-layout", `{"imageLayoutVersion":"1.0.0"}`),
		File("index.json", string(encode(object{"schemaVersion": 2, "manifests": []object{describe(manifestType, manifest)}}))),
	}
	for _, digest := range slices.Sorted(maps.Keys(blobs)) {
		entries = append(entries, File("blobs/"+strings.Replace(digest, ":", "/", 1), string(blobs[digest])))
	}
	return Pack(entries)
}

// Saved returns the image in the format that docker save wrote before Docker 25.
func (i Image) Saved() []byte {
	config := i.config()
	entries := []Entry{File(strings.TrimPrefix(digestOf(config), "sha256:")+".json", string(config))}
	var layers []string
	for n, layer := range i.Layers {
		layers = append(layers, fmt.Sprintf("%d/layer.tar", n))
		entries = append(entries, File(layers[n], string(Pack(layer))))
	}
	return Pack(append(entries, File("manifest.json", string(encode([]object{{"Config": entries[0].Name, "Layers": layers}})))))
}

// Write keeps an archive in a file for as long as the test lasts, and returns its path.
func Write(t testing.TB, archive []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	want.NoError(t, os.WriteFile(path, archive, 0o600))
	return path
}

// Versioned returns the path of an archive such as the contract of providers asks for.
func Versioned(t testing.TB, version string) string {
	t.Helper()
	image := Busybox(t).With(File("etc/version", version))
	image.Env = []string{"VERSION=" + version}
	return Write(t, image.Saved())
}
