package fleet

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestWhoIsChosen(t *testing.T) {
	able := func(name string, change func(*stand)) stand {
		s := stand{Name: name, Fitness: Fitness{Able: true, Rules: 5}}
		if change != nil {
			change(&s)
		}
		return s
	}
	a, b, c := able("a", nil), able("b", nil), able("c", nil)
	ahead := func(s *stand) { s.skew = time.Hour }
	for name, test := range map[string]struct {
		stands []stand
		leader string
	}{
		"the first by name":         {[]stand{c, b, a}, "a"},
		"nobody of a minority":      {[]stand{a}, ""},
		"nobody while one is bound": {[]stand{a, able("b", func(s *stand) { s.Bound = true })}, ""},
		"one that can read the log": {[]stand{{Name: "a"}, b}, "b"},
		"the stream's leader":       {[]stand{a, able("b", func(s *stand) { s.Near = true })}, "b"},
		"the oldest release":        {[]stand{able("a", func(s *stand) { s.Near = true }), able("b", func(s *stand) { s.Rules = 4 })}, "b"},
		"one that has won already":  {[]stand{a, b, able("c", func(s *stand) { s.Chosen, s.Bound = true, true })}, "c"},
		"not a clock that is off":   {[]stand{able("a", func(s *stand) { s.skew, s.Steady = time.Hour, true }), b, c}, "b"},
		"neither of two clocks":     {[]stand{able("a", ahead), b}, ""},
		"but for the steady one":    {[]stand{able("a", ahead), able("b", func(s *stand) { s.Steady = true })}, "b"},
	} {
		t.Run(name, func(t *testing.T) { want.Equal(t, choose(test.stands, 2), test.leader) })
	}
}

func TestALeadersClockNeverShowsAJump(t *testing.T) {
	var offset time.Duration
	clock := NewClock(func() time.Time { return time.Now().Add(offset) })
	offset = time.Second
	want.Equal(t, clock.Jumped(), false)
	offset = 24 * time.Hour
	want.Equal(t, []bool{time.Until(clock.Now()) < time.Hour, clock.Jumped()}, []bool{true, true})
}

func TestANodeOfAnotherProtocolIsRefused(t *testing.T) {
	for _, h := range []hello{{Oldest: newestProtocol + 1, Newest: newestProtocol + 2}, {}} {
		want.Equal(t, h.check("").Code, protocol.CodeJoinRefused)
	}
	want.Equal(t, hello{Oldest: newestProtocol, Newest: newestProtocol + 1}.check(""), nil)
}

func TestARosterNeverGoesBack(t *testing.T) {
	later := Roster{Installation: "i", Position: 9, Stage: Copying, Nodes: []Entry{{Name: "a"}, {Name: "b"}}}
	earlier := Roster{Installation: "i", Position: 8, Stage: Single, Nodes: []Entry{{Name: "a"}}}
	foreign := Roster{Installation: "other", Position: 10, Stage: Replicated}
	want.Equal(t, []Roster{later.merged(earlier), earlier.merged(later), later.merged(foreign)}, []Roster{later, later, later})
}
