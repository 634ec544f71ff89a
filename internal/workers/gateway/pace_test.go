package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// eager is a box that always has another look-up, and another connection.
type eager struct {
	provider.Network
	served atomic.Int64
}

type eagerQueries struct {
	net.PacketConn
	box *eager
}

type eagerListener struct {
	net.Listener
	box *eager
}

func (e *eager) Queries() net.PacketConn { return eagerQueries{box: e} }

func (q eagerQueries) ReadFrom(p []byte) (int, net.Addr, error) {
	return copy(p, question("a.test", typeA+1)), nil, nil
}

func (q eagerQueries) WriteTo([]byte, net.Addr) (int, error) {
	q.box.served.Add(1)
	return 0, nil
}

func (l eagerListener) Accept() (net.Conn, error) {
	l.box.served.Add(1)
	conn, _ := net.Pipe()
	return conn, nil
}

// after lets so much time pass in a bubble, and all that is then due happen.
func after(wait time.Duration) {
	time.Sleep(wait)
	synctest.Wait()
}

func TestABoxIsServedTwoThousandOfEachASecondAndTheRestWait(t *testing.T) {
	for _, serve := range []func(*Gateway, *eager){
		func(g *Gateway, _ *eager) { g.answerQueries() },
		func(g *Gateway, box *eager) { g.accept(eagerListener{box: box}) },
	} {
		synctest.Test(t, func(t *testing.T) {
			box := &eager{}
			go serve(&Gateway{config: Config{Network: box}, ctx: t.Context(), tally: newTally("box", nil)}, box)
			after(0)
			want.Equal(t, box.served.Load(), 2000)
			after(time.Second + time.Microsecond)
			want.Equal(t, box.served.Load(), 4000)
		})
	}
}

type countingLedger struct {
	Ledger
	entries atomic.Int64
}

func (l *countingLedger) Record(_ context.Context, _ string, decisions []events.EgressDecision) error {
	l.entries.Add(int64(len(decisions)))
	return nil
}

func TestEntriesAreStoredAfterASecondUntilTheyHaveUsedUpTheirShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := &countingLedger{}
		counts := newTally("box", ledger)
		go counts.recordNowAndThen(t.Context(), slog.New(slog.DiscardHandler))
		storedAfter := func(wait time.Duration, entries int) {
			t.Helper()
			ledger.entries.Store(0)
			for i := range entries {
				counts.note(events.EgressVerdict{Host: fmt.Sprint("n", i), Allowed: i%2 == 0})
			}
			after(wait - time.Millisecond)
			want.Equal(t, ledger.entries.Load(), 0)
			after(time.Millisecond)
			want.Equal(t, int(ledger.entries.Load()), entries)
		}
		storedAfter(time.Second, 512)
		storedAfter(time.Second, 512)
		storedAfter(time.Second, 512) // of which the two seconds so far have earned two
		storedAfter(511*time.Second, 1)
	})
}

func TestASilentBoxIsWaitedForByItsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for port, wanted := range map[uint16]time.Duration{22: 0, 80: 10 * time.Second, 443: 10 * time.Second, 7000: time.Second} {
			box, _ := net.Pipe()
			began := time.Now()
			want.NoError(t, (&opening{Conn: box}).await(patienceFor(port)))
			want.Equal(t, time.Since(began), wanted)
		}
	})
}
