package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	ticketLife  = 2 * time.Minute
	browserLife = 12 * time.Hour
	// maxBrowsers is how many unused tickets one token can have, and how many browsers. One more ends the oldest.
	maxBrowsers = 16
)

// browsers is what a token has lent to the web console. None of it is stored, so it ends with the term.
type browsers struct {
	mu                sync.Mutex
	tickets, signedIn []*Session
}

func consoleOps() []Op {
	return []Op{define(protocol.OpConsoleTicket, Control, Everyone, (*Service).ConsoleTicket, "Get a URL that signs one browser in to the web console as the caller")}
}

// token returns the session of the token itself, whose limits its browsers share.
func (s *Session) token() *Session {
	if s.lender != nil {
		return s.lender
	}
	return s
}

// lend makes a secret stand for a token, in index and in lent, until its life is over or the token ends.
func (all *sessions) lend(token *Session, secret string, life time.Duration, index map[string]*Session, lent *[]*Session) {
	session, hash := &Session{Actor: token.Actor, Role: token.Role, ID: token.ID, lender: token}, hashOf(secret)
	session.ended, session.end = context.WithCancelCause(token.ended)
	all.mu.Lock()
	index[hash] = session
	all.mu.Unlock()
	all.watching.Go(func() {
		select {
		case <-session.ended.Done():
		case <-time.After(life):
			session.end(signedOut())
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(index, hash)
	})

	token.browsers.mu.Lock()
	defer token.browsers.mu.Unlock()
	if *lent = slices.DeleteFunc(*lent, func(s *Session) bool { return s.ended.Err() != nil }); len(*lent) == maxBrowsers {
		(*lent)[0].end(signedOut())
	}
	*lent = append(*lent, session)
}

func signedOut() error {
	return protocol.Errorf(protocol.CodeUnauthenticated, "run `berth console` again", "the browser's session has ended")
}

// ConsoleTicket implements protocol.OpConsoleTicket.
func (s *Service) ConsoleTicket(ctx context.Context, caller Caller, _ protocol.Empty) (protocol.ConsoleTicket, error) {
	if caller.lender != nil {
		return protocol.ConsoleTicket{}, protocol.Errorf(protocol.CodeForbidden, "use the token itself", "a browser's session cannot sign in another")
	}
	status, err := s.Server.Describe(ctx)
	if err != nil {
		return protocol.ConsoleTicket{}, err
	}
	ticket := newSecret()
	s.sessions.lend(caller.Session, ticket, ticketLife, s.sessions.byLink, &caller.browsers.tickets)
	return protocol.ConsoleTicket{URL: status.URL + protocol.RouteConsole + "#ticket=" + ticket, ExpiresAt: time.Now().Add(ticketLife).UTC()}, nil
}

// RedeemConsoleTicket uses up a ticket, and returns a secret that SignIn takes in the place of the token behind it.
func (s *Service) RedeemConsoleTicket(ticket string) (secret string, err error) {
	all, hash := &s.sessions, hashOf(ticket)
	all.mu.Lock()
	held := all.byLink[hash]
	delete(all.byLink, hash)
	all.mu.Unlock()
	if held == nil || held.ended.Err() != nil {
		return "", protocol.Errorf(protocol.CodeUnauthenticated, "run `berth console` for a new one", "this link has been used, or has expired")
	}
	held.end(nil)
	secret = NewToken()
	all.lend(held.lender, secret, browserLife, all.byHash, &held.lender.browsers.signedIn)
	return secret, nil
}

// SignOut ends a browser's session, and cuts its connections. A token's own session stays.
func (s *Session) SignOut() {
	if s.lender != nil {
		s.end(signedOut())
	}
}
