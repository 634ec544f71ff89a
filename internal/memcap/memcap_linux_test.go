package memcap

import (
	"math"
	"testing"
	"testing/fstest"

	"github.com/berthworks/berth/internal/want"
)

func TestALimitShrinksOnlyBelowTwoGiB(t *testing.T) {
	for memory, wanted := range map[int64]int{math.MaxInt64: 4096, 2 << 30: 4096, 2<<30 - 1: 4095, 512 << 20: 1024, 0: 1} {
		want.Equal(t, scale(4096, memory), wanted)
	}
}

func TestTheLeastLimitOfTheCgroupsAboveHolds(t *testing.T) {
	root := fstest.MapFS{}
	for name, limit := range map[string]string{
		"a/memory.max": "300", "a/b/memory.max": "max", "a/b/c/memory.max": "400", "a/d/memory.max": "200", "free/memory.max": "max",
		"memory/memory.limit_in_bytes": "700", "memory/a/memory.limit_in_bytes": "600",
	} {
		root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(limit + "\n")}
	}
	for memberships, wanted := range map[string]int64{
		"0::/a/b/c\n": 300, "0::/a/d\n": 200, "0::/free\n": math.MaxInt64, "0::/../..\n": math.MaxInt64, "": math.MaxInt64,
		"5:cpu:/a/d\n4:memory:/a\n0::/\n": 600, "4:memory:/as/the/host/names/it\n": 700,
	} {
		root["proc/self/cgroup"] = &fstest.MapFile{Data: []byte(memberships)}
		want.Equal(t, ofCgroups(root), wanted)
	}
}
