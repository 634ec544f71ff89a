package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// MaxInFlight is how many requests and streams one token may have under way, at all doors together.
const MaxInFlight = 1024

// Roles lists who may use an operation at all. The rules say on which boxes.
type Roles []events.Role

// The sets of roles that operations are open to.
var (
	Admins     = Roles{events.RoleAdmin}
	Overseers  = Roles{events.RoleAdmin, events.RoleAuditor}
	Members    = Roles{events.RoleAdmin, events.RoleMember}
	Readers    = Roles{events.RoleAdmin, events.RoleMember, events.RoleAuditor}
	Publishers = Roles{events.RoleAdmin, events.RoleMember, events.RolePublisher}
	Everyone   = Roles{events.RoleAdmin, events.RoleMember, events.RolePublisher, events.RoleAuditor}
)

// Session is one token in use. All of that token's connections share it.
type Session struct {
	Actor string
	Role  events.Role
	// ID is the same for a token across restarts, and differs between two tokens of one actor. It is no secret.
	ID string
	// Provider is what a token of that role may register.
	Provider string

	ended               context.Context
	end                 context.CancelCauseFunc
	inFlight, following atomic.Int64
	large               struct {
		sync.Once
		slots chan struct{}
	}
	// lender is set in the session of a ticket or a browser.
	lender   *Session
	browsers browsers
}

// Ended is done once the token has been revoked or has expired, or the service closes. Doors then cut its connections.
func (s *Session) Ended() context.Context { return s.ended }

type boundTo struct{}

// Bind returns a context that also ends with the session. A door that serves many requests on one saves each the cost.
func (s *Session) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, boundTo{}, s))
	forget := context.AfterFunc(s.ended, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}

// Caller is who makes a request, as a door has established it.
type Caller struct {
	*Session
	RequestKey string
}

// System is the caller of the server's own chores.
var System = Caller{Session: &Session{Actor: events.SystemActor, Role: events.RoleAdmin, ended: context.Background()}}

type sessions struct {
	owner     *Session
	ownerHash string
	// ticketKey signs tickets. Every server of a fleet has the same.
	ticketKey string

	mu       sync.RWMutex
	byHash   map[string]*Session
	byLink   map[string]*Session // the unused tickets of the console
	watching sync.WaitGroup
}

func hashOf(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// OpenSessions lets callers in. ownerToken is the home's own, which stands for the actor admin.
func (s *Service) OpenSessions(ownerToken string) {
	owner := &Session{Actor: access.Admin, Role: events.RoleAdmin, ID: access.Admin}
	owner.ended, owner.end = context.WithCancelCause(context.Background())
	s.sessions = sessions{owner: owner, ownerHash: hashOf(ownerToken), ticketKey: ownerToken, byHash: map[string]*Session{}, byLink: map[string]*Session{}}
}

// CloseSessions ends them all. No door may be open.
func (s *Service) CloseSessions() error {
	s.sessions.owner.end(nil)
	s.sessions.watching.Wait()
	return nil
}

// Owner returns the session of whoever can reach the home's private socket.
func (s *Service) Owner() *Session { return s.sessions.owner }

func unauthenticated(why string) error {
	return protocol.Errorf(protocol.CodeUnauthenticated,
		"get a token from `berth token create`, or admin.token in the server's home; set BERTH_TOKEN to it, or send it as `Authorization: Bearer TOKEN`", "%s", why)
}

// SignIn returns the session of a token. It takes no turn in the sequencer's queue.
func (s *Service) SignIn(ctx context.Context, token string) (*Session, error) {
	if token = strings.TrimSpace(token); token == "" {
		return nil, unauthenticated("the request has no token")
	}
	// How long a comparison of hashes takes says nothing about a token.
	return s.sessionOf(ctx, hashOf(token))
}

func (s *Service) sessionOf(ctx context.Context, hash string) (*Session, error) {
	all := &s.sessions
	if hash == all.ownerHash {
		return all.owner, nil
	}
	all.mu.RLock()
	session := all.byHash[hash]
	all.mu.RUnlock()
	if session != nil && session.ended.Err() == nil {
		return session, nil
	}
	if _, err := s.activeToken(ctx, hash); err != nil {
		return nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if session := all.byHash[hash]; session != nil && session.ended.Err() == nil {
		return session, nil
	}
	// Again, and under the lock, so that a revocation either finds the session or is found here.
	row, err := s.activeToken(ctx, hash)
	if err != nil {
		return nil, err
	}
	session = &Session{Actor: row.Name, Role: row.Role, ID: row.ID(), Provider: row.Provider}
	session.ended, session.end = context.WithCancelCause(all.owner.ended)
	all.byHash[hash] = session
	all.watching.Go(func() { s.watchToken(session, hash) })
	return session, nil
}

func (s *Service) activeToken(ctx context.Context, hash string) (row access.Token, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		var active bool
		if row, active = access.Active(v, hash); !active {
			return unauthenticated("the token is not this server's, or has been revoked or has expired")
		}
		return nil
	})
	return row, err
}

func (s *Service) watchToken(session *Session, hash string) {
	err := s.Engine.Await(session.ended, access.Subject(session.Actor), func(v *state.View) (bool, error) {
		_, active := access.Active(v, hash)
		return !active, nil
	})
	s.sessions.mu.Lock()
	defer s.sessions.mu.Unlock()
	if session.end(endOfToken(err)); s.sessions.byHash[hash] == session {
		delete(s.sessions.byHash, hash)
	}
}

func endOfToken(err error) error {
	if err != nil {
		return err
	}
	return unauthenticated("the token has been revoked or has expired")
}

func (all *sessions) revoked(hash string) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	if session := all.byHash[hash]; session != nil {
		session.end(endOfToken(nil))
	}
}

// Serve does the work of an operation or a stream, if the caller's role is among those given and they have room for one
// more. The work's context ends with the caller's session.
func (s *Service) Serve(ctx context.Context, caller Caller, name string, roles Roles, work func(context.Context) error) error {
	began := time.Now()
	err := caller.serve(ctx, name, roles, work)
	s.observe(name, time.Since(began), err)
	return err
}

func (c Caller) serve(ctx context.Context, name string, roles Roles, work func(context.Context) error) error {
	if c.ended.Err() != nil {
		return context.Cause(c.ended)
	}
	if !slices.Contains(roles, c.Role) {
		return protocol.Errorf(protocol.CodeForbidden, "use a token with one of these roles: "+roles.String(), "%s has the role %s, which may not use %s", c.Actor, c.Role, name)
	}
	if c.Actor == access.Admin && c.lender == nil {
		return work(ctx) // whose session lasts as long as the doors do
	}
	defer c.token().inFlight.Add(-1)
	if c.token().inFlight.Add(1) > MaxInFlight {
		busy := protocol.Errorf(protocol.CodeOverloaded, "wait for some answers, then try again", "%s already has %d requests under way", c.Actor, MaxInFlight)
		busy.RetryAfterMs = 200
		return busy
	}
	if ctx.Value(boundTo{}) != c.Session {
		var cancel context.CancelFunc
		ctx, cancel = c.Bind(ctx)
		defer cancel()
	}
	err := work(ctx)
	if errors.Is(err, context.Canceled) && c.ended.Err() != nil {
		return context.Cause(c.ended)
	}
	return err
}

func (r Roles) String() string {
	names := make([]string, len(r))
	for i, role := range r {
		names[i] = string(role)
	}
	return strings.Join(names, ", ")
}
