package natsapi

import (
	"context"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/memcap"
)

// login puts each connection into the account of its token.
type login struct{ *Door }

// Check implements server.Authentication.
func (l login) Check(client server.ClientAuthentication) bool {
	options := client.GetOpts()
	if subtle.ConstantTimeCompare([]byte(options.Password), []byte(l.password)) == 1 {
		space, err := l.server.LookupAccount(options.Username)
		if err == nil {
			client.RegisterUser(&server.User{Account: space})
		}
		return err == nil
	}
	ctx, cancel := context.WithTimeout(l.ctx, loginTimeout)
	defer cancel()
	for {
		session, err := l.Service.SignIn(ctx, options.Token)
		if err != nil {
			return false
		}
		a, err := l.accountOf(ctx, session)
		if err != nil {
			if l.ctx.Err() == nil {
				l.Logger.Warn("a NATS client could not be let in", "actor", session.Actor, "error", err)
			}
			return false
		}
		if admitted := a.admit(client); admitted || a.ctx.Err() == nil {
			return admitted
		}
		select {
		case <-a.gone: // it may only have made room for another
		case <-ctx.Done():
			return false
		}
	}
}

// accountName is also that of a folder and a token of subjects. It holds what is needed to tell whether its token lives.
func accountName(session *service.Session) string {
	return session.ID + "-" + base64.RawURLEncoding.EncodeToString([]byte(session.Actor))
}

func parseAccountName(name string) (actor, id string, ok bool) {
	id, encoded, ok := strings.Cut(name, "-")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	return string(decoded), id, ok && err == nil
}

// accountOf opens the account at its token's first login.
func (d *Door) accountOf(ctx context.Context, session *service.Session) (*account, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.ctx.Err(); err != nil {
		return nil, err
	}
	name := accountName(session)
	if a := d.accounts[name]; a != nil {
		return a, nil
	}
	if !d.makeRoom() {
		return nil, errors.New("too many tokens are in use at the NATS door")
	}
	if d.installation == "" {
		log, err := d.Service.Engine.Status(ctx)
		if err != nil {
			return nil, err
		}
		d.installation = log.Installation
		d.work.Go(func() { d.watchLog(log.Position) })
	}
	a, err := d.openAccount(name, session)
	if err != nil {
		return nil, err
	}
	d.accounts[name] = a
	d.work.Go(func() {
		<-a.ctx.Done()
		a.close()
		d.mu.Lock()
		delete(d.accounts, name)
		d.mu.Unlock()
		close(a.gone)
		d.sweep()
	})
	return a, nil
}

// makeRoom reports whether one more account can be opened, for which it may close one that is not in use. It needs d.mu.
func (d *Door) makeRoom() bool {
	open := 0
	for _, a := range d.accounts {
		if a.ctx.Err() == nil {
			open++
		}
	}
	if open < memcap.Scale(maxAccounts) {
		return true
	}
	for _, a := range d.accounts {
		if a.endIfUnused() {
			return true
		}
	}
	return false
}
