package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

var allLimits = flag.Bool("all-limits", false, "also try the limits that need boxes, or take long to reach")

// memoryCap is the server's RLIMIT_DATA, which counts all of Go's heap and stacks. Past it the process dies.
const memoryCap = 512 << 20

// limit is one that the docs state. Each try gives something of size n.
type limit struct {
	name       string
	last, past int
	try        func(n int) error
	// counts says that the tries add up, so that all before the last are made too.
	counts bool
}

func most(name string, n int, try func(int) error) limit  { return limit{name, n, n + 1, try, false} }
func least(name string, n int, try func(int) error) limit { return limit{name, n, n - 1, try, false} }
func count(name string, n int, add func(int) error) limit { return limit{name, n, n + 1, add, true} }

// object is a request, written as a client in another language would.
type object = map[string]any

// capped is a server under the memory cap.
type capped struct {
	*user
	status protocol.ServerStatus
	token  string
}

func underCap(command ...string) []string { return under(memoryCap, command...) }

func under(memory int, command ...string) []string {
	return append([]string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, memory>>10), "sh"}, command...)
}

func (u *user) serveCapped(memory int, flags ...string) capped {
	status, _ := u.serveUnder(under(memory), append(flags, "--max-memory", "17t", "--max-cpus", "2048")...)
	return capped{u, status, u.adminToken()}
}

func (c capped) memory() string {
	usage, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.status.PID))
	want.NoError(c.t, err)
	return "the server's memory: " + strings.Join(strings.Fields(strings.Join(regexp.MustCompile(`Vm(HWM|Data).*`).FindAllString(string(usage), -1), " ")), " ")
}

func (c capped) send(method, path string, header http.Header, body []byte) (answer object, _ error) {
	request, err := http.NewRequestWithContext(c.ctx, method, c.status.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return answer, json.NewDecoder(response.Body).Decode(&answer)
	}
	return nil, refusalIn(response.Body)
}

func refusalIn(answer io.Reader) error {
	var body protocol.ErrorBody
	if err := json.NewDecoder(answer).Decode(&body); err != nil || body.Error == nil {
		return errors.Join(errors.New("the failure has no error of berth's"), err)
	}
	return body.Error
}

func (c capped) ask(op string, request object) (object, error) {
	body, _ := json.Marshal(request) // it has only plain values
	return c.send(http.MethodPost, "/v1/"+op, nil, body)
}

// does makes a try of an operation.
func (c capped) does(op string, request func(n int) object) func(int) error {
	return func(n int) error {
		_, err := c.ask(op, request(n))
		return err
	}
}

// as returns the server as a new member sees it.
func (c capped) as(name string) capped {
	created, err := c.ask(protocol.OpTokenCreate, object{"name": name, "role": "member"})
	want.NoError(c.t, err)
	c.token = created["token"].(string)
	return c
}

func letters(n int) string { return strings.Repeat("a", n) }

func listOf[T any](n int, item func(i int) T) (all []T) {
	for i := range n {
		all = append(all, item(i))
	}
	return all
}

func numbered(n int, format string) []string {
	return listOf(n, func(i int) string { return fmt.Sprintf(format, i) })
}

func keyed(n int, value any) object {
	all := object{}
	for _, key := range numbered(n, "k%d") {
		all[key] = value
	}
	return all
}

func nested(depth int) json.RawMessage {
	return json.RawMessage(strings.Repeat("[", depth) + strings.Repeat("]", depth))
}

func (l limit) check(t *testing.T) {
	for n := 1; l.counts && n < l.last; n++ {
		want.NoError(t, l.try(n))
	}
	if err := l.try(l.last); err != nil {
		t.Fatalf("%d is refused: %.500v", l.last, err)
	}
	began := time.Now()
	err := l.try(l.past)
	if !testfuzz.Refused(t, err) {
		t.Fatalf("%d is accepted", l.past)
	}
	t.Logf("%d is refused in %v: %.300v", l.past, time.Since(began).Round(time.Millisecond), err)
	if !slices.Contains([]protocol.Code{
		protocol.CodeInvalidRequest, protocol.CodeRequestTooLarge, protocol.CodeLimitReached, protocol.CodeOverloaded,
		protocol.CodeManifestInvalid, protocol.CodeRefUnresolvable, protocol.CodeWorkflowInvalid,
	}, protocol.CodeOf(err)) {
		t.Fatal("that is no refusal for a limit")
	}
}

func TestStatedLimits(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	if *allLimits {
		needBoxes(t)
		u.ctx = context.Background() // since all of them outlast the usual patience
	}
	tooGreedy := underCap("dd", "if=/dev/null", fmt.Sprint("bs=", memoryCap), "count=1")
	want.Contains(t, outcomeOf(exec.Command(tooGreedy[0], tooGreedy[1:]...)).stderr, "memory")
	c := u.serveCapped(memoryCap)
	const first = "published-before-the-limits"
	u.must("publish", first)

	limits := slices.Concat(c.requestLimits(), c.contentLimits(), c.definitionLimits())
	if *allLimits {
		limits = slices.Concat(limits, c.mcpLimits(), c.e2bLimits(), c.taskLimits(), c.stepLimits())
		limits = slices.Concat(limits, c.bootLimits(), c.commandLimits(), c.countLimits(), c.runLimits(), c.fileLimits(), c.loadLimits(), c.natsLimits())
		limits = slices.Concat(limits, c.portLimits(), c.streamLimits(), c.linkLimits(), c.workLimits())
	}
	for _, l := range limits {
		t.Run(l.name, l.check)
	}
	tried := len(limits)
	if *allLimits {
		for _, crowd := range crowds() {
			t.Run(crowd.name, func(t *testing.T) { tried += crowd.check(t) })
		}
	}

	want.Equal(t, u.serverPID(), c.status.PID)
	want.Contains(t, u.must("events", "--type", first), first)
	want.Equal(t, decode[protocol.Replay](t, u.must("replay", "--json")).Equal, true)
	t.Logf("%d limits; %s", tried, c.memory())
}
