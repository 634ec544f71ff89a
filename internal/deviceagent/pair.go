package deviceagent

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/scrub"
)

// maxSaid is the length at which a path or a problem is cut for a report.
const maxSaid = 300

// pair is one pairing on its device. Its methods are called with the session's lock held.
type pair struct {
	session *session
	id      string
	order   devicelink.Order
	folder  *folder // nil unless it syncs, and may
	barred  error   // why it may not
	mirror  *mirror
}

func newPair(s *session, id string) *pair {
	_ = os.MkdirAll(s.Home.path(pairingsDir, id), 0o700) // a sync that needs it says why not
	return &pair{session: s, id: id}
}

// isHeld counts a hold that this version does not know. Under unreachable alone it goes on calling, as only an answer lifts that.
func isHeld(holds []events.Hold, but ...events.Hold) bool {
	return slices.ContainsFunc(holds, func(hold events.Hold) bool { return hold != events.HoldUnreachable && !slices.Contains(but, hold) })
}

func (p *pair) converge(order devicelink.Order) {
	s, was := p.session, p.order
	p.order, p.barred = order, nil
	var dir string
	if order.Mode == events.ModeSync {
		dir, p.barred = s.Home.admit(s.settings, order.LocalDir)
		// The path had no link in it when it was paired, and the box of a folder around it can put one there.
		if p.barred = cmp.Or(s.unusable, p.barred); p.barred == nil && dir != order.LocalDir {
			p.barred = refuse("%s now leads to %s by a link; put the folder back, or end the pairing with `berth sync stop`", order.LocalDir, dir)
		}
	}
	if p.folder != nil && (p.barred != nil || !slices.Equal(order.Ignore, was.Ignore)) {
		p.folder.close()
		p.folder = nil
	}
	if p.folder == nil && p.barred == nil && dir != "" {
		p.folder, p.barred = openFolder(s, order, dir)
	}
	if p.folder != nil {
		p.folder.converge(order, s.settings)
	}
	if !order.Mirroring {
		p.mirror.close()
		p.mirror = nil
		return
	} else if p.mirror == nil {
		p.mirror = openMirror(s, p.id)
	}
	p.mirror.ignore(order.IgnoredPorts)
}

func (p *pair) close() {
	if p.folder != nil {
		p.folder.close()
	}
	p.mirror.close()
}

func (p *pair) state() (state devicelink.State) {
	switch {
	case p.folder != nil:
		state = p.folder.state()
	case p.barred != nil:
		state.Phase, state.Failure = "failing", wordsOf(p.barred)
	case p.mirror != nil:
		state.Phase = "mirroring"
	default:
		state.Phase = "off"
	}
	state.Ports = p.mirror.ports()
	return state
}

// wordsOf returns an error as a person is to read it.
func wordsOf(err error) string {
	if coded, ok := errors.AsType[*protocol.Error](err); ok {
		return coded.Message + "; " + coded.Remedy
	}
	return scrub.Shorten(err.Error(), 2*maxSaid)
}
