package main

import (
	"bufio"
	"bytes"
	"fmt"
	"mime/multipart"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/want"
)

// stallE2B begins an upload. The channel tells when the door has asked for its content, which finish sends.
func (c capped) stallE2B(s e2bSandbox, name string) (begun <-chan error, finish func()) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.status.URL, "http://"))
	want.NoError(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "POST /files?path=%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/octet-stream\r\nContent-Length: 1\r\nExpect: 100-continue\r\n", name)
	want.NoError(c.t, s.header(nil).Write(conn))
	fmt.Fprint(conn, "\r\n")
	asked := make(chan error, 1)
	go func() {
		line, err := bufio.NewReader(conn).ReadString('\n')
		if err == nil && !strings.Contains(line, "100 Continue") {
			err = fmt.Errorf("the answer is %q", line)
		}
		asked <- err
	}()
	return asked, func() { fmt.Fprint(conn, "a") }
}

// e2bFileLimits are those of docs/e2b.md on files and logs that e2bLimits lacks.
func (c capped) e2bFileLimits(lasting func() e2bSandbox, sh func(s e2bSandbox, script string, n int)) []limit {
	sandbox, crowded, logged := sync.OnceValue(lasting), sync.OnceValue(lasting), sync.OnceValue(lasting)
	type logEntry struct{ Fields map[string]string }
	logs := func(s e2bSandbox, query string) []logEntry {
		answer, err := c.askE2B(http.MethodGet, "/sandboxes/"+s.SandboxID+"/logs"+query, http.Header{"X-Api-Key": {c.token}}, nil)
		want.NoError(c.t, err)
		return decode[struct{ LogEntries []logEntry }](c.t, string(answer)).LogEntries
	}
	upload := func(s e2bSandbox, n int) error {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for i := range n {
			part, _ := form.CreateFormFile("file", fmt.Sprintf("/dev/shm/%d/%d/%d", n, i/100, i)) // a buffer takes all
			fmt.Fprintln(part, i)
		}
		want.NoError(c.t, form.Close())
		_, err := c.askE2B(http.MethodPost, "/files", s.header(http.Header{"Content-Type": {form.FormDataContentType()}}), body.Bytes())
		return err
	}
	var finishLast func()
	return []limit{
		most("files in an E2B upload", 10_000, func(n int) error {
			err := upload(sandbox(), n)
			sh(sandbox(), `test "$(cat /dev/shm/%d/*/* | sort -n)" = "$(seq 0 9999)"`, n)
			return err
		}),
		count("E2B transfers that do not wait", 64, func(n int) error {
			begun, finish := c.stallE2B(crowded(), fmt.Sprint("f", n))
			if n <= 64 {
				finishLast = finish
				return <-begun
			}
			select {
			case err := <-begun:
				return err
			case <-time.After(time.Second):
			}
			finishLast()
			if err := <-begun; err != nil {
				return err
			}
			return reached("it has waited for its turn")
		}),
		most("an E2B listing's depth", 64, func(n int) error {
			sh(sandbox(), "mkdir -p deep/$(yes d/ | head -%d | tr -d '\\n')", n)
			answer, err := c.askE2B(http.MethodPost, "/filesystem.Filesystem/ListDir", sandbox().header(nil), []byte(`{"path":"deep","depth":1000}`))
			if err != nil {
				return err
			}
			return cutByOne(bytes.Count(answer, []byte(`"name"`)), n)
		}),
		most("lines of E2B's logs", 1000, func(n int) error {
			want.NoError(c.t, upload(logged(), 501)) // which is two events each
			return cutByOne(len(logs(logged(), fmt.Sprint("?limit=", n))), n)
		}),
		most("a command line in E2B's logs", 2048, func(n int) error {
			s := lasting()
			_, err := c.ask("exec.run", object{"box": s.SandboxID, "args": []string{"true", letters(n - len(`{"args":["true",""]}`))}})
			want.NoError(c.t, err)
			for _, entry := range logs(s, "") {
				if line, has := entry.Fields["command"]; has {
					kept, _, _ := strings.Cut(line, "… (cut")
					return cutByOne(len(kept), n)
				}
			}
			return fmt.Errorf("the logs lack the command of %d bytes", n)
		}),
	}
}
