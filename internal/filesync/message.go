package filesync

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
)

var errMalformed = errors.New("the other end of the sync sent something malformed")

// message is a row of fields, in a frame or on disk. A reader overlooks fields past those that it knows.
type message []byte

// How an entry begins.
const (
	tagNothing = iota
	tagFolder
	tagFile
	tagProgram
	tagLink
	tagProblem
)

func (m message) number(n uint64) message { return binary.AppendUvarint(m, n) }
func (m message) text(s string) message   { return append(m.number(uint64(len(s))), s...) }

func (m message) flag(set bool) message {
	if set {
		return m.number(1)
	}
	return m.number(0)
}

func (m message) texts(list []string) message {
	m = m.number(uint64(len(list)))
	for _, s := range list {
		m = m.text(s)
	}
	return m
}

func (m message) lists(lists [][]string) message {
	m = m.number(uint64(len(lists)))
	for _, list := range lists {
		m = m.texts(list)
	}
	return m
}

// entry leaves out a folder's contents.
func (m message) entry(e *entry) message {
	switch {
	case e == nil:
		return m.number(tagNothing)
	case isFolder(e):
		return m.number(tagFolder)
	case isFile(e) && e.Executable:
		return append(m.number(tagProgram), e.Digest...)
	case isFile(e):
		return append(m.number(tagFile), e.Digest...)
	case isLink(e):
		return m.number(tagLink).text(e.Target)
	}
	return m.number(tagProblem).text(e.Problem)
}

func (m message) step(s step) message { return m.text(s.path).entry(s.from).entry(s.to) }

// decoder reads a message. After a fault it gives zero values, and err is set.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) require(holds bool) bool {
	if !holds {
		d.rest, d.err = nil, errMalformed
	}
	return d.err == nil
}

func (d *decoder) number() uint64 {
	n, width := binary.Uvarint(d.rest)
	if !d.require(width > 0) {
		return 0
	}
	d.rest = d.rest[width:]
	return n
}

func (d *decoder) take(n uint64) (taken []byte) {
	if d.require(n <= uint64(len(d.rest))) {
		taken, d.rest = d.rest[:n], d.rest[n:]
	}
	return taken
}

func (d *decoder) flag() bool   { return d.number() != 0 }
func (d *decoder) text() string { return string(d.take(d.number())) }

func (d *decoder) texts() (list []string) {
	for n := d.number(); n > 0 && d.err == nil; n-- {
		list = append(list, d.text())
	}
	return list
}

func (d *decoder) lists() (lists [][]string) {
	for n := d.number(); n > 0 && d.err == nil; n-- {
		lists = append(lists, d.texts())
	}
	return lists
}

func (d *decoder) path() string {
	path := d.text()
	d.require(validPath(path))
	return path
}

func (d *decoder) entry() *entry {
	switch tag := d.number(); tag {
	case tagNothing:
	case tagFolder:
		return &entry{Kind: kindFolder}
	case tagFile, tagProgram:
		if digest := d.take(digestSize); d.err == nil && d.require(binary.BigEndian.Uint64(digest[sha256.Size:]) <= maxFileSize) {
			return &entry{Kind: kindFile, Executable: tag == tagProgram, Digest: bytes.Clone(digest)}
		}
	case tagLink:
		if target := d.text(); d.require(target != "" && len(target) <= maxTarget && !strings.ContainsRune(target, 0)) {
			return &entry{Kind: kindLink, Target: target}
		}
	case tagProblem:
		if cause := d.text(); d.require(cause != "") {
			return problemEntry(cause)
		}
	default:
		d.require(false)
	}
	return nil
}

func (d *decoder) step() step { return step{path: d.path(), from: d.entry(), to: d.entry()} }

const recordHead = 8

// record is a message as it is stored: after its length and a checksum of both.
func record(m message) []byte {
	stored := binary.LittleEndian.AppendUint32(make([]byte, 4, recordHead+len(m)), uint32(len(m)))
	stored = append(stored, m...)
	binary.LittleEndian.PutUint32(stored, crc32.ChecksumIEEE(stored[4:]))
	return stored
}

func cutRecord(stored []byte) (d *decoder, rest []byte, whole bool) {
	if len(stored) < recordHead {
		return nil, stored, false
	}
	end := recordHead + uint64(binary.LittleEndian.Uint32(stored[4:]))
	if end > uint64(len(stored)) || crc32.ChecksumIEEE(stored[4:end]) != binary.LittleEndian.Uint32(stored) {
		return nil, stored, false
	}
	return &decoder{rest: stored[recordHead:end]}, stored[end:], true
}
