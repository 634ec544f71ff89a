package cgroup

import (
	"errors"
	"testing"
)

func TestReshapingOnVersion2(t *testing.T) {
	for _, c := range []struct {
		limits Limits
		err    error
		want   [3]string
	}{
		{Limits{MemoryBytes: 400, CPUs: 1.5}, nil, [3]string{"400", "0", "150000 100000"}},
		{Limits{}, nil, [3]string{"max", "max", "max 100000"}},
		{Limits{MemoryBytes: 399, CPUs: 1.5}, ErrMemoryInUse, [3]string{}},
	} {
		g := Group{Controllers: []Controller{Memory, CPU}, Unified: layOut(t, map[string]string{
			"commands/memory.max": "", "commands/memory.swap.max": "", "commands/cpu.max": "",
			"commands/memory.current": "1000\n", "commands/memory.stat": "anon 300\nshmem 100\nactive_file 200\ninactive_file 400\n",
		})}
		err := g.Reshape(c.limits)
		got := [3]string{read(g.Commands(), "memory.max"), read(g.Commands(), "memory.swap.max"), read(g.Commands(), "cpu.max")}
		if !errors.Is(err, c.err) || got != c.want {
			t.Errorf("%+v: wrote %q, %v", c.limits, got, err)
		}
	}
}
