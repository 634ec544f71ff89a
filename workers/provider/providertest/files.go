package providertest

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing/iotest"

	"github.com/berthworks/berth/events/protocol"
)

var filePromises = []promise{
	{name: "a file makes the round trip and gets its parents", try: fileRoundTrip, shares: true},
	{name: "a write is atomic", try: atomicWrite, shares: true},
	{name: "what is missing or no file is refused", try: fileRefusals, shares: true},
	{name: "links are followed inside the box", try: links, shares: true},
	{name: "a tree makes the round trip", try: treeRoundTrip, shares: true},
	{name: "a tree cannot lead out of its folder", try: strayTree, shares: true},
	{name: "a download that is cut off does not look whole", try: cutDownload},
}

func (b *box) read(path string) []byte {
	b.t.Helper()
	file, err := b.ReadFile(b.t.ctx, path)
	b.t.must(err)
	defer file.Close()
	content, err := io.ReadAll(file)
	b.t.must(err)
	return content
}

func fileRoundTrip(t *trial) {
	b := t.newBox()
	for path, content := range map[string][]byte{"a/b/large": randomBytes(3<<20 + 1), "/tmp/new/empty": nil, "odd \xff\n": []byte("x")} {
		t.must(b.WriteFile(t.ctx, path, 0o750, bytes.NewReader(content)))
		if !bytes.Equal(b.read(path), content) {
			t.Errorf("%q came back changed", path)
		}
		t.wantSummary("what a command reads", b.run(b.command("cat", path)).Stdout, content)
		info, err := b.Stat(t.ctx, path)
		if err != nil || info.Kind != protocol.FileRegular || info.Size != int64(len(content)) || info.Mode != 0o750 || info.ModTime.IsZero() {
			t.Errorf("stat %q: %+v, %v", path, info, err)
		}
	}
	if info, err := b.Stat(t.ctx, "/workspace/a/b"); err != nil || info.Kind != protocol.FileFolder {
		t.Errorf("stat of a parent: %+v, %v", info, err)
	}
}

// hook is a reader that holds nothing, and acts when its turn comes.
type hook func()

func (h hook) Read([]byte) (int, error) {
	h()
	return 0, io.EOF
}

func atomicWrite(t *trial) {
	b := t.newBox()
	b.sh("echo old > file")
	half := randomBytes(1 << 20)
	stillOld := hook(func() { b.wantOutput("head -c 10 file", "old\n") })

	broken := fmt.Errorf("the source broke: %w", io.EOF) // as a connection may, which is no end of the content
	t.wantErr("write", b.WriteFile(t.ctx, "file", 0o644, io.MultiReader(bytes.NewReader(half), stillOld, iotest.ErrReader(broken))), broken)
	stillOld()

	t.must(b.WriteFile(t.ctx, "file", 0o644, io.MultiReader(bytes.NewReader(half), stillOld, bytes.NewReader(half))))
	if !bytes.Equal(b.read("file"), slices.Concat(half, half)) {
		t.Error("the file came back changed")
	}
	// The box clears up after the broken write in its own time.
	b.sh(`until [ "$(ls -A)" = file ]; do :; done`)
}

func fileRefusals(t *trial) {
	b := t.newBox()
	b.sh("mkdir folder; touch file; mkfifo pipe")
	for _, path := range []string{"missing", "file/below"} {
		_, err := b.Stat(t.ctx, path)
		t.wantCode("stat "+path, err, protocol.CodeFileNotFound)
		_, err = b.ReadFile(t.ctx, path)
		t.wantCode("read "+path, err, protocol.CodeFileNotFound)
		_, err = b.ReadTree(t.ctx, path)
		t.wantCode("read the tree "+path, err, protocol.CodeFileNotFound)
	}
	for _, path := range []string{"folder", "pipe", "/dev/zero", ""} {
		_, err := b.ReadFile(t.ctx, path)
		t.wantCode("read "+path, err, protocol.CodeFileRefused)
	}
	large := make([]byte, 4<<20)
	for _, path := range []string{"folder", "pipe", "file/below", "new/"} {
		t.wantCode("write "+path, b.WriteFile(t.ctx, path, 0o644, bytes.NewReader(large)), protocol.CodeFileRefused)
	}
	_, err := b.ReadTree(t.ctx, "file")
	t.wantCode("read a file as a tree", err, protocol.CodeFileRefused)
}

func links(t *trial) {
	b := t.newBox()
	b.sh("echo inside > /tmp/target; ln -s /tmp/target link")
	if got := b.read("link"); string(got) != "inside\n" {
		t.Errorf("read %q through a link", got)
	}
	t.must(b.WriteFile(t.ctx, "link", 0o644, strings.NewReader("written\n")))
	b.wantOutput("readlink link; cat /tmp/target", "/tmp/target\nwritten\n")
}

func treeRoundTrip(t *trial) {
	b := t.newBox()
	b.sh(`mkdir -p from/sub from/empty to; cd from; echo one > plain; echo two > sub/run; ln -s ../plain sub/link
		chmod 755 sub sub/run; chmod 700 empty; chmod 600 plain; echo kept > ../to/other; echo old > ../to/plain`)
	tree, err := b.ReadTree(t.ctx, "from")
	t.must(err)
	defer tree.Close()
	archive, err := io.ReadAll(tree)
	t.must(err)

	var entries []string
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		entry, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		t.must(err)
		entries = append(entries, fmt.Sprintf("%s %v %s", strings.TrimSuffix(entry.Name, "/"), entry.FileInfo().Mode(), entry.Linkname))
	}
	slices.Sort(entries)
	want := []string{"empty drwx------ ", "plain -rw------- ", "sub drwxr-xr-x ", "sub/link Lrwxrwxrwx ../plain", "sub/run -rwxr-xr-x "}
	if !slices.Equal(entries, want) {
		t.Errorf("the archive holds %q, want %q", entries, want)
	}

	for _, path := range []string{"to", "/tmp/new/place"} {
		t.must(b.WriteTree(t.ctx, path, bytes.NewReader(archive)))
		b.wantOutput("cd "+path+"; cat sub/link sub/run; readlink sub/link; stat -c %a empty plain sub/run", "one\ntwo\n../plain\n700\n600\n755\n")
	}
	b.wantOutput("cat to/other", "kept\n")
	t.wantCode("write a cut archive", b.WriteTree(t.ctx, "cut", bytes.NewReader(archive[:len(archive)/2])), protocol.CodeFileRefused)
}

func strayTree(t *trial) {
	b := t.newBox()
	for _, entries := range [][]tar.Header{
		{{Name: "../stray"}},
		{{Name: "out", Typeflag: tar.TypeSymlink, Linkname: "/workspace"}, {Name: "out/stray"}},
	} {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for _, entry := range entries {
			t.must(writer.WriteHeader(&entry))
		}
		t.must(writer.Close())
		t.wantCode("write the tree", b.WriteTree(t.ctx, "into", &archive), protocol.CodeFileRefused)
	}
	b.sh("test ! -e stray")
}

func cutDownload(t *trial) {
	b := t.newBox()
	const size = 16 << 20
	b.sh(fmt.Sprintf("head -c %d /dev/zero > large", size))
	file, err := b.ReadFile(t.ctx, "large")
	t.must(err)
	defer file.Close()
	t.must(t.provider.Remove(t.ctx, b.ref))
	if n, err := io.Copy(io.Discard, file); err == nil && n != size {
		t.Errorf("%d of %d bytes passed for the whole file", n, size)
	}
}
