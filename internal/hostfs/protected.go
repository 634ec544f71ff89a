package hostfs

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

var (
	systemFolders = []string{
		"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/media", "/mnt", "/nix", "/opt", "/proc", "/run",
		"/sbin", "/snap", "/srv", "/sys", "/tmp", "/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec",
		"/usr/local/bin", "/usr/local/lib", "/usr/sbin", "/usr/share", "/var/lib", "/var/log", "/var/tmp",
		"/Applications", "/Library", "/System", "/Volumes",
	}
	// folderVariables name system, program and application data folders.
	folderVariables = []string{
		"SystemRoot", "ProgramFiles", "ProgramFiles(x86)", "ProgramData", "PUBLIC", "APPDATA", "LOCALAPPDATA", "OneDrive",
		"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME",
	}
	foldersOfAHome = []string{
		"Documents", "Desktop", "Downloads", ".config", ".local/share", ".local/state", ".ssh",
		"Library/Application Support", "AppData/Local", "AppData/LocalLow", "AppData/Roaming",
	}
)

// protectedWithin returns a folder that must never be deleted and that one of the paths is, or lies above.
func protectedWithin(paths ...string) (string, bool) {
	for _, path := range paths {
		within := asPrefix(path)
		for _, folder := range protectedNear(path) {
			if strings.HasPrefix(asPrefix(folder), within) {
				return folder, true
			}
		}
	}
	return "", false
}

// protectedNear lists the protected folders, with those of the home that path lies in, whoever's it is.
func protectedNear(path string) []string {
	drive := filepath.VolumeName(path) + string(filepath.Separator)
	var folders []string
	for _, folder := range systemFolders {
		folders = append(folders, filepath.Join(drive, folder))
	}
	for _, name := range folderVariables {
		if folder := os.Getenv(name); filepath.IsAbs(folder) {
			folders = append(folders, folder)
		}
	}

	homes := []string{filepath.Join(drive, "root")}
	if home, err := os.UserHomeDir(); err == nil {
		homes = append(homes, home)
		if resolved, err := filepath.EvalSymlinks(home); err == nil {
			homes = append(homes, resolved)
		}
	}
	for _, name := range []string{"home", "Users", "var/home"} {
		all := filepath.Join(drive, name)
		folders = append(folders, all)
		if way, err := filepath.Rel(foldCase(all), foldCase(path)); err == nil && filepath.IsLocal(way) {
			user, _, _ := strings.Cut(way, string(filepath.Separator))
			homes = append(homes, filepath.Join(all, user))
		}
	}
	for _, home := range homes {
		for _, folder := range foldersOfAHome {
			folders = append(folders, filepath.Join(home, folder))
		}
	}
	return folders
}

// asPrefix ends a path with a separator, so that it is a prefix only of itself and of what lies below it.
func asPrefix(path string) string {
	const separator = string(filepath.Separator)
	return foldCase(strings.TrimSuffix(filepath.Clean(path), separator)) + separator
}

func foldCase(path string) string {
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		return strings.ToLower(path)
	}
	return path
}
