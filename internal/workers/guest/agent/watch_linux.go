package agent

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// Both are for a whole box, since all boxes draw on one allowance of the host's kernel.
const (
	maxWatches        = 16
	maxWatchedFolders = 8192
)

const maxStaged = 256

const watchedEvents = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_ATTRIB |
	unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_EXCL_UNLINK

// watchLimit is a limit that a watch has reached.
type watchLimit string

func (w watchLimit) Error() string { return string(w) }

var errHostLeft = errors.New("the host has hung up")

// watchCount counts what a box's watches hold.
type watchCount struct{ watches, folders atomic.Int64 }

// watcher queues nothing itself. While the host does not read, changes wait in the kernel, which says when it drops any.
type watcher struct {
	*fileCall
	count   *watchCount
	notify  int
	root    int32
	folders map[int32]string // by watch descriptor: "" or a path from the root with a last slash
	describer
	// staged has the cookies of berth's own renames whose second half is to come, and whether each makes a new file.
	staged map[uint32]bool
}

func (count *watchCount) serve(f *fileCall) {
	err := count.watch(f)
	if limit, reached := errors.AsType[watchLimit](err); reached {
		f.finish(&wire.Fault{Kind: wire.FaultWatchLimit, Reason: string(limit)})
	} else {
		f.finish(readFault(err))
	}
}

func (count *watchCount) watch(f *fileCall) error {
	defer count.watches.Add(-1)
	if count.watches.Add(1) > maxWatches {
		return watchLimit("the box has " + strconv.Itoa(maxWatches) + " watches already")
	}
	notify, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return watchLimit("the host has no more watches to give (fs.inotify.max_user_instances)")
	}
	events := os.NewFile(uintptr(notify), "inotify")
	defer events.Close()
	w := &watcher{fileCall: f, count: count, notify: notify, folders: map[int32]string{}, staged: map[uint32]bool{}}
	defer func() { count.folders.Add(-int64(len(w.folders))) }()
	if err := w.add("", false); err != nil {
		return err
	}
	f.finish(nil)
	context.AfterFunc(f.untilHangUp(), func() { _ = events.SetReadDeadline(time.Now()) })
	for buffer := make([]byte, 16<<10); ; {
		n, err := events.Read(buffer)
		for rest := buffer[:n]; len(rest) >= unix.SizeofInotifyEvent && err == nil; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := strings.TrimRight(string(rest[unix.SizeofInotifyEvent:end]), "\x00")
			err, rest = w.handle(int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), binary.NativeEndian.Uint32(rest[8:]), name), rest[end:]
		}
		if err != nil {
			return err
		}
	}
}

// add watches a folder, and if need be those below it. In a new one it tells of what came before the watch did.
func (w *watcher) add(prefix string, isNew bool) error {
	var flags uint64
	if prefix != "" {
		flags = unix.O_NOFOLLOW
	}
	folder, err := openFolder(w.place+strings.TrimSuffix("/"+prefix, "/"), flags)
	if prefix != "" && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, errNotAFolder) || errors.Is(err, unix.EACCES)) {
		return nil
	} else if err != nil {
		return err
	}
	defer folder.Close()
	added, err := unix.InotifyAddWatch(w.notify, through(folder), watchedEvents)
	if errors.Is(err, unix.ENOSPC) {
		return watchLimit("the host can watch no more folders (fs.inotify.max_user_watches)")
	} else if err != nil {
		return err
	}
	_, known := w.folders[int32(added)]
	if w.folders[int32(added)] = prefix; prefix == "" {
		w.root = int32(added)
	}
	if !known && w.count.folders.Add(1) > maxWatchedFolders {
		return watchLimit("the box's watches would cover more than " + strconv.Itoa(maxWatchedFolders) + " folders")
	}
	if !w.Recursive {
		return nil
	}
	for {
		entries, err := folder.ReadDir(256)
		for _, entry := range entries {
			if err := w.found(prefix, entry.Name(), entry.IsDir(), isNew); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, unix.ENOENT) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (w *watcher) found(prefix, name string, isFolder, isNew bool) error {
	if staged, _ := tartree.IsStaged(name); isNew && !staged {
		if err := w.tell(protocol.ChangeCreated, prefix+name); err != nil {
			return err
		}
	}
	if isFolder && w.Recursive {
		return w.add(prefix+name+"/", isNew)
	}
	return nil
}

func (w *watcher) forget(moved string) {
	maps.DeleteFunc(w.folders, func(id int32, prefix string) bool {
		if !strings.HasPrefix(prefix, moved) {
			return false
		}
		_, _ = unix.InotifyRmWatch(w.notify, uint32(id))
		w.count.folders.Add(-1)
		return true
	})
}

func (w *watcher) handle(id int32, mask, cookie uint32, name string) error {
	prefix, watched := w.folders[id]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return watchLimit("changes came faster than they were read, and some were lost")
	case id == w.root && mask&(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF|unix.IN_IGNORED) != 0:
		return unix.ENOENT
	case watched && mask&unix.IN_IGNORED != 0:
		delete(w.folders, id)
		w.count.folders.Add(-1)
	}
	if !watched || name == "" { // a folder's parent tells of it
		return nil
	}
	// Berth writes a file under another name and then renames it, which is told as the write that it stands for.
	if staged, isNew := tartree.IsStaged(name); staged {
		if len(w.staged) > maxStaged {
			clear(w.staged) // only the box's own programs move such names out of sight
		}
		if mask&unix.IN_MOVED_FROM != 0 {
			w.staged[cookie] = isNew
		}
		return nil
	}
	switch isNew, wasStaged := w.staged[cookie]; {
	case wasStaged && mask&unix.IN_ISDIR == 0:
		if delete(w.staged, cookie); isNew {
			if err := w.tell(protocol.ChangeCreated, prefix+name); err != nil {
				return err
			}
		}
		return w.tell(protocol.ChangeWritten, prefix+name)
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return w.found(prefix, name, mask&unix.IN_ISDIR != 0, true)
	case mask&unix.IN_MOVED_FROM != 0:
		if mask&unix.IN_ISDIR != 0 {
			w.forget(prefix + name + "/")
		}
		return w.tell(protocol.ChangeMovedAway, prefix+name)
	case mask&unix.IN_DELETE != 0:
		return w.tell(protocol.ChangeRemoved, prefix+name)
	case mask&unix.IN_MODIFY != 0:
		return w.tell(protocol.ChangeWritten, prefix+name)
	}
	return w.tell(protocol.ChangeAttributes, prefix+name)
}

func (w *watcher) tell(kind protocol.ChangeKind, name string) error {
	change := protocol.FileChange{Kind: kind, Name: shown(name)}
	if w.Describe && kind != protocol.ChangeRemoved && kind != protocol.ChangeMovedAway {
		if file, err := w.describe(w.place + "/" + name); err == nil {
			change.File = &file
		}
	}
	if !w.answer(wire.FileAnswer{Change: change}, nil) {
		return errHostLeft
	}
	return nil
}
