package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// refusedByE2B gives a code to the door's refusal, whose message holds the remedy.
func refusedByE2B(status int, message []byte) error {
	code, known := map[int]protocol.Code{400: protocol.CodeInvalidRequest, 413: protocol.CodeRequestTooLarge, 429: protocol.CodeLimitReached}[status]
	if !known {
		return fmt.Errorf("%d: %.300s", status, message)
	}
	return protocol.Errorf(code, "see the message", "%.300s", message)
}

func (c capped) askE2B(method, path string, header http.Header, body []byte) ([]byte, error) {
	response, err := c.knock(method, path, header, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		err = refusedByE2B(response.StatusCode, answer)
	}
	return answer, err
}

type e2bSandbox struct{ SandboxID, EnvdAccessToken string }

func (s e2bSandbox) header(more http.Header) http.Header {
	header := http.Header{"E2b-Sandbox-Id": {s.SandboxID}, "X-Access-Token": {s.EnvdAccessToken}}
	maps.Copy(header, more)
	return header
}

var connectHeader = http.Header{"Content-Type": {"application/connect+json"}}

func enveloped(request object) []byte {
	body, _ := json.Marshal(request) // it has only plain values
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
}

// outputIn counts the bytes of each output in a process's stream.
func outputIn(t testing.TB, stream []byte) map[string]int {
	sizes := map[string]int{}
	for len(stream) > 0 {
		end := 5 + binary.BigEndian.Uint32(stream[1:])
		frame := decode[struct {
			Event struct{ Data map[string][]byte }
		}](t, string(stream[5:end]))
		for name, data := range frame.Event.Data {
			sizes[name] += len(data)
		}
		stream = stream[end:]
	}
	return sizes
}

// openE2B leaves a stream open until the test ends, once its first frame has come.
func (c capped) openE2B(s e2bSandbox, method string, request object) error {
	response, err := c.knock(http.MethodPost, method, s.header(connectHeader), enveloped(request))
	if err != nil {
		return err
	}
	c.t.Cleanup(func() { _ = response.Body.Close() })
	var head [5]byte
	if _, err := io.ReadFull(response.Body, head[:]); err != nil || head[0] == 0 {
		return err
	}
	end, _ := io.ReadAll(response.Body) // what is missing shows below
	for code, status := range map[string]int{`"invalid_argument"`: 400, `"resource_exhausted"`: 429} {
		if bytes.Contains(end, []byte(code)) {
			return refusedByE2B(status, end)
		}
	}
	return refusedByE2B(response.StatusCode, end)
}

// e2bLimits are those of docs/e2b.md.
func (c capped) e2bLimits() []limit {
	key := http.Header{"X-Api-Key": {c.token}}
	remove := func(sandboxes ...e2bSandbox) {
		for _, s := range sandboxes {
			_, err := c.askE2B(http.MethodDelete, "/sandboxes/"+s.SandboxID, key, nil)
			want.NoError(c.t, err)
		}
	}
	create := func(body []byte) (s e2bSandbox, _ error) {
		answer, err := c.askE2B(http.MethodPost, "/v2/sandboxes", key, body)
		if err == nil {
			err = json.Unmarshal(answer, &s)
		}
		return s, err
	}
	control := func(body []byte) error {
		s, err := create(body)
		if err == nil {
			remove(s)
		}
		return err
	}
	creates := func(field string, value func(n int) any) func(int) error {
		return func(n int) error {
			body, _ := json.Marshal(object{field: value(n)}) // it has only plain values
			return control(body)
		}
	}
	lasting := func() e2bSandbox {
		s, err := create([]byte(`{"timeout":3600}`))
		want.NoError(c.t, err)
		return s
	}
	sandbox, watched := sync.OnceValue(lasting), sync.OnceValue(lasting)
	sh := func(s e2bSandbox, script string, n int) {
		ran, err := c.ask("exec.run", object{"box": s.SandboxID, "args": []string{"sh", "-ec", fmt.Sprintf(script, n)}})
		want.NoError(c.t, err)
		want.Equal(c.t, ran["exitCode"], any(0.0))
	}
	const files = "/filesystem.Filesystem/"
	daemon := func(body []byte) error {
		_, err := c.askE2B(http.MethodPost, "/process.Process/SendSignal", sandbox().header(nil), body)
		return err
	}
	mounts := func(item string, own int) func(int) error {
		return func(n int) error {
			return passingAllBut(protocol.CodeRequestTooLarge, control([]byte(`{"volumeMounts":[`+commaJoined(item, n-own)+"]}")))
		}
	}
	start := func(tag string) error {
		return c.openE2B(sandbox(), "/process.Process/Start", object{"tag": tag, "process": object{"cmd": "sleep", "args": []string{"3600"}}})
	}
	busy := sync.OnceValue(lasting)
	listsPathsOf := func(length int) func(int) error {
		return func(n int) error {
			const digits = 6
			s, dir := lasting(), "/dev/shm"
			defer remove(s)
			for left := length - len("/") - digits; len(dir) < left; {
				dir += "/" + letters(min(left-len(dir)-1, 200))
			}
			sh(s, "mkdir -p "+dir+"; cd "+dir+"; seq 100001 %d | xargs touch", 100_000+n)
			answer, err := c.askE2B(http.MethodPost, files+"ListDir", s.header(nil), fmt.Appendf(nil, `{"path":%q}`, dir))
			if err != nil {
				return err
			}
			return cutByOne(bytes.Count(answer, []byte(`"name"`)), n)
		}
	}
	return append([]limit{
		most("an E2B request", 4<<20, func(n int) error { return control(padded(n, "{}")) }),
		most("an E2B request's values", 65_536, mounts("0", 3)),
		most("an E2B request's objects", 8192, mounts("{}", 1)),
		most("an E2B flood of mounts", 4<<20, floodWith(control, 4<<20, `{"volumeMounts":[`, `{"a":0}`, "]}")),
		{name: "an E2B flood of small requests", last: 64 << 10, past: 4<<20 + 1, try: floodWith(control, 64<<10, `{"volumeMounts":[`, `{"a":0} `, "]}")},
		most("an E2B flood at a daemon", 4<<20, floodWith(daemon, 4<<20, `{"signal":[`, `{"a":0}`, "]}")),
		most("an E2B flood of text", 4<<20, floodWith(daemon, 4<<20, `{"signal":[`, `"`+letters(1000)+`"`, "]}")),
		most("entries of E2B's metadata", 128, creates("metadata", func(n int) any { return keyed(n, "a") })),
		most("E2B's metadata", 8<<10, creates("metadata", func(n int) any { return object{"a": letters(n - 1)} })),
		most("an E2B timeout", 365*dayMs/1000, creates("timeout", itself)),
		most("an E2B page", 100, func(n int) error {
			_, err := c.askE2B(http.MethodGet, fmt.Sprint("/v2/sandboxes?limit=", n), key, nil)
			return err
		}),
		most("E2B forks", 32, func(n int) error {
			answer, err := c.askE2B(http.MethodPost, "/sandboxes/"+sandbox().SandboxID+"/fork", key, fmt.Appendf(nil, `{"count":%d}`, n))
			if err != nil {
				return err
			}
			forks := decode[[]struct{ Sandbox e2bSandbox }](c.t, string(answer))
			for _, fork := range forks {
				remove(fork.Sandbox)
			}
			return cutByOne(len(forks), n)
		}),
		most("an E2B tag", 256, func(n int) error { return start(letters(n)) }),
		count("an E2B process's clients", 32, func(n int) error {
			if n == 1 {
				return start("shared")
			}
			return c.openE2B(sandbox(), "/process.Process/Connect", object{"process": object{"tag": "shared"}})
		}),
		most("an E2B file's metadata", 4096, func(n int) error {
			header := http.Header{"Content-Type": {"application/octet-stream"}, "X-Metadata-A": {letters(n - 4 - len("a"))}}
			_, err := c.askE2B(http.MethodPost, "/files?path=/dev/shm/a", sandbox().header(header), []byte("a"))
			return err
		}),
		most("an E2B listing", 100_000, listsPathsOf(150)),
		most("an E2B listing of long paths", 4848, listsPathsOf(4000)),
		count("an E2B sandbox's commands", 256, func(n int) error {
			if n > 256 {
				defer remove(busy())
			}
			return c.openE2B(busy(), "/process.Process/Start", object{"process": object{"cmd": "sleep", "args": []string{"3600"}}})
		}),
		most("an E2B command's output in the log", 1<<20, func(n int) error {
			s := lasting()
			defer remove(s)
			script := fmt.Sprintf(`head -c %d /dev/zero | tr '\0' '\176' | tee /tmp/out; cat /tmp/out >&2`, n)
			stream, err := c.askE2B(http.MethodPost, "/process.Process/Start", s.header(connectHeader), enveloped(object{"process": object{"cmd": "sh", "args": []string{"-c", script}}}))
			want.NoError(c.t, err)
			want.Equal(c.t, outputIn(c.t, stream), map[string]int{"stdout": n, "stderr": n})
			logged := c.try("logs", s.SandboxID)
			kept := strings.Count(logged.stdout+logged.stderr, "~")
			want.Equal(c.t, kept%2, 0)
			return cutByOne(kept/2, n)
		}),
		most("folders that E2B watches", 8192, func(n int) error {
			s := lasting()
			defer remove(s)
			sh(s, "mkdir /dev/shm/d; cd /dev/shm/d; seq %d | xargs mkdir", n-1)
			return c.openE2B(s, files+"WatchDir", object{"path": "/dev/shm/d", "recursive": true})
		}),
		count("E2B watchers", 16, func(int) error {
			_, err := c.askE2B(http.MethodPost, files+"CreateWatcher", watched().header(nil), []byte(`{"path":"/tmp"}`))
			return err
		}),
	}, c.e2bFileLimits(lasting, sh)...)
}
