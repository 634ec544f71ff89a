//go:build amd64 || arm64

package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/workers/provider"
)

func mounted(mounts ...protocol.Mount) provider.Spec {
	return provider.Spec{Ref: newRef(), Mounts: mounts}
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(namesIn(t, dir))); !slices.Equal(got, want) {
		t.Errorf("the host's folder holds %q, want %q", got, want)
	}
}

func TestABoxWritesToAMountAsItsOwner(t *testing.T) {
	p := open(t)
	owners := []int{os.Geteuid()}
	if os.Geteuid() == 0 {
		owners = append(owners, someUser)
	}
	for _, uid := range owners {
		host := t.TempDir()
		private := filepath.Join(host, "private")
		must(t, errors.Join(os.WriteFile(private, []byte("host\n"), 0o600), os.Chmod(host, 0o700)))
		if os.Geteuid() == 0 {
			must(t, errors.Join(os.Chown(host, uid, uid), os.Chown(private, uid, someUser+1)))
		}
		b := boot(t, p, mounted(protocol.Mount{At: "/workspace", Host: host}))
		b.wantOutput("set -e; echo box >> private; mkdir in; cp private in/new; cat in/new; stat -c %u .", "host\nbox\n0\n")
		if got := ownerOf(t, filepath.Join(host, "in/new")); got != uid {
			t.Errorf("a new file in user %d's folder belongs to %d", uid, got)
		}
		if kept, err := p.RemoveKeeping(patient(t), b.ref, "unused"); kept || err != nil {
			t.Errorf("a mounted workspace was kept: %v, %v", kept, err)
		}
		wantNames(t, host, "in", "private")
	}
}

func TestNoSetIDBitReachesTheHost(t *testing.T) {
	if !exists("/usr/bin/perl") {
		testenv.Missing(t, "perl", "install it")
	}
	host := t.TempDir()
	b := boot(t, open(t), mounted(protocol.Mount{At: "/workspace", Host: host}))
	b.sh(`touch a b; chmod u+s a; chmod g+s b; perl -e 'sysopen F, "c", 0101, 04755; open G, ">d"; chmod 04755, *G; chmod 02755, "d"'; chmod 751 a`)
	wantNames(t, host, "a", "b", "d")
	for _, name := range namesIn(t, host) {
		if info, err := os.Stat(filepath.Join(host, name)); err != nil || info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0 {
			t.Errorf("%s: %v, %v", name, info.Mode(), err)
		}
	}
}

func TestMountsAreRecursiveAndRefusedWhereOwnersCannotBeMapped(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only a root server maps owners")
	}
	p, host := open(t), publicFolder(t)
	below := filepath.Join(host, "below")
	must(t, os.Mkdir(below, 0o755))
	must(t, unix.Mount("ramfs", below, "ramfs", 0, "mode=777"))
	t.Cleanup(func() { must(t, unix.Unmount(below, unix.MNT_DETACH)) })
	writeFiles(t, below, map[string]os.FileMode{"file": 0o666})

	spec := mounted(protocol.Mount{At: "/mnt/a", Host: host})
	_, err := p.Boot(patient(t), spec)
	wantRefusal(t, err, protocol.CodeCannotEnforce, "read-only")
	wantNothingLeft(t, p.dir, spec.Ref)

	spec.Mounts[0].ReadOnly = true
	b := boot(t, p, spec)
	b.wantOutput("echo box >> /mnt/a/below/file; cat /mnt/a/below/file", "host\n")
	if len(b.Notes) == 0 {
		t.Error("the box has no note on its mount")
	}
}

func TestBerthsHomeStaysCoveredInAMount(t *testing.T) {
	needBoxes(t)
	person := systemFolder(t, &siteFolders) + "/person"
	writeFiles(t, person, map[string]os.FileMode{"notes": 0o644, "state/berth/token": 0o644, "tools/tool": 0o644})
	t.Setenv("HOME", person)
	home := person + "/state/berth"
	p := openAt(t, home+"/local", home)
	boot(t, p, mounted(protocol.Mount{At: "/root", Host: person})).
		wantOutput("cd; mv state moved; mv state/berth state/moved; touch state/berth/new; cat notes; find state", "host\nstate\nstate/berth\n")
	// The user's home is itself covered here, as it lies in a system folder.
	boot(t, p, mounted(protocol.Mount{At: person + "/tools", Host: person + "/tools", ReadOnly: true})).
		wantOutput(`cd "$1"; touch new; find .`, ".\n./tools\n./tools/tool\n", person)

	must(t, os.Symlink(home, person+"/link"))
	for _, host := range []string{home, home + "/token", p.dir, person + "/link/local/boxes"} {
		_, err := p.Boot(patient(t), mounted(protocol.Mount{At: "/mnt/a", Host: host, ReadOnly: true}))
		wantRefusal(t, err, protocol.CodeFileRefused, "outside berth's home")
	}
}

func TestPlantedLinksLeadNoMountOntoTheHost(t *testing.T) {
	p, shared, other := open(t), t.TempDir(), publicFolder(t)
	must(t, errors.Join(os.Chmod(other, 0o777), os.Mkdir(shared+"/sub", 0o755)))
	writeFiles(t, other, map[string]os.FileMode{"file": 0o644})
	spec := mounted(
		protocol.Mount{At: "/a", Host: shared},
		protocol.Mount{At: "/workspace/in/deep/view", Host: other, ReadOnly: true},
		protocol.Mount{At: "/mnt/sub", Host: shared + "/sub", ReadOnly: true},
	)
	b := boot(t, p, spec)
	for i, plant := range []string{"ln -s /a in", "ln -s " + other + " in", "ln -s /proc/self/cwd/a in", "echo work > in"} {
		b.sh(fmt.Sprintf("mv in old%d && %s", i, plant))
		must(t, p.Sleep(patient(t), b.ref))
		b = boot(t, p, spec)
		b.wantOutput("cat in/deep/view/file", "host\n")
		wantNames(t, shared, "sub")
		wantNames(t, other, "file")
	}
	b.wantOutput(`find . -maxdepth 1 -type f -exec cat {} +; rmdir /a/sub && ln -s "$1" /a/sub`, "work\n", other)
	must(t, p.Sleep(patient(t), b.ref))
	_, err := p.Boot(patient(t), spec)
	wantRefusal(t, err, protocol.CodeFileRefused, "its own path")
}

func TestMountsThatCannotBeMadeAreRefused(t *testing.T) {
	p, host := open(t), t.TempDir()
	must(t, unix.Mkfifo(host+"/pipe", 0o600))
	for i, c := range []struct {
		mounts []protocol.Mount
		want   protocol.Code
	}{
		{[]protocol.Mount{{At: "relative", Host: host}}, protocol.CodeInvalidRequest},
		{[]protocol.Mount{{At: "/a/../b", Host: host}}, protocol.CodeInvalidRequest},
		{[]protocol.Mount{{At: "/proc", Host: host}}, protocol.CodeInvalidRequest},
		{[]protocol.Mount{{At: "/a"}}, protocol.CodeInvalidRequest},
		{[]protocol.Mount{{At: "/a", Host: host}, {At: "/a/", Host: host}}, protocol.CodeInvalidRequest},
		{[]protocol.Mount{{At: "/a", Host: "/", ReadOnly: true}}, protocol.CodeFileRefused},
		{[]protocol.Mount{{At: "/a", Host: host + "/pipe"}}, protocol.CodeFileRefused},
		{[]protocol.Mount{{At: "/etc/passwd", Host: host}}, protocol.CodeCannotEnforce},
		{[]protocol.Mount{{At: "/a/missing", Host: host}, {At: "/a", Host: host}}, protocol.CodeCannotEnforce},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			spec := mounted(c.mounts...)
			_, err := p.Boot(patient(t), spec)
			wantRefusal(t, err, c.want, "")
			wantNothingLeft(t, p.dir, spec.Ref)
		})
	}
	wantNames(t, host, "pipe")
}
