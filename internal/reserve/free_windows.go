package reserve

import "golang.org/x/sys/windows"

// Space returns how many bytes of a folder's drive this user can still fill, and how many it has.
func Space(dir string) (free, total uint64, _ error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return free, total, err
}
