package service

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

type namelessServer struct{ Server }

func (namelessServer) Describe(context.Context) (protocol.ServerStatus, error) {
	return protocol.ServerStatus{}, nil
}

func TestTicketsAndBrowserSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Service{Server: namelessServer{}}
		s.OpenSessions("owner")
		defer func() { want.NoError(t, s.CloseSessions()) }()
		pass := func(d time.Duration) {
			time.Sleep(d)
			synctest.Wait()
		}
		issue := func() string {
			ticket, err := s.ConsoleTicket(t.Context(), Caller{Session: s.Owner()}, protocol.Empty{})
			want.NoError(t, err)
			want.Equal(t, time.Until(ticket.ExpiresAt), 2*time.Minute)
			_, secret, _ := strings.Cut(ticket.URL, "#ticket=")
			return secret
		}

		used, late := issue(), issue()
		pass(2*time.Minute - time.Second)
		secret, err := s.RedeemConsoleTicket(used)
		want.NoError(t, err)
		pass(time.Second)
		want.Equal(t, len(s.sessions.byLink), 0)
		_, err = s.RedeemConsoleTicket(late)
		want.Code(t, err, protocol.CodeUnauthenticated)

		pass(12*time.Hour - 2*time.Second)
		session, err := s.SignIn(t.Context(), secret)
		want.NoError(t, err)
		want.NoError(t, session.Ended().Err())
		pass(time.Second)
		want.Code(t, context.Cause(session.Ended()), protocol.CodeUnauthenticated)
		want.Equal(t, len(s.sessions.byHash), 0)
		want.NoError(t, s.Owner().Ended().Err())
	})
}
