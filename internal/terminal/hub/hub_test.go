package hub_test

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/terminal/hub"
	"github.com/berthworks/berth/internal/want"
)

// rig is a hub and its program. Its clock is synctest's, so nothing here waits for real.
type rig struct {
	*hub.Hub
	t *testing.T

	mu       sync.Mutex
	typed    string
	sizes    []terminal.Size
	restarts int
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) Type(input []byte, _ time.Duration) (int, error) {
	r.locked(func() { r.typed += string(input) })
	return len(input), nil
}

func (r *rig) Resize(size terminal.Size) { r.locked(func() { r.sizes = append(r.sizes, size) }) }
func (r *rig) Restart()                  { r.locked(func() { r.restarts++ }) }

func size(cols, rows int) terminal.Size { return terminal.Size{Cols: cols, Rows: rows} }

func inBubble(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.Hub = hub.New(r, size(80, 24), "token", false)
		test(r)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

type viewer struct {
	net.Conn
	mu             sync.Mutex // for a read that only the passing of time orders before the next frame
	output, reason string
	audience       terminal.Audience
	others         []terminal.Type
}

func (r *rig) connect(remote bool) *viewer {
	ours, theirs := net.Pipe()
	go r.Serve(theirs, remote)
	r.t.Cleanup(func() { _ = ours.Close() })
	return &viewer{Conn: ours}
}

func (v *viewer) read() {
	var output strings.Builder
	for frame, err := terminal.Read(v); err == nil; frame, err = terminal.Read(v) {
		v.mu.Lock()
		switch frame.Type {
		case terminal.Output:
			output.Write(frame.Payload)
			v.output = output.String()
		case terminal.Error:
			v.reason = string(frame.Payload)
		case terminal.Status:
			v.audience, _ = terminal.ParseAudience(frame.Payload)
		default:
			v.others = append(v.others, frame.Type)
		}
		v.mu.Unlock()
	}
}

func (r *rig) join(remote bool, greeting terminal.Greeting) *viewer {
	v := r.connect(remote)
	go v.read()
	_ = greeting.Send(v) // a refusal shows in reason
	synctest.Wait()
	return v
}

func (r *rig) view(cols, rows int) *viewer {
	return r.join(true, terminal.Greeting{Size: size(cols, rows)})
}

func (v *viewer) send(kind terminal.Type, payload string) {
	_ = terminal.Write(v, terminal.Frame{Type: kind, Payload: []byte(payload)})
	synctest.Wait()
}

func (v *viewer) resize(cols, rows int) {
	frame, _ := size(cols, rows).Frame()
	v.send(frame.Type, string(frame.Payload))
}

func TestWhatBreaksTheProtocolIsRefusedWithAReason(t *testing.T) {
	const hello = "\x01\x0a\x00\x00\x00P\x00\x18\x00\x00token"
	for sent, reason := range map[string]string{
		"":                          "no Hello came within 10s",
		"\x05\x00\x00\x00\x00":      "the first frame must be a Hello",
		"\x01\x00\x00\x01\x00":      "past the limit",
		"\x01\x02\x00\x00\x00P\x00": "a Hello needs a size and flags",
		"\x01\x0a\x00\x00\x00P\x00\x18\x00\x00wrong":    "the token is not this terminal's",
		"\x01\x0a\x00\x00\x00P\x00\x18\x00\x04token":    "unknown flags",
		"\x01\x0a\x00\x00\x00\xff\xff\x18\x00\x00token": "must not be negative",
		hello:                           "nothing came from this viewer for 15s",
		hello + hello:                   "type 1 cannot follow a Hello",
		hello + "\x10\x00\x00\x00\x00":  "type 16 cannot follow a Hello",
		hello + "\x03\x01\x00\x00\x00x": "take 4 bytes, not 1",
		hello + "\x02\x01\x00\x10\x00":  "past the limit",
	} {
		inBubble(t, func(r *rig) {
			v := r.connect(false)
			_, _ = v.Write([]byte(sent))
			v.read()
			want.Contains(t, v.reason, reason)
		})
	}
}

func TestOnlyViewersAreCountedAndThereIsRoomFor32(t *testing.T) {
	inBubble(t, func(r *rig) {
		control, inside := r.join(true, terminal.Greeting{Flags: terminal.ControlOnly}), r.join(false, terminal.Greeting{Token: "token"})
		for range 31 {
			r.view(80, 24)
		}
		want.Contains(t, r.view(80, 24).reason, "already has 32 viewers")
		for range 4 {
			pass(terminal.PingEvery)
			inside.send(terminal.Ping, "")
		}
		want.Equal(t, r.join(true, terminal.Greeting{Flags: terminal.QueryOnly}).audience, terminal.Audience{Viewers: 32, Remote: 31})
		pass(terminal.Silence)
		want.Equal(t, control.audience, terminal.Audience{Viewers: 31, Remote: 31})

		control.send(terminal.Restart, "")
		r.Restarting()
		r.End(3)
		synctest.Wait()
		want.Equal(t, r.restarts, 1)
		want.Equal(t, control.others, []terminal.Type{terminal.Restarting, terminal.Exit})
		want.Equal(t, control.output, "")
	})
}

func TestTheMostRecentlyActiveViewerSetsTheSize(t *testing.T) {
	inBubble(t, func(r *rig) {
		first, second := r.view(100, 30), r.view(32767, 32767)
		control := r.join(true, terminal.Greeting{Size: size(1, 1), Flags: terminal.ControlOnly})
		control.resize(2, 2)
		control.send(terminal.Input, "c")
		first.send(terminal.Input, "\x1b[1;1R") // its terminal's answer, and no key
		second.send(terminal.Input, "\x1b[2;2R")
		pass(time.Second)
		first.send(terminal.Input, "a")
		pass(time.Second)
		for cols := range 20 {
			second.resize(101+cols, 40)
			pass(10 * time.Millisecond)
		}
		pass(time.Second)
		_ = second.Close()
		pass(time.Second)
		want.Equal(t, r.sizes, []terminal.Size{size(80, 24), size(100, 30), size(1000, 300), size(100, 30), size(120, 40), size(100, 30)})
		want.Equal(t, r.typed, "c\x1b[2;2Ra")
	})
}

func TestTheFirstViewerGetsAllTheOutputAndALaterOneTheScreen(t *testing.T) {
	inBubble(t, func(r *rig) {
		output := "early\r\n" + strings.Repeat("\n", 50) + "late\x1b[6n"
		r.Output([]byte(output))
		first, second := r.view(80, 24), r.view(80, 24)
		want.Equal(t, first.output, output)
		want.Contains(t, second.output, "\x1b[24Hlate")
		want.Equal(t, strings.Contains(second.output, "early"), false)

		pass(time.Minute)
		want.Equal(t, r.typed, "")
		_, _ = first.Close(), second.Close()
		synctest.Wait()
		r.Output([]byte("\x1b[6n"))
		pass(time.Millisecond)
		want.Equal(t, r.typed, "\x1b[24;5R")
	})
}

func TestASlowViewerIsDroppedAndDelaysNobody(t *testing.T) {
	inBubble(t, func(r *rig) {
		piece := bytes.Repeat([]byte("x"), 4096)
		flood := func() time.Duration {
			began := time.Now()
			for range 1500 {
				r.Output(piece)
			}
			synctest.Wait()
			return time.Since(began)
		}
		stalled := func() *viewer {
			v := r.connect(true)
			want.NoError(t, terminal.Greeting{}.Send(v))
			synctest.Wait()
			return v
		}
		quick, slow := r.view(80, 24), stalled()
		want.Equal(t, flood(), 0)
		want.Equal(t, len(quick.output), 1500*len(piece))
		slow.read()
		want.Contains(t, slow.reason, "fell too far behind")

		_ = quick.Close()
		synctest.Wait()
		want.Equal(t, flood(), 0)
		stalled()
		want.Equal(t, flood(), time.Second) // when it is the only one, it is given that much grace

		last, _ := r.view(80, 24), stalled()
		began := time.Now()
		r.End(0)
		want.Equal(t, time.Since(began), 100*time.Millisecond)
		synctest.Wait()
		want.Equal(t, last.others, []terminal.Type{terminal.Exit})
	})
}
