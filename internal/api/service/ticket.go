package service

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// BoxTicketPrefix starts a ticket, which stands for one token at one box. A ticket is worked out and not stored, so it
// costs no event, is the same each time, and ends with the token or the box.
const BoxTicketPrefix = "berthbox_"

// A ticket has the letters of other tokens, by which the door to ports keeps it from boxes.
const macLength = 32

var ticketLetters = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Holding is a ticket that has been recognised.
type Holding struct {
	Caller Caller
	Box    protocol.Box
}

func (s *Service) ticket(prefix string, row box.Box, actor, tokenID string) string {
	mac := hmac.New(sha256.New, []byte(s.sessions.ticketKey))
	_, _ = fmt.Fprintln(mac, prefix, row.ID, row.Undeleted, actor, tokenID) // a hash takes everything
	return prefix + ticketLetters.EncodeToString(mac.Sum(nil))[:macLength] + ticketLetters.EncodeToString([]byte(actor))
}

// bearer returns the active token that a ticket stands for at a box.
func (s *Service) bearer(v *state.View, prefix string, row box.Box, ticket string) (access.Token, bool) {
	actor, _ := ticketLetters.DecodeString(ticket[min(len(prefix)+macLength, len(ticket)):]) // or the comparison fails
	token, id, active := s.tokenOf(v, string(actor))
	return token, active && hmac.Equal([]byte(ticket), []byte(s.ticket(prefix, row, token.Name, id)))
}

// tokenOf also returns the Session.ID of an actor's token.
func (s *Service) tokenOf(v *state.View, actor string) (token access.Token, id string, active bool) {
	if actor == access.Admin {
		token.Name, token.Hash = actor, s.sessions.ownerHash
		return token, access.Admin, true
	}
	if access.CheckName(actor) != nil {
		return token, "", false
	}
	token, _ = access.Tokens.Get(v, actor)
	return token, token.ID(), token.State == protocol.TokenActive
}

// Tickets returns the caller's ticket for a box, and the one for its ports.
func (s *Service) Tickets(ctx context.Context, caller Caller, id string) (forBox, forPorts string, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, id, box.MayShow)
		if err == nil {
			forBox, forPorts = s.ticket(BoxTicketPrefix, row, caller.Actor, caller.ID), s.ticket(PortTokenPrefix, row, caller.Actor, caller.ID)
		}
		return err
	})
	return forBox, forPorts, err
}

// Redeem says whose ticket it is. A box that is not live gives CodeBoxNotFound, whatever the ticket.
func (s *Service) Redeem(ctx context.Context, id, ticket string) (Holding, error) {
	return s.holding(ctx, func(v *state.View) (box.Box, access.Token, error) {
		row, err := liveRow(v, id)
		if err != nil {
			return row, access.Token{}, err
		}
		token, valid := s.bearer(v, BoxTicketPrefix, row, ticket)
		if !valid || !row.Allows(access.Of(v, token.Name), box.MayShow) {
			err = protocol.Errorf(protocol.CodeUnauthenticated, "connect to the box again", "the access token is not one for this box, or has ended")
		}
		return row, token, err
	})
}

// FindTicket looks among the live boxes with a label for a ticket that fits, as one does that has signed something.
func (s *Service) FindTicket(ctx context.Context, label string, fits func(ticket string) bool) (Holding, error) {
	s.seekingTicket.Lock()
	defer s.seekingTicket.Unlock()
	if ctx.Err() != nil {
		return Holding{}, context.Cause(ctx)
	}
	return s.holding(ctx, func(v *state.View) (box.Box, access.Token, error) {
		admins, everyone := []string{access.Admin}, []string{access.Admin}
		for name, token := range access.Tokens.Scan(v, "", "") {
			if token.State != protocol.TokenActive {
				continue
			}
			if everyone = append(everyone, name); access.Of(v, name).IsAdmin() {
				admins = append(admins, name)
			}
		}
		for _, id := range box.Live.Scan(v, "", "") {
			row, err := liveRow(v, id)
			if _, labelled := row.Spec.Labels[label]; err != nil || !labelled {
				continue
			}
			actors := everyone
			if len(row.Shares) == 0 && row.Spec.Policy == nil {
				actors = slices.Concat([]string{row.Owner}, admins)
			}
			for _, actor := range actors {
				token, id, active := s.tokenOf(v, actor)
				if active && row.Allows(access.Of(v, actor), box.MayShow) && fits(s.ticket(BoxTicketPrefix, row, actor, id)) {
					return row, token, nil
				}
			}
		}
		return box.Box{}, access.Token{}, protocol.Errorf(protocol.CodeUnauthenticated, "have the URL signed again", "the signature is not that of a live box")
	})
}

func (s *Service) holding(ctx context.Context, find func(*state.View) (box.Box, access.Token, error)) (held Holding, _ error) {
	var hash string
	err := s.Engine.ReadLocal(ctx, func(v *state.View) error {
		row, token, err := find(v)
		if err == nil {
			held.Box, hash = row.Describe(v), token.Hash
		}
		return err
	})
	if err == nil {
		held.Caller.Session, err = s.sessionOf(ctx, hash)
	}
	return held, err
}

// Glance describes a live box to a door that has its id and no caller.
func (s *Service) Glance(ctx context.Context, id string) (described protocol.Box, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		row, err := liveRow(v, id)
		if err == nil {
			described = row.Describe(v)
		}
		return err
	})
	return described, err
}

func liveRow(v *state.View, id string) (box.Box, error) {
	if id != "" && !strings.ContainsRune(id, 0) {
		if row, known := box.Boxes.Get(v, id); known && !row.Leaving() {
			return row, nil
		}
	}
	return box.Box{}, protocol.Errorf(protocol.CodeBoxNotFound, "create another", "no live box has the id %.64q", id)
}
