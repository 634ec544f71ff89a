package gateway

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
)

// judgeOpening sends the head of a request in pieces, none of which a pipe joins, and returns why it is denied.
func judgeOpening(size, pieces int) (denied events.EgressReason) {
	const start, end = "GET / HTTP/1.1\r\nHost: a.test\r\nPad: ", "\r\n\r\n"
	head := start + strings.Repeat("x", size-len(start+end)) + end
	box, gateway := net.Pipe()
	var sending sync.WaitGroup
	defer sending.Wait()
	defer gateway.Close()
	sending.Go(func() {
		defer box.Close()
		first := size - pieces + 1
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
	want.Equal(t, judgeOpening(64<<10, 1), "")
	want.Equal(t, judgeOpening(64<<10+1, 1), events.EgressMalformed)
	want.Equal(t, judgeOpening(1000, 256), "")
	want.Equal(t, judgeOpening(1000, 257), events.EgressMalformed)
}

func TestSharedConnectionsAreLimitedOnBothSides(t *testing.T) {
	c := connections{shared: &Shared{}}
	c.shared.connections.Store(8192 - 1)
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
