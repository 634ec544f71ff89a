package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

const about = `bundle.json={"format":1,"name":"dev"}`

// packed takes entries such as "folder/", "file=content" and "link>target", for a hard link.
func packed(t *testing.T, entries ...string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		name, content, isFile := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Size: int64(len(content))}
		if name, target, isLink := strings.Cut(name, ">"); isLink {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		} else if !isFile {
			header.Typeflag = tar.TypeDir
		}
		want.NoError(t, w.WriteHeader(header))
		_, err := io.WriteString(w, content)
		want.NoError(t, err)
	}
	want.NoError(t, w.Close())
	return archive.Bytes()
}

func bundleOf(t *testing.T, entries ...string) []byte {
	file, err := io.ReadAll(zipped(t, packed(t, entries...)))
	want.NoError(t, err)
	return file
}

// imported describes a bundle's name and workspace, in the notation of packed.
func imported(t *testing.T, file []byte) ([]string, error) {
	var workspace bytes.Buffer
	r, err := Open(bytes.NewReader(file))
	if err == nil {
		err = r.Workspace(&workspace)
	}
	if err != nil {
		return nil, err
	}
	found := []string{r.Name}
	for entries := tar.NewReader(&workspace); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		want.NoError(t, err)
		content, _ := io.ReadAll(entries)
		found = append(found, header.Name+map[byte]string{tar.TypeDir: "/", tar.TypeReg: "=" + string(content), tar.TypeLink: ">" + header.Linkname}[header.Typeflag])
	}
}

func TestABundleThatWasUnpackedEditedAndPackedAgainReadsTheSame(t *testing.T) {
	found, err := imported(t, bundleOf(t, "./", "./._workspace=x", "./workspace/", "./workspace/d/", "./workspace/d/a=1", "./workspace/b>./workspace/d/a",
		"./.DS_Store=x", "./left-out.json=[]", "./bundle.json=\ufeff{\r\n\"format\": 1, \"name\": \"dev\"\r\n}\r\n"))
	want.NoError(t, err)
	want.Equal(t, found, []string{"dev", "d/", "d/a=1", "b>d/a"})
}

func TestWhatIsNoWholeBundleIsRefusedWithItsCause(t *testing.T) {
	for cause, file := range map[string][]byte{
		"not gzipped":              packed(t, about),
		"lacks bundle.json":        bundleOf(t, "workspace/a=1"),
		"states no format":         bundleOf(t, "bundle.json={}"),
		"bundle.json is not the":   bundleOf(t, "bundle.json={,}"),
		"left-out.json is not the": bundleOf(t, about, "left-out.json=1"),
		`"dev/bundle.json" is not`: bundleOf(t, "dev/"+about),
		`"workspace/../../a"`:      bundleOf(t, about, "workspace/../../a=1"),
		`"/workspace/a"`:           bundleOf(t, about, "/workspace/a=1"),
		`"workspace/../b"`:         bundleOf(t, about, "workspace/a>workspace/../b"),
	} {
		_, err := imported(t, file)
		want.Contains(t, want.Code(t, err, protocol.CodeFileRefused).Message, cause)
	}
	whole := bundleOf(t, about, "workspace/a=1")
	for size := range whole {
		_, err := imported(t, whole[:size])
		want.Code(t, err, protocol.CodeFileRefused)
	}
	_, err := imported(t, bundleOf(t, `bundle.json={"format":2,"name":{}}`))
	want.Code(t, err, protocol.CodeFormatTooNew)
}

func TestCredentialsStayBehind(t *testing.T) {
	var file bytes.Buffer
	leftOut, err := Write(&file, Contents{About: About{Name: "dev"}}, bytes.NewReader(packed(t,
		"a/.env.local=K", ".env.example=K", ".envrc=export K", "prod.env=K", ".ssh/id_ed25519=K", "id_rsa.pub=K", "key.pem=-----BEGIN PRIVATE KEY-----", "cert.pem=CERTIFICATE",
		".npmrc=_authToken:K", "b/.npmrc=_authToken:${K}", ".git/config=https://me:K@a.test/r",
	)))
	want.NoError(t, err)
	found, err := imported(t, file.Bytes())
	want.NoError(t, err)
	want.Equal(t, found, []string{"dev", ".env.example=K", "id_rsa.pub=K", "cert.pem=CERTIFICATE", "b/.npmrc=_authToken:${K}", ".git/config=https://a.test/r"})
	want.Equal(t, len(leftOut), 7)
}
