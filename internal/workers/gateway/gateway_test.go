package gateway

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/want"
)

func request(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

func TestWhatIsDeniedTouchesNothing(t *testing.T) {
	r := newRig(t, "a.test:443", "b.test")
	for _, name := range []string{"c.test", "C.Test", "$(x)\x1b.test"} {
		code, _ := r.lookUp(name)
		want.Equal(t, code, codeNoSuchName)
	}
	wantCut(t, r.dial("a.test", 80))
	wantCut(t, r.dialAddress(netip.MustParseAddr("198.19.0.0"), 443))
	for _, first := range []string{hello(t, "b.test"), request("c.test"), hello(t, "a.test")[:9] + strings.Repeat("\xff", 2000)} {
		conn := r.dial("a.test", 443)
		say(t, conn, first)
		wantCut(t, conn)
	}
	r.wantWorldUntouched()
	r.wantStored("1x 198.19.0.0:443 false address", "1x ??x??.test:0 false malformed", "1x a.test:443 false malformed", "1x a.test:80 false",
		"1x b.test:443 false mismatch", "1x c.test:443 false mismatch", "2x c.test:0 false")
}

func TestBytesPassWholeAndEachSideEndsByItself(t *testing.T) {
	r := newRig(t, "*.test")
	bulk := make([]byte, 4<<20)
	_, _ = rand.Read(bulk)
	for _, first := range []string{hello(t, "a.test"), request("A.test:443"), "\x00binary"} {
		box := r.dial("a.test", 443)
		send := func(conn net.Conn, data []byte) {
			_, _ = conn.Write(data)
			_ = closeWrite(conn)
		}
		sent := append([]byte(first), bulk...)
		go send(box, sent)
		host := r.accept()
		got, err := io.ReadAll(host)
		want.NoError(t, err)
		go send(host, got)
		got, err = io.ReadAll(box)
		want.NoError(t, err)
		want.Equal(t, bytes.Equal(got, sent), true)
	}
	r.wantStored("3x a.test:443 true *.test")
}

func TestAServerMaySpeakFirstAndTheBoxIsStillChecked(t *testing.T) {
	r := newRig(t, "a.test")
	for _, port := range []uint16{22, 7000} {
		box := r.dial("a.test", port)
		host := r.accept()
		say(t, host, "220 ready\r\n")
		hear(t, box, "220 ready\r\n")
		say(t, box, "EH")
		hear(t, host, "EH")
	}
	box := r.dial("a.test", 22)
	host := r.accept()
	say(t, box, hello(t, "b.test"))
	wantCut(t, host)
	r.wantStored("1x a.test:7000 true a.test", "1x b.test:22 false mismatch", "2x a.test:22 true a.test")
}

func TestAnEndlessRequestIsRefused(t *testing.T) {
	r := newRig(t, "a.test")
	for _, start := range []string{"GET /", "GET / HTTP/1.1\r\nPad: "} {
		conn := r.dial("a.test", 80)
		_, _ = io.WriteString(conn, start+strings.Repeat("x", maxOpening))
		wantCut(t, conn)
	}
	r.wantWorldUntouched()
	r.wantStored("2x a.test:80 false malformed")
}

func TestADenialCutsOnlyWhatItCovers(t *testing.T) {
	r := newRig(t, "a.test", "b.test")
	a, hostOfA := r.dial("a.test", 22), r.accept()
	b, hostOfB := r.dial("b.test", 22), r.accept()
	unlock := r.lock()
	r.policy = egress.Allowing([]string{"b.test"})
	unlock()
	r.changed <- struct{}{}
	wantCut(t, a)
	wantCut(t, hostOfA)
	say(t, b, "still")
	hear(t, hostOfB, "still")
}

func TestAHalfClosedConnectionIsGivenUpOnceItsProgramHasGone(t *testing.T) {
	r := &rig{t: t, host: listen(t)}
	program, ours := r.patient(net.Dial("tcp", r.host.Addr().String())), r.accept()
	want.NoError(t, ours.SetDeadline(time.Time{}))
	want.NoError(t, closeWrite(program))
	wantCut(t, ours)
	reset(program) // as the box's kernel answers a keep-alive
	hung := make(chan struct{})
	timer := time.AfterFunc(patience, func() { close(hung) })
	awaitLoss(ours, hung, time.Millisecond)
	want.Equal(t, timer.Stop(), true)
}

func TestACarrierGetsCheckedBytesAndACheckedDial(t *testing.T) {
	r := newRig(t, "*")
	unlock := r.lock()
	r.answers = map[string][]netip.Addr{"inner.test": addresses("10.0.0.1")}
	r.carrier = func(ctx context.Context, fromBox net.Conn, dial func(context.Context) (net.Conn, error), _ func() (func(), bool)) {
		first, _ := io.ReadAll(fromBox)
		_, err := dial(ctx)
		_, _ = fmt.Fprintf(fromBox, "%s%v", first, err)
	}
	unlock()
	for name, outcome := range map[string]string{"a.test": "<nil>", "inner.test": refusal(events.EgressClosed).Error()} {
		conn := r.dial(name, 80)
		say(t, conn, request(name))
		want.NoError(t, closeWrite(conn))
		hear(t, conn, request(name)+outcome)
	}
	conn := r.dial("a.test", 80)
	say(t, conn, request("b.test"))
	wantCut(t, conn)
	r.wantStored("1x a.test:80 true *", "1x b.test:80 false mismatch", "1x inner.test:80 false closed")
}

func TestACarriersRequestsAndDialsCountAsConnections(t *testing.T) {
	r := newRig(t, "*")
	unlock := r.lock()
	r.carrier = func(ctx context.Context, fromBox net.Conn, dial func(context.Context) (net.Conn, error), room func() (func(), bool)) {
		var taken []func()
		for free, ok := room(); ok && len(taken) <= maxConnections; free, ok = room() {
			taken = append(taken, free)
		}
		first, _ := dial(ctx)
		_, whileFull := dial(ctx)
		_ = first.Close()
		_, inItsPlace := dial(ctx)
		taken[1]()
		_, withRoom := dial(ctx)
		_, _ = fmt.Fprint(fromBox, len(taken), whileFull != nil, inItsPlace, withRoom)
	}
	unlock()
	conn := r.dial("a.test", 80)
	say(t, conn, request("a.test"))
	hear(t, conn, fmt.Sprint(maxConnections, true, nil, nil))
}

func TestTheNextGatewayKnowsTheAddresses(t *testing.T) {
	r := newRig(t, "*")
	_, address := r.lookUp("a.test")
	want.NoError(t, r.gateway.Close())
	r.open()
	r.dialAddress(address, 22)
	r.accept()
	defer r.lock()()
	want.Equal(t, r.resolved, []string{"a.test"})
}

func TestNoAddressIsGivenTwice(t *testing.T) {
	var first, again nameTable
	keep, given := func(string) error { return nil }, map[netip.Addr]bool{}
	_, err := first.addressOf("unkept.test", func(string) error { return io.ErrShortWrite })
	want.Equal(t, err, io.ErrShortWrite)
	for i := range maxNames {
		name := fmt.Sprint("n", i, ".test")
		address, err := first.addressOf(name, keep)
		want.NoError(t, err)
		same, _ := again.addressOf(name, keep)
		if given[address] || same != address || first.nameOf(address) != name {
			t.Fatalf("%s got %s, and then %s", name, address, same)
		}
		given[address] = true
	}
	_, err = first.addressOf("more.test", keep)
	want.Equal(t, err, errTooManyNames)
	_, err = first.addressOf("n0.test", keep)
	want.NoError(t, err)
}

func TestAGreedyBoxLeavesOthersTheirConnections(t *testing.T) {
	shared := &Shared{}
	fill := func(c *connections) (taken []*connection) {
		for one := new(connection); c.admit(one); one = new(connection) {
			taken = append(taken, one)
		}
		return taken
	}
	first := &connections{shared: shared}
	taken := fill(first)
	want.Equal(t, len(taken), maxConnections)
	for range sharedConnections / (maxConnections - assuredConnections) {
		fill(&connections{shared: shared})
	}
	want.Equal(t, len(fill(&connections{shared: shared})), assuredConnections)
	for _, one := range taken {
		first.release(one)
	}
	want.Equal(t, len(fill(&connections{shared: shared})), maxConnections)
}

func TestCountsAreBoundedAndOutlastAFailedStore(t *testing.T) {
	ledger := &rig{failing: errors.New("planted")}
	counts := newTally("box", ledger)
	for i := range 1000 {
		counts.note(events.EgressVerdict{Host: fmt.Sprint("n", i)})
	}
	counts.note(events.EgressVerdict{Host: "seen", Allowed: true})
	_, err := counts.record()
	want.Equal(t, err, ledger.failing)
	ledger.failing = nil
	entries, err := counts.record()
	want.NoError(t, err)
	byHost, total := map[string]int64{}, int64(0)
	for _, decision := range ledger.stored {
		byHost[decision.Host], total = decision.Count, total+decision.Count
	}
	want.Equal(t, []any{entries <= maxWaiting+2, total, byHost["seen"]}, []any{true, int64(1001), int64(1)})
}
