package agent

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// maxTable is how much of /etc/passwd and /etc/group is read.
const maxTable = 1 << 20

// user is one of the box's users.
type user struct {
	name, home string
	uid, gid   uint32
	groups     []uint32 // all that they are in, gid among them
}

// lookUpUser takes no name for root, who is there whatever the box has done to its files.
func lookUpUser(name string) (user, *wire.Fault) {
	if name == "" || name == protocol.RootUser {
		return user{name: protocol.RootUser, home: "/root"}, nil
	}
	return findUser(name, "/etc/passwd", "/etc/group")
}

func findUser(name, usersPath, groupsPath string) (user, *wire.Fault) {
	for _, entry := range readTable(usersPath, 7) {
		uid, uidOK := parseID(entry[2])
		gid, gidOK := parseID(entry[3])
		if entry[0] != name || !uidOK || !gidOK {
			continue
		}
		u := user{name: name, home: entry[5], uid: uid, gid: gid, groups: []uint32{gid}}
		for _, group := range readTable(groupsPath, 4) {
			if id, ok := parseID(group[2]); ok && id != gid && slices.Contains(strings.Split(group[3], ","), name) {
				u.groups = append(u.groups, id)
			}
		}
		return u, nil
	}
	return user{}, &wire.Fault{Kind: wire.FaultNoUser}
}

func (u user) env() []string {
	return []string{"HOME=" + u.home, "USER=" + u.name, "LOGNAME=" + u.name}
}

// parseID refuses -1, which to the kernel means "as before".
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return uint32(id), err == nil
}

// readTable returns the lines that have that many fields. The box may have put anything in the file's place.
func readTable(path string, fields int) (entries [][]string) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(file, maxTable))
	if len(text) == maxTable { // half of a name may be another's whole one
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	for line := range strings.SplitSeq(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if entry := strings.Split(strings.TrimRight(line, "\r"), ":"); len(entry) == fields {
			entries = append(entries, entry)
		}
	}
	return entries
}
