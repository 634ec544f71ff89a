package winbox

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/windows"
)

// realFolder sees through links, junctions, short names and drive letters that stand for a folder or a network share.
func realFolder(path string) (string, error) {
	folder, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer folder.Close()
	if info, err := folder.Stat(); err != nil || !info.IsDir() {
		return "", errors.New("it is not a folder")
	}
	name := make([]uint16, windows.MAX_LONG_PATH)
	if _, err := windows.GetFinalPathNameByHandle(windows.Handle(folder.Fd()), &name[0], uint32(len(name)), 0); err != nil {
		return "", err
	}
	return strings.TrimPrefix(windows.UTF16ToString(name), `\\?\`), nil
}
