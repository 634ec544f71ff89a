// Package runfolder lets a host and its guest talk through a folder that they share, with no network.
//
//	sandbox.json                      the guest's phase
//	sessions/host.json                the host's session, which displaces any before it
//	requests/<session>-<number>.json  the next bytes from the host
//	responses/<session>-<number>.json the next bytes from the guest
//
// A message is written under another name and renamed, and its reader deletes it. The bytes of a session carry many
// connections. Neither end trusts the other: no link is followed, and what is too large or malformed counts as absent.
package runfolder

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	maxMessage = 8 << 20
	maxID      = 64
	// A virus scanner or the other end may have a file open for a moment, and Windows then refuses to rename or delete it.
	sharingTries, sharingWait = 20, 10 * time.Millisecond

	statusID, sessionID = "sandbox", "host"
)

// Phase says how far a guest has come.
type Phase string

// The phases, in order. Any may be followed by Failed.
const (
	Booting      Phase = "booting"
	Provisioning Phase = "provisioning"
	Ready        Phase = "ready"
	Failed       Phase = "failed"
)

// Status is what a guest says of itself.
type Status struct {
	Phase Phase  `json:"phase"`
	Error string `json:"error,omitzero"`
}

// Folder is an open run folder.
type Folder struct{ top, requests, responses, sessions tray }

// Open makes the folders inside dir if need be. It holds on to them, so that none can be swapped for a link.
func Open(dir string) (_ *Folder, err error) {
	f := &Folder{}
	if f.top.Root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	for name, into := range map[string]*tray{"requests": &f.requests, "responses": &f.responses, "sessions": &f.sessions} {
		_ = f.top.Mkdir(name, 0o700) // the next step tells
		info, err := f.top.Lstat(name)
		if err == nil && info.Mode().Type() != fs.ModeDir {
			err = fmt.Errorf("%s in the run folder is not a folder", name)
		}
		if err == nil {
			into.Root, err = f.top.OpenRoot(name)
		}
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

// Close comes after that of the folder's Link.
func (f *Folder) Close() (err error) {
	for _, t := range []tray{f.requests, f.responses, f.sessions, f.top} {
		if t.Root != nil {
			err = errors.Join(err, t.Close())
		}
	}
	return err
}

// SetStatus is for the guest.
func (f *Folder) SetStatus(status Status) error { return f.top.write(statusID, status) }

// Status returns the guest's own words, or the zero value while there are none.
func (f *Folder) Status() (status Status) {
	if !f.top.read(statusID, &status) {
		return Status{}
	}
	return status
}

func isID(id string) bool {
	return id != "" && len(id) <= maxID && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

// tray is a folder of messages.
type tray struct{ *os.Root }

func (t tray) write(id string, message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	staged := rand.Text() + ".tmp"
	file, err := t.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err == nil {
		err = despiteSharing(func() error { return t.Rename(staged, id+".json") })
		// Wine looks at a file after renaming it, and reports a failure if the reader has taken it by then.
		if err != nil && t.lacks(staged) {
			return nil
		}
	}
	if err != nil {
		_ = t.Remove(staged)
	}
	return err
}

// read reports whether there is such a message. If not, it may still have filled in a part.
func (t tray) read(id string, message any) bool {
	named, err := t.Lstat(id + ".json")
	if err != nil || !named.Mode().IsRegular() || named.Size() > maxMessage {
		return false
	}
	// It may have become a link or a pipe by now.
	file, err := t.OpenFile(id+".json", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !opened.Mode().IsRegular() || !os.SameFile(named, opened) {
		return false
	}
	text := make([]byte, named.Size())
	_, err = io.ReadFull(file, text)
	return err == nil && json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), message) == nil
}

func (t tray) has(id string) bool {
	_, err := t.Lstat(id + ".json")
	return err == nil
}

func (t tray) lacks(name string) bool {
	_, err := t.Lstat(name)
	return errors.Is(err, fs.ErrNotExist)
}

func (t tray) delete(id string) error {
	return despiteSharing(func() error { return t.Remove(id + ".json") })
}

// sweep deletes what earlier sessions have left, as far as an honest guest leaves things.
func (t tray) sweep() {
	listing, err := t.Open(".")
	if err != nil {
		return
	}
	names, _ := listing.Readdirnames(4 * maxUnread)
	_ = listing.Close()
	for _, name := range names {
		_ = t.Remove(name)
	}
}

func despiteSharing(change func() error) error {
	const accessDenied, sharingViolation = syscall.Errno(5), syscall.Errno(32)
	for try := 1; ; try++ {
		err := change()
		if try == sharingTries || runtime.GOOS != "windows" || !errors.Is(err, accessDenied) && !errors.Is(err, sharingViolation) {
			return err
		}
		time.Sleep(sharingWait)
	}
}
