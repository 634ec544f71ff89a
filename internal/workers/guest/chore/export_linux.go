package chore

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// An export is a list of records, each a line of JSON. It is part of the backup format, and promised like it.
//
// Tar would not do: it has no sockets, and Go's writes no holes. And since records nest and name one step of a path each,
// no record can reach outside the folder that it is in.
const (
	recordFolder    = "folder"    // then its entries, its attributes and an end
	recordFile      = "file"      // then its data, its attributes and an end
	recordData      = "data"      // then Size bytes, which belong at offset At
	recordAttribute = "attribute" // an extended one, with Value
	recordEnd       = "end"       // of a folder, a file or the export
	recordSymlink   = "symlink"   // to Value
	recordLink      = "link"      // a further name of the file whose path in the export is Value
	recordPipe      = "pipe"
	recordSocket    = "socket"
	recordWhiteout  = "whiteout" // an overlay's mark of a deletion
	recordSince     = "since"    // at the top: Name is an export that has been imported beside this one
	recordSame      = "same"     // a further name of the file at the same path in that one

	// maxRecord has room for the largest attribute.
	maxRecord = 128 << 10
	// A box has the ids below boxIDs, and sees any other as nobody's.
	boxIDs = 65536
	nobody = 65534
)

type record struct {
	Type    string `json:"type"`
	Name    []byte `json:"name,omitzero"`
	Mode    uint32 `json:"mode,omitzero"`
	UID     uint32 `json:"uid,omitzero"`
	GID     uint32 `json:"gid,omitzero"`
	Seconds int64  `json:"seconds,omitzero"` // of the last change to the content
	Nanos   int64  `json:"nanos,omitzero"`
	Size    int64  `json:"size,omitzero"`
	At      int64  `json:"at,omitzero"`
	Value   []byte `json:"value,omitzero"`
}

type exporter struct {
	ctx          context.Context
	out          *bufio.Writer
	records      *json.Encoder
	root         Owner
	unused       map[string]bool
	firstNames   map[uint64]string // by inode, for files with several
	names, value []byte
	earlier      trail
}

func exportFiles(ctx context.Context, from, earlier string, root Owner, out io.Writer) error {
	unused, err := ReadOrigin(from).unused(from)
	if err != nil {
		return err
	}
	source, err := openFolder(unix.AT_FDCWD, from)
	if err != nil {
		return err
	}
	defer source.Close()
	x := exporter{
		ctx: ctx, out: bufio.NewWriterSize(out, maxRecord), root: root, unused: unused, firstNames: map[uint64]string{},
		names: make([]byte, maxAttribute), value: make([]byte, maxAttribute),
	}
	x.records = json.NewEncoder(x.out)
	x.earlier.begin(earlier)
	defer x.earlier.leave()
	if earlier != "" {
		if err := x.records.Encode(record{Type: recordSince, Name: []byte(filepath.Base(earlier))}); err != nil {
			return err
		}
	}
	err = eachEntry(ctx, source, func(name string, stat *unix.Stat_t) error {
		if !isOwnFolder(name) {
			return nil
		}
		return x.entry(int(source.Fd()), name, name, stat, 0)
	})
	if err == nil {
		err = x.records.Encode(record{Type: recordEnd})
	}
	if err != nil {
		return err
	}
	return x.out.Flush()
}

func inBox(id, root uint32) uint32 {
	if id -= root; id < boxIDs {
		return id
	}
	return nobody
}

func (x *exporter) entry(parent int, name, path string, stat *unix.Stat_t, depth int) error {
	if within, ok := strings.CutPrefix(path, Workspace+"/"); ok && x.unused[within] {
		return nil
	}
	r := record{
		Name: []byte(name), Mode: stat.Mode & 0o7777, UID: inBox(stat.Uid, x.root.UID), GID: inBox(stat.Gid, x.root.GID),
	}
	r.Seconds, r.Nanos = stat.Mtim.Unix()
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return x.folder(parent, r, path, depth)
	case unix.S_IFREG:
		if other := new(unix.Stat_t); unix.Fstatat(x.earlier.here(), name, other, unix.AT_SYMLINK_NOFOLLOW) == nil && other.Ino == stat.Ino {
			return x.records.Encode(record{Type: recordSame, Name: r.Name})
		} else if first, ok := x.firstNames[stat.Ino]; ok && stat.Nlink > 1 {
			return x.records.Encode(record{Type: recordLink, Name: r.Name, Value: []byte(first)})
		} else if stat.Nlink > 1 && len(path) < unix.PathMax {
			x.firstNames[stat.Ino] = path
		}
		r.Size = stat.Size
		return x.file(parent, r)
	case unix.S_IFLNK:
		n, err := unix.Readlinkat(parent, name, x.value)
		if err != nil {
			return err
		}
		r.Type, r.Value = recordSymlink, x.value[:n]
	case unix.S_IFIFO:
		r.Type = recordPipe
	case unix.S_IFSOCK:
		r.Type = recordSocket
	default:
		r.Type = recordWhiteout // a box can make no other device
	}
	return x.records.Encode(r)
}

func (x *exporter) folder(parent int, r record, path string, depth int) error {
	if depth > maxDepth {
		return ErrTooDeep
	}
	folder, err := openFolder(parent, string(r.Name))
	if err != nil {
		return err
	}
	defer folder.Close()
	x.earlier.enter(string(r.Name))
	defer x.earlier.leave()
	r.Type = recordFolder
	if err := x.records.Encode(r); err != nil {
		return err
	}
	err = eachEntry(x.ctx, folder, func(child string, stat *unix.Stat_t) error {
		return x.entry(int(folder.Fd()), child, path+"/"+child, stat, depth+1)
	})
	if err != nil {
		return err
	}
	return x.end(int(folder.Fd()))
}

func (x *exporter) file(parent int, r record) error {
	fd, err := unix.Openat(parent, string(r.Name), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "file")
	defer file.Close()
	r.Type = recordFile
	if err := x.records.Encode(r); err != nil {
		return err
	}
	_, err = eachSpan(fd, r.Size, func(start, end int64) error {
		if err := x.records.Encode(record{Type: recordData, At: start, Size: end - start}); err != nil {
			return err
		}
		_, err := io.CopyN(x.out, io.NewSectionReader(file, start, end-start), end-start)
		return err
	})
	if err != nil {
		return err
	}
	return x.end(fd)
}

func (x *exporter) end(file int) error {
	err := eachAttribute(file, x.names, x.value, func(name string, value []byte) error {
		mapACL(name, value, x.root, inBox)
		return x.records.Encode(record{Type: recordAttribute, Name: []byte(name), Value: value})
	})
	if err != nil {
		return err
	}
	return x.records.Encode(record{Type: recordEnd})
}

// mapACL changes the ids in an attribute that is an access control list.
func mapACL(name string, value []byte, root Owner, change func(id, root uint32) uint32) {
	const headerSize, entrySize, namedUser, namedGroup = 4, 8, 2, 8
	if !strings.HasPrefix(name, aclPrefix) {
		return
	}
	for at := headerSize; at+entrySize <= len(value); at += entrySize {
		switch id := value[at+4:]; binary.LittleEndian.Uint16(value[at:]) {
		case namedUser:
			binary.LittleEndian.PutUint32(id, change(binary.LittleEndian.Uint32(id), root.UID))
		case namedGroup:
			binary.LittleEndian.PutUint32(id, change(binary.LittleEndian.Uint32(id), root.GID))
		}
	}
}
