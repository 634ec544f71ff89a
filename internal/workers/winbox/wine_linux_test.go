package winbox

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

const (
	wine, wineLibraries = "/usr/lib/wine/wine64", "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows"
	linker              = "/usr/bin/x86_64-w64-mingw32-ld"
)

// contract names the promises that hold for a Windows box and need no more of a shell than the tests' own has.
var contract = []string{
	"lifecycle/boots_side_by_side", "lifecycle/a_missing_box", "lifecycle/another_incarnation", "lifecycle/a_cancelled_boot", "lifecycle/pause_keeps", "lifecycle/checks_explain",
	"exec/bytes_are_exact", "exec/a_long_output", "exec/an_id_runs_at_most_once", "exec/another_boot_refuses",
	"stream/input_and_output_flow", "stream/output_resumes", "stream/input_that_is_sent_again", "stream/unread_output",
	"files/a_tree_cannot_lead_out", "files/a_download_that_is_cut_off",
}

// TestUnderWine runs this package's Windows tests, in which the host and each guest have a prefix of their own. WINE_RUN
// chooses among them, as -run would.
func TestUnderWine(t *testing.T) {
	for _, path := range []string{wine, wineLibraries, linker} {
		if _, err := os.Stat(path); err != nil {
			testenv.Missing(t, path, "install Debian's wine64 and binutils-mingw-w64-x86-64")
		}
	}
	s := &standIn{dir: t.TempDir()}
	s.host = filepath.Join(s.dir, "host")
	build := exec.Command("go", "test", "-c", "-vet=off", "-tags=wine", "-gcflags=all=-N -l -dwarf=false",
		"-ldflags=-s -checklinkname=0", "-o", filepath.Join(s.dir, "tests.exe"), ".")
	build.Env = append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
	// Go needs a library that wine 8 lacks.
	exports := filepath.Join(s.dir, "random.def")
	want.NoError(t, os.WriteFile(exports, []byte("LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"), 0o600))
	for _, step := range []*exec.Cmd{build, exec.Command(linker, "--shared", "-e", "0", "-o", filepath.Join(s.dir, "bcryptprimitives.dll"), exports)} {
		if output, err := step.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	want.NoError(t, s.makePrefix(s.host, "tests", "wsb"))
	want.NoError(t, errors.Join(os.Mkdir(s.host+"/drive_e", 0o700), os.Symlink("../drive_e", s.host+"/dosdevices/e:")))
	server := httptest.NewServer(s)
	defer s.stop()
	defer server.Close()

	chosen, wanted := os.Getenv("WINE_RUN"), []string{""}
	if chosen == "" {
		chosen, wanted = "TestWindows|TestContract/"+strings.Join(contract, "|TestContract/"), []string{"TestWindows"}
		for _, promise := range contract {
			wanted = append(wanted, "TestContract/"+promise)
		}
	}
	tests := inPrefix(s.host, "", "tests.exe", "-test.v", "-test.timeout=8m", "-test.run="+chosen)
	tests.Env = append(tests.Env, "STAND_IN="+server.URL)
	output, err := tests.CombinedOutput()
	t.Logf("%s", output)
	want.NoError(t, err)
	for _, name := range wanted {
		if !strings.Contains(string(output), "--- PASS: "+name) {
			t.Errorf("%s did not pass", name)
		}
	}
}

// standIn answers for wsb.exe. Its sandbox is a new prefix with no network, into which the mapped folders are mounted.
type standIn struct {
	dir, host string

	mu      sync.Mutex
	id      string
	config  configuredFolders
	running *exec.Cmd
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var args []string
	err := json.NewDecoder(r.Body).Decode(&args)
	switch line := strings.Join(args, " "); {
	case err != nil:
	case line == "list --raw" && s.id == "":
		fmt.Fprint(w, `{"WindowsSandboxEnvironments": []}`)
	case line == "list --raw":
		fmt.Fprintf(w, `{"WindowsSandboxEnvironments": [{"Id": %q}]}`, s.id)
	case len(args) == 5 && line == "start --id "+args[2]+" --config "+args[4] && s.id == "":
		s.id, s.config = args[2], configuredFolders{}
		err = xml.Unmarshal([]byte(args[4]), &s.config)
	case line == "connect --id "+s.id && s.running == nil:
		err = s.logOn()
	case line == "stop --id "+s.id:
		s.stop()
	default:
		err = fmt.Errorf("cannot %.100s", line)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (s *standIn) logOn() error {
	prefix := filepath.Join(s.dir, s.id)
	if err := s.makePrefix(prefix, "sh", "cat", "head", "seq", "act", "subst", "route", "ipconfig", "netsh"); err != nil {
		return err
	}
	// Wine's subst does nothing, so the drive is there beforehand.
	if err := os.Symlink("../drive_c/Mirror/E", prefix+"/dosdevices/e:"); err != nil {
		return err
	}
	var mounts string
	var env []string
	for i, folder := range s.config.Folders {
		env = append(env, fmt.Sprintf("FROM%d=%s", i, onLinux(s.host, folder.HostFolder)), fmt.Sprintf("TO%d=%s", i, onLinux(prefix, folder.SandboxFolder)))
		mounts += fmt.Sprintf(`mkdir -p "$TO%d"; mount -o bind,%s "$FROM%[1]d" "$TO%[1]d"; `, i, map[bool]string{true: "ro", false: "rw"}[folder.ReadOnly])
	}
	guest := inPrefix(prefix, mounts, strings.Fields(s.config.Command)...)
	guest.Env = append(guest.Env, env...)
	guest.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNET
	if err := guest.Start(); err != nil {
		return err
	}
	s.running = guest
	return nil
}

func (s *standIn) stop() {
	if s.running != nil {
		_, _ = s.running.Process.Kill(), s.running.Wait()
	}
	s.id, s.running = "", nil
}

func onLinux(prefix, path string) string {
	return filepath.Join(prefix, "drive_"+strings.ToLower(path[:1]), strings.ReplaceAll(path[2:], `\`, "/"))
}

// makePrefix links what wineboot would take seconds to copy. The tests' program stands in for those named.
func (s *standIn) makePrefix(prefix string, programs ...string) error {
	system := prefix + "/drive_c/windows/system32/"
	libraries, err := os.ReadDir(wineLibraries)
	links := map[string]string{system + "bcryptprimitives.dll": s.dir + "/bcryptprimitives.dll", prefix + "/dosdevices/c:": "../drive_c"}
	for _, library := range libraries {
		links[system+library.Name()] = filepath.Join(wineLibraries, library.Name())
	}
	for _, name := range programs {
		links[system+name+".exe"] = s.dir + "/tests.exe"
	}
	for _, folder := range []string{system, prefix + "/dosdevices", prefix + "/tmp", prefix + "/drive_c/tmp"} {
		err = errors.Join(err, os.MkdirAll(folder, 0o700))
	}
	for link, target := range links {
		err = errors.Join(err, os.Symlink(target, link))
	}
	return errors.Join(err, os.WriteFile(prefix+"/.update-timestamp", []byte("disable\n"), 0o600))
}

// inPrefix runs a Windows program as the first process of a namespace, so that wine's server and all else end with it.
func inPrefix(prefix, script string, args ...string) *exec.Cmd {
	command := exec.Command("/bin/sh", append([]string{"-ec", "mount -t proc proc /proc; " + script + `exec "$@"`, "sh", wine}, args...)...)
	command.Dir = prefix + "/drive_c"
	command.Env = []string{
		"PATH=/usr/bin:/bin", "LANG=C.UTF-8", "HOME=" + prefix, "TMPDIR=" + prefix + "/tmp", "WINEPREFIX=" + prefix, "WINEDEBUG=-all",
		`WINEPATH=C:\windows\system32`, "WINEDLLOVERRIDES=services.exe,explorer.exe,winemenubuilder.exe=;subst.exe,ipconfig.exe,netsh.exe=n",
	}
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig: syscall.SIGKILL, Setsid: true,
	}
	return command
}
