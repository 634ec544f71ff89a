package filesync

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// smallDisk mounts 1 MiB on a folder.
func smallDisk(t *testing.T, folder string) place {
	want.NoError(t, os.MkdirAll(folder, 0o777))
	if err := unix.Mount("tmpfs", folder, "tmpfs", 0, "size=1m"); err != nil {
		testenv.Missing(t, "the right to mount a tmpfs", "run the tests as root")
	}
	t.Cleanup(func() { want.NoError(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	return place{t, folder}
}

// fill leaves so many bytes free.
func (p place) fill(free int64) {
	var disk unix.Statfs_t
	want.NoError(p.t, unix.Statfs(p.path, &disk))
	p.write(content{"filler": strings.Repeat("x", int(int64(disk.Bavail)*disk.Bsize-free))})
}

func TestAFullDiskDamagesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		for _, free := range []int64{0, 100 << 10} {
			p := newPair(t, func(cfg *Config) { cfg.Local, cfg.Remote = cfg.Local+"/in", cfg.Remote+"/in" })
			from, to := sidesOf(p)
			disk := smallDisk(t, filepath.Dir(to.path))
			to.write(content{"large": noise(1, 200<<10), "doomed": ""})
			p.start()
			p.flush()
			disk.fill(free)
			from.write(content{"next": noise(2, 200<<10)})
			want.NoError(t, os.Rename(from.at("next"), from.at("large")))
			from.remove("doomed")
			status := p.flush()
			want.Contains(t, status.Problems[0], "large")
			want.Contains(t, status.Problems[0], "no space left")
			want.Equal(t, to.has("large", noise(1, 200<<10)), true)

			disk.remove("filler")
			p.await("a retry", func() bool { return len(p.Status().Problems) == 0 })
			_ = p.stop()
			p.bothHold(content{"large": noise(2, 200<<10)})
		}
	})
}

func TestAMovedFileStaysUntilItHasArrived(t *testing.T) {
	p := newPair(t, func(cfg *Config) { cfg.Local += "/in" })
	disk := smallDisk(t, filepath.Dir(p.cfg.Local))
	p.device.write(content{"a": noise(1, 200<<10)})
	p.sync()
	disk.fill(20 << 10)
	want.NoError(t, os.Rename(p.box.at("a"), p.box.at("b")))
	want.Equal(t, p.sync().Problems, []string{"b: no space left on device"})
	p.device.holds(content{"a": noise(1, 200<<10)})
	disk.remove("filler")
	p.sync()
	p.bothHold(content{"b": noise(1, 200<<10)})
}

func TestAFullStateDiskLeavesNoStaleAncestor(t *testing.T) {
	var disk place
	p := synced(t, content{"a": "1", "b": "1"}, func(cfg *Config) { disk = smallDisk(t, cfg.State) })
	many := content{}
	for i := range 200 {
		many[strings.Repeat("n", i+1)] = ""
	}
	disk.fill(0)
	p.device.write(many)
	p.device.remove("b")
	want.Contains(t, p.sync().Problems[0], "no space left")
	p.reopen()
	p.device.write(content{"b": "1"})
	disk.remove("filler")
	want.Equal(t, p.sync().Problems, nil)
	many["a"], many["b"] = "1", "1"
	p.bothHold(many)
}

func TestAnotherFileSystemIsLeftAlone(t *testing.T) {
	p := synced(t, content{"a": "1", "mounted/b": "2"})
	smallDisk(t, p.device.at("mounted"))
	want.Equal(t, p.sync().Problems, []string{"mounted: it is on another file system"})
	p.box.holds(content{"a": "1", "mounted/b": "2"})
}

func TestModesTravelAndPipesDoNot(t *testing.T) {
	eachWay(t, func(t *testing.T, sidesOf func(*pair) (place, place)) {
		p := synced(t, content{"script": "1", "private": "1"})
		from, to := sidesOf(p)
		want.NoError(t, os.Chmod(from.at("script"), 0o4755))
		want.NoError(t, os.Chmod(to.at("script"), 0o640))
		want.NoError(t, os.Chmod(to.at("private"), 0o600))
		want.NoError(t, unix.Mkfifo(from.at("pipe"), 0o600))
		from.write(content{"private": "2"})
		want.Equal(t, p.sync().Problems, nil)
		for name, mode := range map[string]fs.FileMode{"script": 0o750, "private": 0o600} {
			info, err := os.Stat(to.at(name))
			want.NoError(t, err)
			want.Equal(t, info.Mode(), mode)
		}
		to.holds(content{"script": "1", "private": "2"})
	})
}

func TestADeviceWithoutModesKeepsThoseOfTheBox(t *testing.T) {
	p := newPair(t)
	p.local.keepsModes = false
	p.device.write(content{"script": "1"})
	p.box.write(content{"script": "1"})
	want.NoError(t, os.Chmod(p.box.at("script"), 0o755))
	want.Equal(t, p.sync().Files, 1)
	p.device.write(content{"script": "2"})
	want.Equal(t, p.sync().Files, 1)
	p.box.write(content{"script": "3"})
	want.Equal(t, p.sync().Files, 1)
	p.bothHold(content{"script": "3"})
	info, err := os.Stat(p.box.at("script"))
	want.NoError(t, err)
	want.Equal(t, info.Mode(), 0o755)
}
