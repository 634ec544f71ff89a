//go:build amd64 || arm64

package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/confine"
)

const (
	// idsPerBox covers the users and groups that distributions hand out, up to nobody.
	idsPerBox = 65536
	// firstIDAsRoot lies above the ranges that useradd and systemd give away, and below 2³¹, where programs go wrong.
	firstIDAsRoot = 0x7f000000

	singleIDNote = "root is the only user in this box, because newuidmap or newgidmap failed"
)

var errOnlyRoot = protocol.Errorf(protocol.CodeCannotEnforce, rangeRemedy+", then restart the server",
	"root is the only user that a box can have on this machine")

// idMap says who a box's users and groups are on the host.
//
// Under a root server they are a range that nobody else has. Otherwise the box's root is the server's own user, and the
// rest are that user's subordinate ids, if there are any.
type idMap struct {
	asRoot        bool
	users, groups idRange
}

type idRange struct {
	kind  string // "uid" or "gid"
	root  int
	first int    // of the rest, or 0 if there are none
	tool  string // the program that may map the rest, where the server may not
}

func (m idMap) rootUID() int   { return m.users.root }
func (m idMap) rootGID() int   { return m.groups.root }
func (m idMap) hasRange() bool { return m.users.first != 0 }

func chooseIDs() (idMap, error) {
	m := idMap{asRoot: os.Geteuid() == 0, users: idRange{kind: "uid", root: os.Geteuid()}, groups: idRange{kind: "gid", root: os.Getegid()}}
	if m.asRoot {
		for _, r := range []*idRange{&m.users, &m.groups} {
			// In a container, root may have only some ids to give.
			for _, first := range []int{firstIDAsRoot, subordinateIDs(r.kind)} {
				if r.first == 0 && first != 0 && weHaveIDs(r.kind, first) {
					r.root, r.first = first, first+1
				}
			}
			if r.first == 0 {
				return m, &confine.Failure{Step: confine.StepIDs, Doing: "find a spare range of user ids"}
			}
		}
		return m, nil
	}
	users, groups := m.users, m.groups
	for _, r := range []*idRange{&users, &groups} {
		var err error
		if r.tool, err = exec.LookPath("new" + r.kind + "map"); err != nil {
			return m, nil
		}
		if r.first = subordinateIDs(r.kind); r.first == 0 {
			return m, nil
		}
	}
	return idMap{users: users, groups: groups}, nil
}

// subordinateIDs returns the start of a whole range that the administrator has given this user, or 0.
func subordinateIDs(kind string) int {
	id, name := strconv.Itoa(os.Geteuid()), ""
	table, _ := os.ReadFile("/etc/sub" + kind)
	if len(table) > 0 {
		if account, err := user.LookupId(id); err == nil {
			name = account.Username
		}
	}
	for line := range strings.Lines(string(table)) {
		owner, span, _ := strings.Cut(line, ":")
		var first, count int
		if _, err := fmt.Sscanf(span, "%d:%d", &first, &count); err == nil && (owner == id || owner == name) && count >= idsPerBox {
			return first
		}
	}
	return 0
}

func weHaveIDs(kind string, first int) bool {
	table, err := os.ReadFile("/proc/self/" + kind + "_map")
	if err != nil {
		// A kernel without user namespaces, which the launch will report.
		return true
	}
	for line := range strings.Lines(string(table)) {
		var inside, outside, count int
		if _, err := fmt.Sscan(line, &inside, &outside, &count); err == nil && inside <= first && first+idsPerBox <= inside+count {
			return true
		}
	}
	return false
}

// apply maps the ids of a process in a new user namespace.
func (m idMap) apply(ctx context.Context, pid int) (notes []string, err error) {
	ranges := []idRange{m.users, m.groups}
	var mapped [2]bool
	var tools sync.WaitGroup
	for i, r := range ranges {
		if r.tool != "" {
			args := strings.Fields(fmt.Sprintf("%d 0 %d 1 1 %d %d", pid, r.root, r.first, idsPerBox-1))
			tools.Go(func() { mapped[i] = exec.CommandContext(ctx, r.tool, args...).Run() == nil })
		}
	}
	tools.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	proc := "/proc/" + strconv.Itoa(pid) + "/"
	for i, r := range ranges {
		if mapped[i] {
			continue
		}
		if r.tool != "" {
			notes = []string{singleIDNote}
		}
		count := 1
		if m.asRoot {
			count = idsPerBox
		} else if r.kind == "gid" {
			err = os.WriteFile(proc+"setgroups", []byte("deny"), 0)
		}
		if err == nil {
			err = os.WriteFile(proc+r.kind+"_map", fmt.Appendf(nil, "0 %d %d\n", r.root, count), 0)
		}
		if err != nil {
			return nil, confine.Fail(confine.StepNamespaces, "map ids in a user namespace", err)
		}
	}
	return notes, nil
}
