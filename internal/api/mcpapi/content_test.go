package mcpapi_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func testOutput(t *testing.T, r rig) {
	m := r.connect("/mcp/boxes/dev", r.token, "")
	whole := "first\n" + strings.Repeat("€", 30_000) + "last"
	cut := m.call("sandbox_exec", `{"command":"cat","stdin":%q}`, whole)
	head, tail, _ := strings.Cut(cut.Stdout, "\n[… ")
	want.Equal(t, cut.StdoutBytes, len(whole))
	want.Equal(t, len(cut.Stdout) < 17<<10 && strings.HasSuffix(tail, "€last") && !strings.Contains(cut.Stdout, "\ufffd"), true)
	want.Contains(t, cut.Note, fmt.Sprintf("it has %d bytes. Call sandbox_output with stream stdout and offset %d", len(whole), len(head)))
	for offset := len(head); offset > 0; {
		page := m.call("sandbox_output", `{"exec":%q,"offset":%d}`, cut.Exec, offset)
		head, offset = head+page.Content, page.NextOffset
	}
	want.Equal(t, head == whole, true)

	want.Contains(t, m.call("sandbox_exec", `{"command":"yes | head -c 3000000"}`).Note, "Only the first 1048576 of the 3000000 bytes")
	odd := m.call("sandbox_exec", `{"command":%q}`, `printf 'a\0b'; printf 'caf\351' >&2`)
	want.Equal(t, []string{odd.Stdout, odd.Stderr}, []string{"", "caf\ufffd"})
	want.Contains(t, odd.Note, "is binary")
	want.Contains(t, odd.Note, "is not all UTF-8")
	want.Equal(t, m.call("sandbox_output", `{"exec":%q,"base64":true}`, odd.Exec).Content, base64.StdEncoding.EncodeToString([]byte("a\x00b")))

	want.Equal(t, must(r.Exec(r.Ctx, protocol.ExecQuery{Exec: odd.Exec})).TimeoutMs, 120_000)
	// The box's own bound on a command is shorter than the default.
	hasty := r.model(`{"timeoutMs":1}`)
	late := hasty.call("sandbox_exec", `{"box":%q,"command":"sleep 3000"}`, hasty.call("sandbox_create", `{}`).ID)
	want.Equal(t, late.TimedOut && late.ExitCode == nil, true)
	want.Contains(t, late.Note, "time-out of 1ms")
}

func testReading(t *testing.T, r rig) {
	m := r.connect("/mcp/boxes/dev", r.token, "")
	var whole, read strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&whole, "line € %d\r\n", i+1)
	}
	whole.WriteString("no newline")
	m.call("sandbox_write_file", `{"path":"lines","content":%q}`, whole.String())
	for offset := 1; offset > 0; {
		page := m.call("sandbox_read_file", `{"path":"lines","offset":%d}`, offset)
		want.Equal(t, []int{page.Lines, page.Bytes}, []int{9001, whole.Len()})
		want.Equal(t, strings.Contains(page.Note, "Cut"), page.NextOffset > 0)
		read.WriteString(page.Content)
		offset = page.NextOffset
	}
	want.Equal(t, read.String() == whole.String(), true)
	want.Equal(t, m.call("sandbox_read_file", `{"path":"lines","offset":8000,"limit":2}`).Content, "line € 8000\r\nline € 8001\r\n")
	want.Contains(t, m.call("sandbox_read_file", `{"path":"lines","offset":9002}`).Note, "past the end")

	m.call("sandbox_write_file", `{"path":"wide","content":%q}`, "a\n"+strings.Repeat("€", 20_000)+"\nz")
	wide := m.call("sandbox_read_file", `{"path":"wide","offset":2}`)
	want.Equal(t, wide.Content == strings.Repeat("€", 10_922) && wide.NextOffset == 3, true)
	want.Contains(t, wide.Note, "base64 set and offset 32768")

	m.call("sandbox_write_file", `{"path":"binary","content":"AAr/AQI=","base64":true}`)
	want.Contains(t, m.call("sandbox_read_file", `{"path":"binary"}`).Note, "is binary")
	part := m.call("sandbox_read_file", `{"path":"binary","base64":true,"offset":1,"limit":3}`)
	want.Equal(t, []any{part.Content, part.NextOffset}, []any{"Cv8B", 4})

	m.call("sandbox_exec", `{"command":"truncate -s 1G /tmp/huge; : >empty"}`)
	want.Equal(t, m.call("sandbox_read_file", `{"path":"empty"}`), answer{})
	m.refused(protocol.CodeRequestTooLarge, "sandbox_read_file", `{"path":"/tmp/huge"}`)
	m.refused(protocol.CodeFileRefused, "sandbox_read_file", `{"path":"/dev/zero"}`)
	m.refused(protocol.CodeFileRefused, "sandbox_read_file", `{"path":"/tmp"}`)
}

func testListing(t *testing.T, r rig) {
	m := r.connect("/mcp/boxes/dev", r.token, "")
	m.call("sandbox_exec", `{"command":%q}`, `mkdir -p /tmp/many/in; cd /tmp/many/in; touch $(seq -f %0200g 350)`)
	seen := map[string]bool{}
	for page := (answer{}); len(seen) == 0 || page.Next != ""; {
		page = m.call("sandbox_list_files", `{"path":"/tmp/many","depth":2,"after":%q}`, page.Next)
		want.Equal(t, len(page.Entries) > 0 && len(page.Entries) < 160 && strings.Contains(page.Note, "Cut") == (page.Next != ""), true)
		for _, entry := range page.Entries {
			seen[entry.Path] = true
		}
	}
	want.Equal(t, len(seen), 351)
}

func testEditing(t *testing.T, r rig) {
	m := r.connect("/mcp/boxes/dev", r.token, "")
	m.call("sandbox_exec", `{"command":%q}`, `printf 'aaa b b \351 0 1 2 3 4 5' >text; chmod 750 text; ln -s text link`)
	for _, old := range []string{"", "missing", "b", "aa"} {
		want.Equal(t, m.refused(protocol.CodeInvalidRequest, "sandbox_edit_file", `{"path":"text","oldText":%q,"newText":""}`, old).Field, "oldText")
	}
	m.refused(protocol.CodeRequestTooLarge, "sandbox_edit_file", `{"path":"text","oldText":" ","newText":%q,"replaceAll":true}`, strings.Repeat("x", 500_000))
	want.Equal(t, m.call("sandbox_edit_file", `{"path":"link","oldText":"b","newText":"c","replaceAll":true}`).Replaced, 2)
	var editors sync.WaitGroup
	for i := range 6 {
		editors.Go(func() {
			if _, err := m.try("sandbox_edit_file", `{"path":"text","oldText":"%d","newText":"x"}`, i); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	want.Equal(t, m.call("sandbox_exec", `{"command":%q}`, `stat -c %a text; readlink link; tr '\351' E <text`).Stdout, "750\ntext\naaa c c E x x x x x x")
}
