// Package backup writes and reads the file that `berth backup` makes.
//
//	w := backup.NewWriter(file, header)
//	err := w.Item(backup.Item{Kind: backup.Key, Name: name}, fill)
//	err = w.Commit(stored)
//	err = w.Finish(nil)
//
// The file is a stream of frames, so both ends work in flat memory. A reader is given no byte of a frame that fails its
// checksum, and only a file that is whole and ends in the digest of all of it is read without an error.
package backup

import (
	"hash/crc32"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// format is the version that this release writes, and the newest that it reads. All earlier ones stay readable.
	format = 1
	// The magic, the layout of a frame, and the header with its format come first in every version.
	magic = "berth backup\n"

	// A frame is its type, the length of its content, the content, and the CRC-32 of all three. Numbers are big-endian.
	frameHead, frameTail = 1 + 4, 4
	maxContent           = 1 << 20
	maxNamePart          = 200
)

// The types of frame.
const (
	frameHeader = 'H' // a Header
	frameCommit = 'C' // stored bytes
	frameItem   = 'I' // an Item, whose data follows
	frameData   = 'D'
	frameWhole  = 'W' // ends an item
	frameLost   = 'L' // ends an item whose data is void, and says why
	frameFailed = 'F' // ends a backup that could not be finished, with a protocol.Error
	frameEnd    = 'E' // the SHA-256 of all before this frame
)

func checksum(head, content []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, content)
}

// Header says what a backup was taken of.
type Header struct {
	Format       int       `json:"format"`
	Installation string    `json:"installation"`
	Incarnation  string    `json:"incarnation"`
	TakenAt      time.Time `json:"takenAt"`
	// The last commit's number, hash and last position.
	Commit   uint64 `json:"commit"`
	Hash     string `json:"hash"`
	Position uint64 `json:"position"`
	// Carried names the providers whose saved files it holds.
	Carried []string `json:"carried,omitempty"`
}

// Kind says what an Item is.
type Kind string

// The kinds of item.
const (
	Key      Kind = "key"
	Blob     Kind = "blob"  // named by its key, a slash and its digest
	Blobs    Kind = "blobs" // those of one key; only ever lost
	AuditKey Kind = "auditKey"
	Saved    Kind = "saved" // a snapshot or a restore point
	Upload   Kind = "upload"
)

// Item is anything in a backup but the log.
type Item struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
}

// valid admits only names that are safe as paths on every system.
func (i Item) valid() bool {
	switch i.Kind {
	case AuditKey:
		return i.Name == ""
	case Blob:
		key, digest, _ := strings.Cut(i.Name, "/")
		return isPlain(key) && isPlain(digest)
	case Key, Blobs, Saved, Upload:
		return isPlain(i.Name)
	}
	return false
}

func isPlain(name string) bool {
	return name != "" && len(name) <= maxNamePart && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// Lost says why an item that the log names cannot be had. A backup records that, and goes on.
type Lost string

func (l Lost) Error() string { return string(l) }

// Damaged returns the error for a file that is not a backup as berth wrote it.
func Damaged(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeBackupDamaged, "use another copy of it, or take a new backup", "the backup cannot be used: "+format, args...)
}
