package chore

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/want"
)

var self = Owner{uint32(os.Getuid()), uint32(os.Getgid())}

func TestAnImportRefusesWhatNoExportWrites(t *testing.T) {
	outside := t.TempDir()
	want.NoError(t, os.WriteFile(filepath.Join(outside, "secret"), nil, 0o600))
	entry := func(kind, name, value string) record {
		return record{Type: kind, Name: []byte(name), Value: []byte(value), Mode: 0o700}
	}
	end, way := record{Type: recordEnd}, entry(recordSymlink, "way", outside)
	run := func(records ...record) error {
		var in bytes.Buffer
		for _, r := range slices.Concat([]record{entry(recordFolder, Workspace, "")}, records, []record{end, end}) {
			want.NoError(t, json.NewEncoder(&in).Encode(r))
		}
		return importFiles(t.Context(), &in, t.TempDir(), self, isStep)
	}
	want.NoError(t, run(way, entry(recordFile, "a", ""), end, entry(recordLink, "b", "workspace/a")))
	for name, records := range map[string][]record{
		"a path for a name":      {entry(recordFile, "../a", ""), end},
		"a file through a link":  {way, entry(recordFile, "way/a", ""), end},
		"a folder over a link":   {way, entry(recordFolder, "way", ""), entry(recordFile, "a", ""), end, end},
		"a link through a link":  {way, entry(recordLink, "a", "workspace/way/secret")},
		"a link to the outside":  {entry(recordLink, "a", outside+"/secret")},
		"a link upward":          {entry(recordLink, "a", "../"+filepath.Base(outside)+"/secret")},
		"a share of the outside": {end, entry(recordSince, "../"+filepath.Base(outside), ""), entry(recordFolder, Home, ""), end},
		"a share of nothing":     {entry(recordSame, "secret", "")},
		"a device":               {entry("device", "a", "")},
		"an owner of the host's": {{Type: recordPipe, Name: []byte("a"), UID: boxIDs}},
		"a capability":           {entry(recordFile, "a", ""), entry(recordAttribute, "security.capability", "x"), end},
		"data past the size":     {entry(recordFile, "a", ""), {Type: recordData, At: 1 << 62, Size: 1 << 62}, end},
		"a stranger at the top":  {end, entry(recordFolder, OriginFile, "")},
		"more after the end":     {end, end},
		"no end":                 {entry(recordFolder, "a", "")},
		"folders without bound":  slices.Concat(slices.Repeat([]record{entry(recordFolder, "a", "")}, maxDepth+1), slices.Repeat([]record{end}, maxDepth+1)),
	} {
		if err := run(records...); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
	left, err := os.ReadDir(outside)
	want.NoError(t, err)
	want.Equal(t, len(left), 1)
}

func TestAnExportHoldsAttributesWithIDsAsTheBoxSeesThem(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	want.NoError(t, os.Mkdir(filepath.Join(from, Workspace), 0o700))
	want.NoError(t, unix.Setxattr(filepath.Join(from, Workspace), "user.overlay.opaque", []byte("y"), 0))
	var stream bytes.Buffer
	want.NoError(t, exportFiles(t.Context(), from, "", self, &stream))
	want.NoError(t, importFiles(t.Context(), &stream, to, self, isStep))
	value := make([]byte, 1)
	_, err := unix.Getxattr(filepath.Join(to, Workspace), "user.overlay.opaque", value)
	want.NoError(t, err)
	want.Equal(t, string(value), "y")

	acl := func(user, group byte) []byte {
		return []byte{2, 0, 0, 0, 1, 0, 7, 0, 255, 255, 255, 255, 2, 0, 7, 0, user, 0, 0, 0, 8, 0, 7, 0, group, 0, 0, 0}
	}
	list := acl(105, 207)
	mapACL(aclPrefix+"access", list, Owner{100, 200}, inBox)
	want.Equal(t, list, acl(5, 7))
}

func TestWhatIsReceivedSharesFilesOnlyWithTheEarlierOneGiven(t *testing.T) {
	saved := t.TempDir()
	want.NoError(t, os.MkdirAll(filepath.Join(saved, "first", Workspace), 0o700))
	want.NoError(t, os.WriteFile(filepath.Join(saved, "first", Workspace, "a"), nil, 0o600))
	for earlier, wanted := range map[string]error{"first": nil, "other": ErrMalformed, "": ErrMalformed} {
		var in bytes.Buffer
		for _, r := range []record{
			{Type: recordSince, Name: []byte("first")}, {Type: recordFolder, Name: []byte(Workspace), Mode: 0o700},
			{Type: recordSame, Name: []byte("a")}, {Type: recordEnd}, {Type: recordEnd},
		} {
			want.NoError(t, json.NewEncoder(&in).Encode(r))
		}
		to := filepath.Join(saved, "after-"+earlier)
		want.NoError(t, os.Mkdir(to, 0o700))
		_, err := Chore{Kind: Receive, To: []byte(to), Earlier: []byte(earlier), Root: self}.Run(t.Context(), &in, nil)
		want.Equal(t, err, wanted)
	}
}
