package gateway

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/memcap"
	"github.com/berthworks/berth/internal/want"
)

func headOf(size int) string {
	const start, end = "GET / HTTP/1.1\r\nHost: a.test\r\nPad: ", "\r\n\r\n"
	return start + strings.Repeat("x", size-len(start+end)) + end
}

// helloOf returns a TLS hello for a.test that has that size, in five records.
func helloOf(size int) string {
	const records, recordHead = 5, 5
	sized := func(width int, content string) string {
		return string(binary.BigEndian.AppendUint32(nil, uint32(len(content)))[4-width:]) + content
	}
	padded := func(padding int) string {
		extensions := "\x00\x00" + sized(2, sized(2, "\x00"+sized(2, "a.test"))) + "\x00\x15" + sized(2, strings.Repeat("\x00", padding))
		return "\x01" + sized(3, "\x03\x03"+strings.Repeat("r", 32)+sized(1, "")+sized(2, "\xc0\x2f")+sized(1, "\x00")+sized(2, extensions))
	}
	var all string
	for part := range slices.Chunk([]byte(padded(size-records*recordHead-len(padded(0)))), size/records+1) {
		all += "\x16\x03\x01" + sized(2, string(part))
	}
	return all
}

// judgeOpening sends it in pieces, none of which a pipe joins, and returns why it is denied.
func judgeOpening(head string, pieces int) (denied events.EgressReason) {
	box, gateway := net.Pipe()
	var sending sync.WaitGroup
	defer sending.Wait()
	defer gateway.Close()
	sending.Go(func() {
		defer box.Close()
		first := len(head) - pieces + 1
		_, _ = io.WriteString(box, head[:first])
		for piece := range slices.Chunk([]byte(head[first:]), 1) {
			_, _ = box.Write(piece)
		}
	})
	o := opening{Conn: gateway, host: "a.test", deny: func(_ string, reason events.EgressReason) { denied = reason }}
	if o.await(time.Minute) == nil && string(o.seen) != head {
		return "cut short"
	}
	return denied
}

func TestAnOpeningIsLimitedOnBothSides(t *testing.T) {
	for _, opening := range []func(int) string{headOf, helloOf} {
		want.Equal(t, []any{len(opening(64 << 10)), claimOf(opening(64<<10 + 1))}, []any{64 << 10, claimed{"a.test", complete}})
		want.Equal(t, judgeOpening(opening(64<<10), 1), "")
		want.Equal(t, judgeOpening(opening(64<<10+1), 1), events.EgressMalformed)
		want.Equal(t, judgeOpening(opening(1000), 256), "")
		want.Equal(t, judgeOpening(opening(1000), 257), events.EgressMalformed)
	}
}

func TestACarriersConnectionsCountAsEightBeyondTheAssured(t *testing.T) {
	for room, carried := range map[int64]int{8: 32 + 1, 7: 32} {
		g := &Gateway{tally: newTally("box", nil), open: connections{shared: &Shared{}}}
		full := int64(memcap.Scale(8192)) - room
		g.open.shared.connections.Store(full)
		take := g.roomBeside(new(connection))
		take() // which is the connection's own
		var taken []func()
		for free, ok := take(); ok; free, ok = take() {
			taken = append(taken, free)
		}
		for _, free := range taken {
			free()
		}
		want.Equal(t, []any{len(taken), g.open.shared.connections.Load()}, []any{carried, full})
	}
}

func TestSharedConnectionsAreLimitedOnBothSides(t *testing.T) {
	c := connections{shared: &Shared{}}
	c.shared.connections.Store(int64(memcap.Scale(8192)) - 1)
	for n := 1; n <= 32+2; n++ {
		want.Equal(t, c.admit(new(connection)), n <= 32+1)
	}
}

func TestHostsBetweenTwoStoresAreLimitedOnBothSides(t *testing.T) {
	for n, unlisted := range map[int]int64{256: 0, 257: 1} {
		counts := newTally("box", nil)
		for i := range n {
			counts.note(events.EgressVerdict{Host: fmt.Sprint("n", i)})
			counts.note(events.EgressVerdict{Host: fmt.Sprint("n", i), Allowed: true})
		}
		byListing := map[bool]int64{}
		for _, decision := range counts.take() {
			byListing[decision.Host != ""] += decision.Count
		}
		want.Equal(t, []int64{byListing[true], byListing[false]}, []int64{2 * 256, 2 * unlisted})
	}
}
