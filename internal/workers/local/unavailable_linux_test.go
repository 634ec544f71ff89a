//go:build amd64 || arm64

package local

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/workers/provider"
)

// homeVariable is set in a run of the tests that has user and mount namespaces of its own, and names a folder for it.
const homeVariable = "BERTH_TEST_HOME"

// inOwnNamespaces runs the calling test again as that user of a new user namespace, where it may change mounts and limits.
func inOwnNamespaces(t *testing.T, uid int, test func(home string)) {
	if home := os.Getenv(homeVariable); home != "" {
		test(home)
		return
	}
	needBoxes(t)
	cmd := self(t, "", onlyThisTest(t))
	cmd.Env = append(cmd.Env, homeVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE},
	}
	wantTestsPass(t, cmd)
}

const someUser = 54321

func TestWhereABoxCannotBeBuiltBootingIsRefused(t *testing.T) {
	for _, c := range []struct {
		name          string
		uid           int
		spoil         func(home string) error
		code          protocol.Code
		check, remedy string
	}{
		{"no user namespaces", someUser, func(string) error { return os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0) },
			protocol.CodeIsolationUnavailable, "namespaces", "sysctl -w user.max_user_namespaces="},
		{"no network namespaces", someUser, func(string) error { return os.WriteFile("/proc/sys/user/max_net_namespaces", []byte("0"), 0) },
			protocol.CodeIsolationUnavailable, "namespaces", "sysctl user"},
		{"root with no ids to give", 0, func(string) error { return nil },
			protocol.CodeIsolationUnavailable, "ids", "/etc/subuid"},
		{"a covered proc", someUser, func(string) error { return unix.Mount(os.DevNull, "/proc/uptime", "", unix.MS_BIND, "") },
			protocol.CodeIsolationUnavailable, "mounts", "systempaths=unconfined"},
		{"a home that runs no programs", someUser, func(home string) error { return unix.Mount("tmpfs", home, "tmpfs", unix.MS_NOEXEC, "") },
			protocol.CodeIsolationUnavailable, "namespaces", "noexec"},
		{"a full disk", someUser, func(home string) error { return unix.Mount("tmpfs", home, "tmpfs", 0, "size=64k") },
			protocol.CodeDiskFull, "isolation", "free some space"},
	} {
		t.Run(c.name, func(t *testing.T) {
			inOwnNamespaces(t, c.uid, func(home string) {
				must(t, c.spoil(home))
				p, ref := openAt(t, home+"/local"), newRef()
				t.Cleanup(func() { must(t, p.Remove(patient(t), ref)) })
				_, err := p.Boot(patient(t), provider.Spec{Ref: ref})
				wantRefusal(t, err, c.code, c.remedy)
				if err != nil && strings.Contains(err.Error(), home) {
					t.Errorf("the refusal, which is stored for ever, names a path: %v", err)
				}
				wantNothingLeft(t, p.dir, ref)

				checks := p.Check(patient(t))
				if last := checks[len(checks)-1]; last.Name != c.check || last.Status != protocol.CheckFailed || !strings.Contains(last.Remedy, c.remedy) {
					t.Errorf("the checks end with %+v", last)
				}
			})
		})
	}
}

func TestASystemFolderWithMountsBelowIsReadOnly(t *testing.T) {
	inOwnNamespaces(t, someUser, func(home string) {
		site := systemFolder(t, &siteFolders)
		below := site + "/below"
		must(t, errors.Join(os.Mkdir(below, 0o755), unix.Mount("tmpfs", below, "tmpfs", 0, "")))
		t.Cleanup(func() { must(t, unix.Unmount(below, unix.MNT_DETACH)) })
		writeFiles(t, below, map[string]os.FileMode{"file": 0o644})

		b := boot(t, openAt(t, home), provider.Spec{})
		b.wantOutput(`cd "$1"; touch new below/new; echo box > below/file; cat below/file; find . -name new`, "host\n", site)
		if !slices.ContainsFunc(b.Notes, func(note string) bool { return strings.HasPrefix(note, site+" is read-only") }) {
			t.Errorf("the notes are %q", b.Notes)
		}
	})
}

func TestRemediesNameTheSettingThatForbids(t *testing.T) {
	denied := &confine.Failure{Step: confine.StepNamespaces, Errno: unix.EPERM}
	for _, s := range []struct{ name, value string }{
		{"kernel.unprivileged_userns_clone", "0"}, {"kernel.apparmor_restrict_unprivileged_userns", "1"},
	} {
		remedy := remedyFor(denied, func(name string) string { return map[string]string{s.name: s.value}[name] })
		// Neither setting binds root.
		if strings.Contains(remedy, s.name) != (os.Geteuid() != 0) {
			t.Errorf("with %s=%s, user %d is told to %s", s.name, s.value, os.Geteuid(), remedy)
		}
	}
}

func TestOldKernelsAreRefused(t *testing.T) {
	for release, tooOld := range map[string]bool{
		"4.19.0-27-amd64": true, "5.13.19": true, "5.14.0-427.el9.x86_64": false, "6.1.0": false, "10.0": false, "unknown": false,
	} {
		if err := checkRelease(release); (protocol.CodeOf(err) == protocol.CodeIsolationUnavailable) != tooOld {
			t.Errorf("Linux %s: %v", release, err)
		}
	}
}
