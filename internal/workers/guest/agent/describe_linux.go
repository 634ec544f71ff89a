package agent

import (
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	metadataPrefix = "user."
	// lastSecond ends the year 9999, after which JSON has no times.
	lastSecond = 253402300799
)

// shown returns a path as answers have it.
func shown(place string) string { return strings.ToValidUTF8(path.Clean(place), "\uFFFD") }

// describer reads the names of users and groups once.
type describer struct {
	users, groups map[uint32]string
	buffer        []byte
}

func (d *describer) describe(place string) (protocol.FileInfo, error) {
	file, info, notFound := locate(place)
	if notFound == nil {
		defer file.Close()
	}
	described := protocol.FileInfo{Path: shown(place), Kind: protocol.FileOther}
	target, err := os.Readlink(place)
	switch isLink := err == nil; {
	case notFound != nil && !isLink:
		return described, notFound
	case notFound != nil:
		if info, err = os.Lstat(place); err != nil {
			return described, err
		}
		described.Kind = protocol.FileLink
	case isLink:
		target, _ = os.Readlink(through(file))
	}
	if info.IsDir() {
		described.Kind, described.Metadata = protocol.FileFolder, d.metadata(through(file))
	} else if info.Mode().IsRegular() {
		described.Kind, described.Metadata = protocol.FileRegular, d.metadata(through(file))
	}
	if d.users == nil {
		d.users, d.groups = readNames("/etc/passwd", 7), readNames("/etc/group", 4)
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	described.Owner, described.Group = nameOf(d.users, stat.Uid), nameOf(d.groups, stat.Gid)
	described.Size, described.Mode = max(info.Size(), 0), uint32(info.Mode().Perm())
	described.ModTime = time.Unix(min(max(info.ModTime().Unix(), 0), lastSecond), int64(info.ModTime().Nanosecond())).UTC()
	described.Target = strings.ToValidUTF8(target, "\uFFFD")
	return described, nil
}

// metadata leaves out the attributes that are no text, and those past the limit.
func (d *describer) metadata(place string) (all map[string]string) {
	size, err := unix.Listxattr(place, nil)
	if err != nil || size == 0 {
		return nil
	}
	names := make([]byte, size)
	if size, err = unix.Listxattr(place, names); err != nil {
		return nil
	}
	if d.buffer == nil {
		d.buffer = make([]byte, protocol.MaxFileMetadata)
	}
	room := protocol.MaxFileMetadata
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		key, isUsers := strings.CutPrefix(name, metadataPrefix)
		if !isUsers || !utf8.ValidString(key) {
			continue
		}
		if n, err := unix.Getxattr(place, name, d.buffer); err == nil && len(key)+n <= room && utf8.Valid(d.buffer[:n]) {
			if all == nil {
				all = map[string]string{}
			}
			all[key], room = string(d.buffer[:n]), room-len(key)-n
		}
	}
	return all
}

func readNames(table string, fields int) map[uint32]string {
	names := map[uint32]string{}
	for _, entry := range readTable(table, fields) {
		if id, ok := parseID(entry[2]); ok && names[id] == "" && len(entry[0]) <= wire.MaxOwnerName && utf8.ValidString(entry[0]) {
			names[id] = entry[0]
		}
	}
	return names
}

func nameOf(names map[uint32]string, id uint32) string {
	if name := names[id]; name != "" {
		return name
	}
	return strconv.FormatUint(uint64(id), 10)
}

// openFolder opens a folder for reading its names.
func openFolder(place string, flags uint64) (*os.File, error) {
	fd, err := openInBox(place, flags|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOTDIR) {
		if _, missing := os.Lstat(strings.TrimRight(place, "/")); missing == nil {
			err = errNotAFolder
		}
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), place), nil
}

// listing is a page in the making.
type listing struct {
	describer
	protocol.FileList
	root         string
	depth, limit int
	bytes        int
	last         string // the last entry's path from root
}

func (f *fileCall) list() {
	after, err := base64.RawURLEncoding.DecodeString(f.After)
	if err != nil || f.Limit < 1 || f.Limit > protocol.MaxListEntries || f.Depth > protocol.MaxListDepth {
		f.finish(badRequest("after is not the next of a page, or the page is too large"))
		return
	}
	l := &listing{root: f.place, depth: f.Depth, limit: f.Limit}
	folder, err := openFolder(f.place, 0)
	if err == nil {
		err = l.walk(folder, "", 1, string(after))
	}
	f.answer(wire.FileAnswer{List: l.FileList}, readFault(err))
}

// walk lists what comes after a path from that folder, until the page is full. It closes the folder.
func (l *listing) walk(folder *os.File, prefix string, depth int, after string) error {
	defer folder.Close()
	listed, afterBelow, _ := strings.Cut(after, "/")
	// One name has been listed, and one more shows that the page is not the last.
	names, more, err := firstNames(folder, listed, l.limit-len(l.Entries)+2)
	for _, name := range names {
		if name != listed {
			afterBelow = ""
			if err := l.add(prefix + name); err != nil || l.Next != "" {
				return err
			}
		}
		if depth >= l.depth {
			continue
		}
		if below, err := openFolder(l.root+"/"+prefix+name, unix.O_NOFOLLOW); err == nil {
			if err := l.walk(below, prefix+name+"/", depth+1, afterBelow); err != nil || l.Next != "" {
				return err
			}
		}
	}
	if more { // as some of those names have gone meanwhile
		l.endPage()
	}
	return err
}

func (l *listing) endPage() { l.Next = base64.RawURLEncoding.EncodeToString([]byte(l.last)) }

func (l *listing) add(name string) error {
	// JSON takes up to six bytes for one, and an entry has less than this beside its texts.
	const escaped, frame = 6, 200
	if len(l.Entries) == l.limit || l.bytes > wire.MaxFileAnswer-1<<20 {
		l.endPage()
		return nil
	}
	file, err := l.describe(l.root + "/" + name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR) {
		return nil // it has gone, or its folder is closed even to the box's root
	} else if err != nil {
		return err
	}
	l.Entries, l.last = append(l.Entries, file), name
	l.bytes += frame + escaped*(len(file.Path)+len(file.Target)+len(file.Owner)+len(file.Group))
	for key, value := range file.Metadata {
		l.bytes += escaped * (len(key) + len(value) + 1)
	}
	return nil
}

// firstNames returns the lowest names from one on, and holds no more than a multiple of that many, however large the folder.
func firstNames(folder *os.File, from string, count int) (names []string, more bool, _ error) {
	for {
		batch, err := folder.Readdirnames(1024)
		names = append(names, slices.DeleteFunc(batch, func(name string) bool { return name < from })...)
		if err != nil || len(names) > 2*count {
			slices.Sort(names)
			names, more = names[:min(len(names), count)], more || len(names) > count
		}
		if errors.Is(err, io.EOF) {
			return names, more, nil
		} else if err != nil {
			return nil, false, err
		}
	}
}
