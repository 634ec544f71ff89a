package fleet

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// LocalHost returns the address of this machine from which the inviting server is reached. It sends nothing.
func (i Invitation) LocalHost(ctx context.Context) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", i.Address)
	if err != nil {
		return "", i.unreachable(err)
	}
	defer conn.Close()
	host, _, err := net.SplitHostPort(conn.LocalAddr().String())
	return host, err
}

func (i Invitation) unreachable(err error) error {
	return protocol.Errorf(protocol.CodeServerUnreachable, "check that the server which made the invitation runs, and that its --fleet-listen can be reached from here",
		"cannot reach %.200s: %v", i.Address, err)
}

// Join uses an invitation up. If it is cut off it can be repeated in the same folder, whose key the fleet may already know.
func Join(ctx context.Context, config Config, i Invitation, name string, external bool) (*Member, error) {
	id, err := loadIdentity(config.Dir, true)
	if err != nil {
		return nil, err
	}
	h := hello{Installation: i.Installation, Join: &JoinRequest{Secret: i.Secret, Role: i.Role, Name: name, External: external}}
	policy := backoff.NewExponentialBackOff(backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(joinTimeout))
	w, err := backoff.RetryWithData(func() (welcome, error) {
		conn, w, err := id.greet(ctx, Entry{Address: i.Address, Key: i.Key}, h, joinTimeout)
		switch code := protocol.CodeOf(err); {
		case err == nil:
			_ = conn.Close()
			return w, nil
		case code == protocol.CodeUnavailable:
			return w, err
		case errors.Is(err, errStranger):
			err = protocol.Errorf(protocol.CodeJoinRefused, "ask for a new invitation", "the server at %.200s is not the one that made this invitation", i.Address)
		case code == "":
			err = i.unreachable(err)
		}
		return w, backoff.Permanent(err)
	}, backoff.WithContext(policy, ctx))
	if err != nil {
		return nil, err
	}
	m := newMember(config, id, membership{Name: w.Name, Role: i.Role, Roster: w.Roster})
	return m, m.save()
}

// Found makes a single node the first of a fleet.
func Found(config Config, name, installation string, external bool) (*Member, error) {
	id, err := loadIdentity(config.Dir, true)
	if err != nil {
		return nil, err
	}
	self := Entry{Name: name, Role: events.NodeServer, Key: id.key}
	m := newMember(config, id, membership{Name: name, Role: self.Role, Roster: Roster{Installation: installation, Founder: name, External: external, Nodes: []Entry{self}}})
	return m, m.save()
}
