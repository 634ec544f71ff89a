package natsapi

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/natslink"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/timespan"
)

// onPluginOpening is all that the account of a provider's token serves.
func (a *account) onPluginOpening(msg *nats.Msg) {
	if msg.Reply == "" || a.ctx.Err() != nil {
		return
	}
	if serve := a.door.plugins.Take(a.ctx, a.conn, msg, a.session.Provider); serve != nil {
		a.work.Go(func() { serve(a.borrow) })
	}
}

// borrow returns the reason for which the plug-in need not come again, if there is one.
func (a *account) borrow(conn *natslink.Conn, opening natslink.Opening) *protocol.Error {
	err := a.door.Service.Borrow(a.ctx, service.Lender{Provider: opening.Provider, Version: opening.Release, Link: nodelink.New(conn, false)})
	if ended := context.Cause(a.session.Ended()); ended != nil {
		err = ended
	}
	switch protocol.CodeOf(err) {
	case protocol.CodeUnauthenticated, protocol.CodeForbidden, protocol.CodeNameInUse, protocol.CodeNodeNotFound, protocol.CodeInvalidRequest, protocol.CodeLimitReached:
		return service.Coded(err)
	}
	if err != nil {
		timespan.Pause(a.ctx, retryWait) // since it will be back at once
	}
	return nil
}
