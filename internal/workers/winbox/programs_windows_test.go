//go:build wine

package winbox

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/berthworks/berth/internal/workers/winbox/winguest"
)

// deleteAsOnOldWindows is Go's own switch. Wine 8 refuses the newer way with an error after which Go tries no other.
//
//go:linkname deleteAsOnOldWindows internal/syscall/windows.TestDeleteatFallback
var deleteAsOnOldWindows bool

const callsFile, faultFile = `C:\calls.txt`, `C:\faults\netsh`

// TestMain is also the guest, wsb.exe and the few programs that a box needs, according to the name that it is run by.
func TestMain(m *testing.M) {
	deleteAsOnOldWindows = true
	winguest.MainIfAsked()
	switch name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"); name {
	case "tests":
		_ = os.Setenv("TMP", `C:\tmp`)
		m.Run()
	case "wsb":
		askStandIn()
	case "subst", "route", "ipconfig", "netsh":
		recordCall(name)
	case "act":
		act(os.Args[1], os.Args[2:])
	case "sh":
		for command := range strings.SplitSeq(os.Args[2], ";") {
			tool(strings.Fields(command))
		}
	default:
		tool(append([]string{name}, os.Args[1:]...))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func askStandIn() {
	answer := must(http.Post(os.Getenv("STAND_IN"), "", bytes.NewReader(must(json.Marshal(os.Args[1:])))))
	must(io.Copy(os.Stdout, answer.Body))
	if answer.StatusCode != http.StatusOK {
		os.Exit(1)
	}
}

func recordCall(name string) {
	must(fmt.Fprintln(must(os.OpenFile(callsFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)), name, strings.Join(os.Args[1:], " ")))
	switch _, fault := os.Stat(faultFile); {
	case name == "route":
		fmt.Println("  0.0.0.0  0.0.0.0  172.25.0.1  172.25.3.40  25")
	case name == "netsh" && (fault == nil || os.Args[3] == "delete"):
		fmt.Println("netsh says no")
		os.Exit(1)
	}
}

// tool is as much of a POSIX command as the contract's scripts need.
func tool(words []string) {
	out := os.Stdout
	if last := len(words) - 1; words[last] == ">&2" {
		out, words = os.Stderr, words[:last]
	} else if last > 1 && strings.HasPrefix(words[last-1], ">") {
		out, words = must(os.OpenFile(words[last], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)), words[:last-1]
		defer out.Close()
	}
	switch args := words[1:]; words[0] {
	case "cat":
		in := os.Stdin
		if len(args) > 0 {
			in = must(os.Open(args[0]))
		}
		must(io.Copy(out, in))
	case "echo":
		fmt.Fprintln(out, strings.Join(args, " "))
	case "printf":
		must(out.WriteString(must(strconv.Unquote(strings.ReplaceAll(args[0], "'", `"`)))))
	case "head":
		must(out.Write(make([]byte, must(strconv.Atoi(args[1])))))
	case "seq":
		buffered := bufio.NewWriter(out)
		for n := range must(strconv.Atoi(args[0])) {
			fmt.Fprintln(buffered, n+1)
		}
		must(0, buffered.Flush())
	case "ls":
		for _, entry := range must(os.ReadDir(".")) {
			fmt.Fprintln(out, entry.Name())
		}
	case "rm":
		for _, path := range must(filepath.Glob(args[1])) {
			must(0, os.RemoveAll(path))
		}
	case "touch":
		must(0, os.WriteFile(args[0], nil, 0o600))
	case "test":
		if _, err := os.Lstat(args[2]); err == nil {
			os.Exit(1)
		}
	case "exit":
		os.Exit(must(strconv.Atoi(args[0])))
	default:
		panic("no such tool: " + words[0])
	}
}

// act does what the tests need to see of a command.
func act(what string, args []string) {
	switch what {
	case "tell":
		fmt.Printf("%q %s %s", args, must(os.Getwd()), os.Getenv("Greeting"))
	case "sleep":
		time.Sleep(time.Hour)
	case "hold": // an open file cannot be deleted, which shows that the process lives
		defer must(os.Create(args[0])).Close()
		fmt.Println("holding")
		time.Sleep(time.Hour)
	case "orphan": // leaves a child that has its standard error
		child := exec.Command("act", "hold", args[0])
		child.Stderr = os.Stderr
		said := must(child.StdoutPipe())
		must(0, child.Start())
		fmt.Print(must(bufio.NewReader(said).ReadString('\n')))
	case "family":
		parent := exec.Command("act", "orphan", args[0])
		parent.Stdout = os.Stdout
		must(0, parent.Run())
		time.Sleep(time.Hour)
	case "delete":
		if os.Remove(args[0]) != nil {
			os.Exit(1)
		}
	case "ask": // wine 8 gives a program its pseudo-console, but not as its standard handles
		os.Stdin, os.Stdout = must(os.OpenFile("CONIN$", os.O_RDWR, 0)), must(os.OpenFile("CONOUT$", os.O_RDWR, 0))
		fmt.Println("name?")
		fmt.Println("hello," + strings.TrimSpace(must(bufio.NewReader(os.Stdin).ReadString('\n'))))
		os.Exit(7)
	}
}
