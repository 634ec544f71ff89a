package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

var (
	errNotAFolder = errors.New("it is not a folder")
	errNoName     = errors.New("the path does not end in a name")
	errMetadata   = errors.New("its file system cannot hold that metadata")
)

// fileCall is a call of provider.FileManager.
type fileCall struct {
	*call
	wire.Files
	user  user
	place string // absolute
}

func (a *Agent) serveFiles(c *call) {
	if c.Files == nil {
		c.finish(badRequest("it names no file"))
		return
	}
	user, fault := lookUpUser(c.Files.User)
	if fault != nil {
		c.finish(fault)
		return
	}
	f := &fileCall{call: c, Files: *c.Files, user: user}
	f.place = f.absolute(string(c.Path))
	switch c.Call {
	case wire.CallDescribe:
		f.answerWith(f.place)
	case wire.CallList:
		f.list()
	case wire.CallMakeFolder:
		f.makeFolder()
	case wire.CallMove:
		f.move()
	case wire.CallDelete:
		f.answer(wire.FileAnswer{}, readFault(remove(f.place, f.Recursive)))
	case wire.CallStore:
		f.store()
	case wire.CallWatch:
		a.watches.serve(f)
	default:
		if c.Path = []byte(f.place); f.Tree {
			serveReadTree(c)
		} else {
			serveReadFile(c)
		}
	}
}

func (f *fileCall) absolute(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return f.user.home + name[1:]
	}
	return inBox(name, workspace)
}

// answer reports whether the host is still there.
func (f *fileCall) answer(answer wire.FileAnswer, fault *wire.Fault) bool {
	encoded, err := wire.Encode(answer, wire.MaxFileAnswer)
	if err != nil {
		fault = fileFault(err)
	}
	if f.finish(fault); fault != nil {
		return false
	}
	_, err = f.conn.Write(encoded)
	return err == nil
}

func (f *fileCall) answerWith(place string) {
	file, err := new(describer).describe(place)
	f.answer(wire.FileAnswer{File: file}, readFault(err))
}

// owning runs work so that what it makes belongs to the user from its first instant. It keeps root's power over files.
func (f *fileCall) owning(work func() error) error {
	if f.user.uid == 0 && f.user.gid == 0 {
		return work()
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its ids
		err := wearIDs(int(f.user.uid), int(f.user.gid))
		if err == nil {
			err = work()
		}
		done <- err
	}()
	return <-done
}

func wearIDs(uid, gid int) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	_, _ = unix.Setfsgid(gid), unix.Setfsuid(uid)
	// A change of ids resets the flag that shields the guest.
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Capset(&header, &sets[0])); err != nil {
		return err
	}
	// These calls report no failure, only the id that they found.
	wornGID, _ := unix.SetfsgidRetGid(-1)
	if wornUID, _ := unix.SetfsuidRetUid(-1); wornUID != uid || wornGID != gid {
		return errors.New("the box has no ids for that user")
	}
	return nil
}

// through returns a path to just that open file.
func through(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// lastName splits a path, and refuses one that ends in no name of its own.
func lastName(place string) (parent, name string, err error) {
	parent, name = path.Split(strings.TrimRight(place, "/"))
	if name == "" || name == "." || name == ".." {
		err = errNoName
	}
	return parent, name, err
}

// inParent locates the folder that holds a path.
func inParent(place string, use func(parent *os.File, name string) error) error {
	folder, name, err := lastName(place)
	if err != nil {
		return err
	}
	parent, _, err := locate(folder)
	if err != nil {
		return err
	}
	defer parent.Close()
	return use(parent, name)
}

// makeFolders reports whether the last of them is new.
func makeFolders(place string) (made bool, _ error) {
	folder, info, err := locate(place)
	if err == nil {
		if _ = folder.Close(); !info.IsDir() {
			err = errNotAFolder
		}
		return false, err
	}
	parent, _, nameErr := lastName(place)
	if !errors.Is(err, unix.ENOENT) || parent == "" {
		return false, err
	}
	if _, err := makeFolders(parent); err != nil || nameErr != nil {
		return false, err
	}
	err = inParent(place, func(parent *os.File, name string) error { return unix.Mkdirat(int(parent.Fd()), name, 0o755) })
	if info, _ := os.Stat(place); errors.Is(err, unix.EEXIST) && info != nil && info.IsDir() {
		return false, nil // another call was quicker
	}
	return err == nil, err
}

func (f *fileCall) makeFolder() {
	var made bool
	err := f.owning(func() (err error) {
		made, err = makeFolders(f.place)
		return err
	})
	switch {
	case err != nil:
		f.finish(fileFault(err))
	case !made:
		f.finish(&wire.Fault{Kind: wire.FaultExists})
	default:
		f.answerWith(f.place)
	}
}

func remove(place string, recursive bool) error {
	return inParent(place, func(parent *os.File, name string) error {
		place := through(parent) + "/" + name
		if _, err := os.Lstat(place); err != nil {
			return err
		}
		if recursive {
			return os.RemoveAll(place)
		}
		return os.Remove(place)
	})
}

func (f *fileCall) store() {
	body := &wire.BodyReader{From: f.in}
	err := f.owning(func() error {
		if f.Tree {
			return unpack(body, f.place)
		}
		return f.writeFile(body)
	})
	f.answer(wire.FileAnswer{Path: shown(f.place)}, fileFault(err))
}

func (f *fileCall) writeFile(content io.Reader) error {
	mode := fs.FileMode(f.Mode)
	if info, err := os.Stat(f.place); err == nil && f.KeepMode {
		mode = info.Mode()
	}
	return tartree.WriteMarkedFile(f.place, mode, content, func(file *os.File) error {
		for key, value := range f.Metadata {
			if unix.Fsetxattr(int(file.Fd()), metadataPrefix+key, []byte(value), 0) != nil {
				return errMetadata
			}
		}
		return nil
	})
}
