package chain

import (
	"fmt"
	"hash/crc32"
	"os"
)

// Anchor is a file that names the latest commit, so that a log which has lost its tail does not pass for a whole one.
//
// It is written after each commit and synced only now and then. After a power cut it may name an earlier commit, which
// proves less but never raises a false alarm.
type Anchor struct {
	file  *os.File
	dirty bool
}

// The line has a fixed length inside one disk sector, so it is overwritten in place.
const anchorFields = "commit %020d position %020d sha256 %64s"

// OpenAnchor opens or creates the file.
func OpenAnchor(path string) (*Anchor, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &Anchor{file: file}, nil
}

// ReadAnchor returns the Number, Position and Hash that the file names. A missing or unreadable one names the empty log.
func ReadAnchor(path string) Head {
	stored, err := os.ReadFile(path)
	if err != nil {
		return Head{}
	}
	var head Head
	_, err = fmt.Sscanf(string(stored), anchorFields, &head.Number, &head.Position, &head.Hash)
	if err != nil || string(anchorLine(head)) != string(stored) {
		return Head{}
	}
	return head
}

func anchorLine(head Head) []byte {
	line := fmt.Appendf(nil, anchorFields, head.Number, head.Position, head.Hash)
	return fmt.Appendf(line, " crc %08x\n", crc32.ChecksumIEEE(line))
}

// Set names a commit that is durable in the log.
func (a *Anchor) Set(head Head) error {
	a.dirty = true
	_, err := a.file.WriteAt(anchorLine(head), 0)
	return err
}

// Sync makes the latest Set durable.
func (a *Anchor) Sync() error {
	if !a.dirty {
		return nil
	}
	a.dirty = false
	return a.file.Sync()
}

// Close syncs and closes the file.
func (a *Anchor) Close() error {
	defer a.file.Close()
	return a.Sync()
}

// Abandon closes the file without syncing it.
func (a *Anchor) Abandon() error { return a.file.Close() }
