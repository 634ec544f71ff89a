package box_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/want"
)

func TestBadBootRequestsAreRefusedAndNeverClipped(t *testing.T) {
	want.NoError(t, box.CheckBoot(protocol.BootRequest{Name: "A.b-c_9", CPUs: 0.1, MemoryMB: 16, TTLMs: 1000, Holder: "é d", LeaseMs: 1000}))
	for blamed, requests := range map[string][]protocol.BootRequest{
		"the name":        {{Name: "-x"}, {Name: "a b"}, {Name: "é"}, {Name: "a/b"}, {Name: strings.Repeat("n", 64)}},
		"would hide":      {{Upload: "u", Mounts: []protocol.Mount{{At: "/workspace", Host: "/h"}}}},
		"absolute path":   {{Cwd: "src"}, {Mounts: []protocol.Mount{{At: "/a/../b", Host: "/h"}}}},
		"reuse":           {{Reuse: true}},
		"cpus":            {{CPUs: 0.05}, {CPUs: -1}, {CPUs: math.NaN()}},
		"memory":          {{MemoryMB: 15}, {MemoryMB: math.MaxInt64}},
		"the lifetime":    {{TTLMs: 999}, {TTLMs: -2}, {TTLMs: math.MaxInt64}},
		"the lease":       {{LeaseMs: 1000}, {Holder: "h", LeaseMs: math.MaxInt64}},
		"the holder":      {{Holder: "a\x1b[2J"}, {Holder: strings.Repeat("h", 129)}},
		"label":           {{Labels: map[string]string{"": "v"}}, {Labels: map[string]string{"k": "a\nb"}}},
		"the environment": {{Env: []string{"=hunter2"}}, {Env: []string{"hunter2"}}, {Env: []string{"A=hunter2\x00"}}},
	} {
		for _, request := range requests {
			message := want.Code(t, box.CheckBoot(request), protocol.CodeInvalidRequest).Message
			want.Contains(t, message, blamed)
			want.Equal(t, strings.Contains(message, "hunter2"), false)
		}
	}
}

func TestBadExecRequestsAreRefused(t *testing.T) {
	ls := []string{"ls"}
	want.NoError(t, box.CheckExec(protocol.ExecRequest{Args: []string{"echo", "", strings.Repeat("x", 128<<10-1)}, Input: make([]byte, 1<<20)}))
	for code, requests := range map[protocol.Code][]protocol.ExecRequest{
		protocol.CodeInvalidRequest: {
			{}, {Args: []string{""}}, {Args: []string{"a\x00"}}, {Args: ls, TimeoutMs: -1}, {Args: ls, Cwd: "\x00"},
			{Args: ls, Input: []byte("x"), StreamedInput: true},
		},
		protocol.CodeRequestTooLarge: {
			{Args: []string{strings.Repeat("x", 128<<10)}}, {Args: slices.Repeat(ls, 8193)},
			{Args: slices.Repeat([]string{strings.Repeat("x", 64<<10)}, 9)}, {Args: ls, Input: make([]byte, 1<<20+1)},
		},
	} {
		for _, request := range requests {
			want.Code(t, box.CheckExec(request), code)
		}
	}
}
