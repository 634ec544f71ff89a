//go:build amd64 || arm64

package local

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/workers/provider"
)

// rangeVariable tells a run of the tests whether it was given subordinate ids.
const rangeVariable = "BERTH_TEST_RANGE"

// account is what an administrator has set up for an ordinary user.
type account struct {
	UID, GID int
	IDTable  string // stands in for /etc/subuid and /etc/subgid
	Cgroups  []string
}

// TestAsOrdinaryUser runs this package's tests again without privileges.
func TestAsOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("all the tests already run as an ordinary user")
	}
	needBoxes(t)
	t.Run("with nothing set up", func(t *testing.T) {
		rerunAs(t, newAccount(t, ""), "no", "-test.skip=^(TestLimit|TestFreezer|TestAsOrdinaryUser)")
	})
	t.Run("with subordinate ids and cgroups", func(t *testing.T) {
		_, err := exec.LookPath("newuidmap")
		if err != nil || !exists("/etc/subuid") || !exists("/etc/subgid") {
			testenv.Missing(t, "newuidmap, /etc/subuid and /etc/subgid", "install the package uidmap or shadow-utils")
		}
		a := newAccount(t, "someone:100000:65536\nnobody:5000:10\nnobody:1900000000:65536\n")
		a.Cgroups = delegateCgroups(t, a)
		rerunAs(t, a, "yes", "-test.skip=^TestAsOrdinaryUser")
	})
}

func newAccount(t *testing.T, idTable string) account {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		testenv.Missing(t, "the user nobody", "add it with useradd")
	}
	a := account{IDTable: filepath.Join(t.TempDir(), "ids")}
	a.UID, _ = strconv.Atoi(nobody.Uid)
	a.GID, _ = strconv.Atoi(nobody.Gid)
	must(t, os.WriteFile(a.IDTable, []byte(idTable), 0o644))
	must(t, os.Chmod(a.IDTable, 0o644))
	return a
}

func delegateCgroups(t *testing.T, a account) (folders []string) {
	host, name := cgroup.Discover(), "berth-test-"+rand.Text()
	for _, parent := range slices.Compact(append(slices.Sorted(maps.Values(host.Legacy)), host.Unified)) {
		if parent == "" {
			continue
		}
		folder := filepath.Join(parent, name)
		must(t, os.Mkdir(folder, 0o755))
		t.Cleanup(func() {
			_ = unix.Rmdir(filepath.Join(folder, "berth-server"))
			must(t, cgroup.Group{Unified: folder}.Remove(patient(t)))
		})
		for _, file := range []string{".", "tasks", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
			if path := filepath.Join(folder, file); exists(path) {
				must(t, os.Chown(path, a.UID, a.GID))
			}
		}
		folders = append(folders, folder)
	}
	return folders
}

func rerunAs(t *testing.T, a account, hasRange string, flags ...string) {
	home := publicFolder(t)
	must(t, os.Chown(home, a.UID, a.GID))
	program, err := os.ReadFile(runningProgram)
	must(t, err)
	copied := filepath.Join(home, "local.test")
	must(t, errors.Join(os.WriteFile(copied, program, 0o755), os.Chmod(copied, 0o755)))
	encoded, err := json.Marshal(a)
	must(t, err)

	cmd := self(t, "log in", append([]string{string(encoded), copied}, flags...)...)
	cmd.Dir = home
	cmd.Env = append(cmd.Env, "HOME="+home, "TMPDIR="+home, "GOTMPDIR=", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", rangeVariable+"="+hasRange)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	wantTestsPass(t, cmd)
}

func init() { roles["log in"] = logIn }

// logIn runs in a mount namespace of its own, so the host's id tables stay as they are.
func logIn(args []string) error {
	var a account
	err := json.Unmarshal([]byte(args[0]), &a)
	for _, table := range []string{"/etc/subuid", "/etc/subgid"} {
		if exists(table) {
			err = errors.Join(err, unix.Mount(a.IDTable, table, "", unix.MS_BIND, ""))
		}
	}
	for _, folder := range a.Cgroups {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, "cgroup.procs"), []byte("0"), 0))
	}
	if err = errors.Join(err, syscall.Setgroups(nil), syscall.Setgid(a.GID), syscall.Setuid(a.UID)); err != nil {
		return err
	}
	// The strictest umask, which no box may depend on.
	unix.Umask(0o077)
	return syscall.Exec(args[1], args[1:], os.Environ())
}

func TestUsersInABox(t *testing.T) {
	p := open(t)
	ids, err := p.ids()
	must(t, err)
	if given := os.Getenv(rangeVariable); given != "" && (given == "yes") != ids.hasRange() {
		t.Fatalf("subordinate ids given: %s, but the provider chose %+v", given, ids)
	}
	b := boot(t, p, provider.Spec{})
	b.wantOutput("touch mine; id -un", "root\n")
	if owner := ownerOf(t, b.onHost("mine")); owner == 0 || (os.Geteuid() != 0 && owner != os.Geteuid()) {
		t.Errorf("the box's root is host user %d", owner)
	}
	if !ids.hasRange() {
		if _, err := p.Boot(patient(t), provider.Spec{Ref: provider.Ref{Box: "foruser"}, User: "user"}); !errors.Is(err, errOnlyRoot) {
			t.Errorf("a boot for a user gave %v", err)
		}
		b.sh("! chown 1000 mine")
		return
	}
	b.sh("mkdir -p theirs/in; touch theirs/in/file; chown -R 1000:1000 theirs; chmod 700 theirs/in")
	if owner := ownerOf(t, b.onHost("theirs")); owner != ids.users.first+999 {
		t.Errorf("the box's user 1000 is host user %d, in a range from %d", owner, ids.users.first)
	}
	must(t, p.Remove(patient(t), b.ref))
	wantNothingLeft(t, p.dir, b.ref)

	t.Run("su", func(t *testing.T) {
		if !exists("/bin/su") {
			testenv.Missing(t, "su", "install the package util-linux")
		}
		boot(t, p, provider.Spec{}).wantOutput(`su -s /bin/sh nobody -c 'id -un; su root -c "id -un" || echo refused'`, "nobody\nrefused\n")
	})
}

func TestAFailingIDToolLeavesOneUserAndSaysSo(t *testing.T) {
	p := open(t)
	broken, err := exec.LookPath("false")
	must(t, err)
	ids, err := p.ids()
	must(t, err)
	ids.asRoot = false
	ids.users = idRange{kind: "uid", root: os.Geteuid(), first: firstIDAsRoot, tool: broken}
	ids.groups = idRange{kind: "gid", root: os.Getegid(), first: firstIDAsRoot, tool: broken}
	p.ids = func() (idMap, error) { return ids, nil }

	b := boot(t, p, provider.Spec{})
	if !slices.Contains(b.Notes, singleIDNote) {
		t.Errorf("the notes are %q", b.Notes)
	}
	if mapped := strings.Fields(b.sh("cat /proc/self/uid_map")); !slices.Equal(mapped, []string{"0", strconv.Itoa(os.Geteuid()), "1"}) {
		t.Errorf("the box maps %q", mapped)
	}
}

func ownerOf(t *testing.T, path string) int {
	t.Helper()
	var stat unix.Stat_t
	must(t, unix.Lstat(path, &stat))
	return int(stat.Uid)
}
