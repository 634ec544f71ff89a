//go:build amd64 || arm64

package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/workers/provider"
)

const listExisting = `for path; do if [ -e "$path" ]; then echo "$path"; fi; done`

func writeFiles(t *testing.T, dir string, modes map[string]os.FileMode) {
	t.Helper()
	for name, mode := range modes {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, errors.Join(os.WriteFile(path, []byte("host\n"), mode), os.Chmod(path, mode), os.Chmod(filepath.Dir(path), 0o755)))
	}
}

// systemFolder adds a folder of the test's own to those that boxes see, so that no test stakes the host's real ones.
func systemFolder(t *testing.T, list *[]string) string {
	dir, before := publicFolder(t), *list
	*list = append(slices.Clone(before), dir)
	t.Cleanup(func() { *list = before })
	return dir
}

// play runs the test program in the box, in a role.
func (b *testBox) play(role string, args ...string) string {
	b.t.Helper()
	program, err := os.Open(runningProgram)
	must(b.t, err)
	defer program.Close()
	must(b.t, b.WriteFile(patient(b.t), "/tmp/player", 0o755, program))
	return b.output(provider.Command{Args: append([]string{"/tmp/player"}, args...), Env: roleEnv(role)})
}

func TestTheHostsFilesAreOutOfSight(t *testing.T) {
	p, home := open(t), publicFolder(t)
	t.Setenv("HOME", home)
	writeFiles(t, home, map[string]os.FileMode{"notes": 0o644})
	neighbour := boot(t, p, provider.Spec{})
	neighbour.sh("touch /workspace/theirs /root/theirs /tmp/theirs /etc/theirs /usr/theirs /dev/shm/theirs")

	b := boot(t, p, provider.Spec{})
	b.wantOutput(listExisting, "/etc/passwd\n", "/etc/passwd",
		"/etc/shadow", "/etc/gshadow", "/etc/sudoers", "/etc/ssh", "/etc/ssl/private", "/etc/machine-id",
		home, p.dir, neighbour.onHost("theirs"), "/workspace/../"+filesFolder, "/etc/theirs", "/usr/theirs")
	b.wantOutput("find /home /root /workspace /tmp /run /mnt /dev/shm /var/tmp /var/lib /var/log -mindepth 1", "")
	b.wantOutput("cut -d: -f1 /etc/passwd", "root\nnobody\n")
	b.wantOutput("echo $(ls /dev)", "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n")

	b.sh(`ln -s "$1" link`, filepath.Join(home, "notes"))
	for _, path := range []string{"link", filepath.Join(home, "notes"), "../../../.." + home + "/notes"} {
		_, err := b.ReadFile(patient(t), path)
		wantRefusal(t, err, protocol.CodeFileNotFound, "")
	}
}

func TestHomesInASystemFolderAreCovered(t *testing.T) {
	needBoxes(t)
	site := systemFolder(t, &siteFolders)
	writeFiles(t, site, map[string]os.FileMode{"tool": 0o644, "berth/token": 0o644, "person/notes": 0o644, "key": 0o644})
	t.Setenv("HOME", filepath.Join(site, "person"))
	link := filepath.Join(t.TempDir(), "home")
	must(t, os.Symlink(filepath.Join(site, "berth"), link))

	b := boot(t, openAt(t, filepath.Join(link, "local"), link, filepath.Join(site, "key")), provider.Spec{})
	b.wantOutput(`cd "$1"; cat tool key; find berth person -mindepth 1`, "host\n", site)
	b.wantOutput(`cd "$1"; umount berth; mv berth moved; rm -f key; cat key; find . -name token`, "", site)
}

func TestRootsPrivateFilesInSiteFoldersStayPrivate(t *testing.T) {
	site := systemFolder(t, &siteFolders)
	writeFiles(t, site, map[string]os.FileMode{"public": 0o644, "private": 0o600})
	// An ordinary user's box has that user's rights to the user's own files.
	want := map[bool]string{true: "public\n", false: "private\npublic\n"}[os.Geteuid() == 0]
	boot(t, open(t), provider.Spec{}).wantOutput(`cd "$1"; for f in *; do if cat $f >/dev/null; then echo $f; fi; done`, want, site)
}

func TestNoWriteReachesTheHost(t *testing.T) {
	system := systemFolder(t, &distributionFolders)
	writeFiles(t, system, map[string]os.FileMode{"changed": 0o644, "deleted": 0o644, "sub/opened": 0o600})
	b := boot(t, open(t), provider.Spec{})

	name := "berth-test-" + rand.Text()
	for _, folder := range []string{"/", "/etc", "/usr", "/tmp", "/var/tmp", "/root", "/workspace", "/dev/shm", system} {
		path := filepath.Join(folder, name)
		b.wantOutput(`echo box > "$1"; cat "$1"`, "box\n", path)
		must(t, b.WriteFile(patient(t), path+"-sent", 0o644, strings.NewReader("box")))
		for _, made := range []string{path, path + "-sent"} {
			if os.Remove(made) == nil {
				t.Errorf("%s appeared on the host", made)
			}
		}
	}

	b.wantOutput(`set -e; cd "$1"; echo box >> changed; rm deleted; chmod 666 sub/opened; cat changed`, "host\nbox\n", system)
	for name, mode := range map[string]os.FileMode{"changed": 0o644, "deleted": 0o644, "sub/opened": 0o600} {
		info, err := os.Stat(filepath.Join(system, name))
		must(t, err)
		if info.Size() != int64(len("host\n")) || info.Mode() != mode {
			t.Errorf("on the host %s now has %d bytes and mode %v", name, info.Size(), info.Mode())
		}
	}
	b.wantOutput(`for path; do if [ -w $path ]; then echo $path; fi; done`, "",
		"/proc/sys/kernel/core_pattern", "/proc/sys/kernel/hostname", "/proc/sys/user/max_user_namespaces", "/sys/kernel")
}

func TestWhatIsInstalledInUsrLocalStaysInTheBox(t *testing.T) {
	if !exists("/usr/local/bin") {
		testenv.Missing(t, "the folder /usr/local/bin", "create it")
	}
	p, name := open(t), "berth-test-"+rand.Text()
	b := boot(t, p, provider.Spec{})
	b.sh(`cd /usr/local/bin; printf '#!/bin/sh\necho installed' > $1; chmod +x $1`, name)
	halt(t, b.folder)
	want := len(namesIn(t, "/usr/local/bin")) + 1
	boot(t, p, provider.Spec{Ref: b.ref}).wantOutput(`$1; ls -A /usr/local/bin | wc -l`, fmt.Sprintf("installed\n%d\n", want), name)
	if os.Remove("/usr/local/bin/"+name) == nil {
		t.Error("the program appeared on the host")
	}
}

func TestLinksPlantedBeforeSleepLeadNowhereOnWaking(t *testing.T) {
	p, outside := open(t), publicFolder(t)
	must(t, os.Chmod(outside, 0o777))
	b := boot(t, p, provider.Spec{})
	b.sh(`set -e; ln -sf "$1/hosts" /etc/hosts; rm /etc/hostname; mkdir -p /etc/hostname/in`, outside)
	halt(t, b.folder)
	// A box cannot replace its mount points, but a later build may have new ones.
	planted := filepath.Join(b.folder.path(filesFolder), "root.upper", "workspace")
	must(t, os.Symlink(outside, planted))

	boot(t, p, provider.Spec{Ref: b.ref}).wantOutput("touch file; pwd -P; grep -c localhost /etc/hosts", "/workspace\n2\n")
	if entries, err := os.ReadDir(outside); err != nil || len(entries) > 0 {
		t.Errorf("the host's folder holds %v, %v", entries, err)
	}
}

func TestTheHostsProcessesAreOutOfSight(t *testing.T) {
	t.Setenv("BERTH_TEST_SECRET", "of the server")
	// Like a descriptor that the server's own parent left open.
	inherited, err := unix.Open(t.TempDir(), unix.O_RDONLY, 0)
	must(t, err)
	defer unix.Close(inherited)
	p := open(t)
	boot(t, p, provider.Spec{}).start(provider.Command{Args: []string{"sleep", "1000"}})

	b := boot(t, p, provider.Spec{})
	b.wantOutput(`cd /proc; for pid in [0-9]*; do [ $pid = $$ ] || echo $pid; done`, "1\n")
	b.wantOutput(`echo "${BERTH_TEST_SECRET-unset}"; ls /proc/$$/fd; :`, "unset\n0\n1\n2\n")
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		must(t, err)
		if b.sh("readlink /proc/self/ns/"+kind) == ours+"\n" {
			t.Errorf("the box shares the host's %s namespace", kind)
		}
	}
}

func init() { roles["dial"] = dial }

// dial prints which of the listeners answer, beginning with one of its own.
func dial(listeners []string) error {
	own, err := net.Listen("tcp", "127.0.0.1:80")
	if err != nil {
		return err
	}
	for _, listener := range append([]string{"tcp " + own.Addr().String()}, listeners...) {
		network, address, _ := strings.Cut(listener, " ")
		if conn, err := net.Dial(network, address); err == nil {
			fmt.Println(listener)
			_ = conn.Close()
		}
	}
	return own.Close()
}

func TestTheHostsNetworkIsOutOfReach(t *testing.T) {
	b := boot(t, open(t), provider.Spec{})
	socket := filepath.Join(publicFolder(t), "socket")
	var listeners []string
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", "@berth-test-" + rand.Text()}, {"unix", socket}} {
		listener, err := net.Listen(at[0], at[1])
		must(t, err)
		defer listener.Close()
		listeners = append(listeners, at[0]+" "+listener.Addr().String())
	}
	must(t, os.Chmod(socket, 0o777))
	if reached := b.play("dial", listeners...); reached != "tcp 127.0.0.1:80\n" {
		t.Errorf("the box should reach only its own listener, and reached:\n%s", reached)
	}
	b.wantOutput("tail -n +2 /proc/net/route", "")
}
