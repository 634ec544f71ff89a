package audit

import (
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// rememberedSubjects bounds the revisions that are kept in mind, at twice this many.
const rememberedSubjects = 1 << 15

// coverage checks that an export has what its filter chooses, as far as the events themselves can show. It is what stands
// against a signer who leaves something out.
type coverage struct {
	filter protocol.ExportFilter
	size   uint64 // of the log
	lost   holes

	last    uint64 // the latest position, lost or not
	started bool   // an event has come
	// gap is the first position to be missing after an event. With Until, that is where the export may end.
	gap uint64

	// The latest event of each subject that has had one lately, by a hash, since a subject may be long.
	young, old map[uint64]revision
	seed       maphash.Seed
	forgetful  bool
	unchecked  uint64
}

type revision struct{ number, position uint64 }

func newCoverage(filter protocol.ExportFilter, lost []events.LostRange, size uint64) *coverage {
	return &coverage{
		filter: filter, size: size, lost: holes{ranges: lost}, young: map[uint64]revision{}, old: map[uint64]revision{}, seed: maphash.MakeSeed(),
	}
}

func missing(position uint64) error { return fmt.Errorf("the signer left out position %d", position) }

func (c *coverage) reach(position uint64) {
	if c.gap == 0 && position != c.last+1 && (c.started || c.filter.Since.IsZero()) {
		c.gap = c.last + 1
	}
	c.last = position
}

func (c *coverage) addLost(position uint64) error {
	if position != c.lost.next() {
		return errors.New("the position is lost, and not the next that the opening line declares to be")
	}
	c.lost.passed = position
	c.reach(position)
	return nil
}

func (c *coverage) add(event *events.Event) error {
	f := c.filter
	if f.Box != "" && event.Box != f.Box || event.Time.Before(f.Since) || !f.Until.IsZero() && event.Time.After(f.Until) {
		return errors.New("the event is not one that the export's filter chooses")
	}
	if err := c.lost.before(event.Position+1, missing); err != nil {
		return err
	}
	c.reach(event.Position)
	if c.started = true; f.Box != "" {
		return c.follow(event)
	} else if c.gap != 0 {
		return missing(c.gap)
	}
	return nil
}

// follow checks that the event is its subject's next. All of a subject's events concern the same box.
func (c *coverage) follow(event *events.Event) error {
	key := maphash.String(c.seed, event.Subject)
	before, known := c.young[key]
	if !known {
		before, known = c.old[key]
	}
	switch {
	case event.Revision == before.number+1:
	case event.Revision > before.number && c.lost.passed > before.position:
	case !known && !c.filter.Since.IsZero():
	case !known && c.forgetful:
		c.unchecked++
	default:
		return fmt.Errorf("the signer left out an event of %.80q: revision %d follows revision %d", event.Subject, event.Revision, before.number)
	}
	if len(c.young) == rememberedSubjects {
		c.forgetful, c.old, c.young = len(c.old) > 0, c.young, c.old
		clear(c.young)
	}
	c.young[key] = revision{event.Revision, event.Position}
	return nil
}

// close returns what rests on the signature alone.
func (c *coverage) close() (claims []string, err error) {
	if lost := c.lost.next(); lost != 0 {
		return nil, missing(lost)
	}
	f := c.filter
	if c.reach(c.size + 1); f.Box == "" && f.Until.IsZero() && c.gap != 0 {
		return nil, missing(c.gap)
	}
	if f.Box != "" {
		claims = append(claims, "that no command, copy or other subject of the box is left out whole, or lacks its last events")
	}
	if !f.Since.IsZero() {
		claims = append(claims, "that no event of the period comes before the first one here")
	}
	if !f.Until.IsZero() {
		claims = append(claims, "that no event of the period comes after the last one here")
	}
	if c.unchecked > 0 {
		claims = append(claims, fmt.Sprintf("that nothing is left out before the events whose subjects had been quiet for too long to follow (%d)", c.unchecked))
	}
	return claims, nil
}
