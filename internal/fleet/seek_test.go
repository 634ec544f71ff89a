package fleet

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
)

func TestAWinnerGivesWayToOneThatHasWonMeanwhile(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var listening sync.WaitGroup
	defer listening.Wait()
	defer stop()
	roster := Roster{Installation: "here", Stage: Replicated}
	var members []*Member
	var listeners []net.Listener
	for _, name := range []string{"rival", "seeker"} {
		config := Config{Dir: t.TempDir(), Now: time.Now, Logger: slog.New(slog.DiscardHandler)}
		id, err := loadIdentity(config.Dir, true)
		want.NoError(t, err)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		want.NoError(t, err)
		defer listener.Close()
		members, listeners = append(members, newMember(config, id, membership{Name: name, Role: events.NodeServer})), append(listeners, listener)
		roster.Nodes = append(roster.Nodes, Entry{Name: name, Role: events.NodeServer, Key: id.key, Address: listener.Addr().String()})
	}
	rival, seeker := members[0], members[1]
	rival.Roster, seeker.Roster = roster, roster
	// The clock is read as a stand is given, so the rival wins just after it has said that it is unable.
	rival.config.Now = func() time.Time {
		rival.stand.Chosen = true
		return time.Now()
	}
	listening.Go(func() { rival.Listen(ctx, listeners[0]) })

	rounds := 0
	_, err := seeker.Seek(ctx, Seeker{Fitness: func(context.Context) Fitness {
		if rounds++; rounds == 3 {
			stop()
		}
		return Fitness{Able: true}
	}})
	want.Equal(t, errors.Is(err, context.Canceled), true)
	want.Equal(t, rounds, 3)
}
