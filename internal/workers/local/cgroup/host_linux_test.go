package cgroup

import (
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// layOut imitates the cgroup folders of other machines. What the kernel does with them is tried on real boxes.
func layOut(t *testing.T, files map[string]string) (top string) {
	top = t.TempDir()
	for name, text := range files {
		path := filepath.Join(top, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestLocate(t *testing.T) {
	const mounts = `30 1 0:1 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
31 1 0:2 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
32 1 0:3 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
33 1 0:4 / /with\040space rw - cgroup2 cgroup2 rw
`
	for _, c := range []struct{ fsType, controller, path, want string }{
		{"cgroup", "cpu", "/a/b", "/sys/fs/cgroup/cpu,cpuacct/a/b"},
		{"cgroup", "memory", "/docker/abc", "/sys/fs/cgroup/memory"},
		{"cgroup", "memory", "/docker/abcd", ""},
		{"cgroup", "pids", "/", ""},
		{"cgroup2", "", "/user.slice", "/with space/user.slice"},
		{"cgroup2", "", "/../outside", ""},
	} {
		if got := locate(mounts, c.fsType, c.controller, c.path); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestBoxesNeverStepOutOfTheServersLimits(t *testing.T) {
	for limit, want := range map[[2]string]string{
		{"memory.max", "max"}: "slice", {"cpu.max", "max 100000"}: "slice",
		{"memory.max", "1000"}: "slice/server", {"memory.high", "1000"}: "slice/server", {"cpu.max", "5000 100000"}: "slice/server",
	} {
		top := layOut(t, map[string]string{
			"slice/cgroup.procs": "", "slice/server/cgroup.type": "domain", "slice/server/cgroup.controllers": "cpu io memory",
			"slice/server/cgroup.procs": "1\n" + strconv.Itoa(os.Getpid()), "slice/server/" + limit[0]: limit[1],
		})
		if got := strings.TrimPrefix(chooseParent(top+"/slice/server"), top+"/"); got != want {
			t.Errorf("with %v, boxes go in %s, want %s", limit, got, want)
		}
	}
}

func TestAMixedHostGivesABoxEachControllerOnce(t *testing.T) {
	top := layOut(t, map[string]string{
		"two/cgroup.procs": "", "two/cgroup.subtree_control": "io pids", "memory/own/tasks": "", "freezer/tasks": "",
	})
	mounts := strings.ReplaceAll(`1 0 0:1 / TOP/two rw - cgroup2 none rw
2 0 0:2 / TOP/memory rw - cgroup none rw,memory
3 0 0:3 / TOP/freezer rw - cgroup none rw,freezer
`, "TOP", top)
	host := discover("3:freezer:/\n2:memory:/own\n1:cpu:/\n0::/\n", mounts)
	if host.Has(CPU) {
		t.Error("a controller that is not mounted is declared")
	}
	want := Group{top + "/two/box", []Controller{Processes}, map[Controller]string{Memory: top + "/memory/own/box"}}
	if got := host.Group("box"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
