package fleet

import (
	"cmp"
	"time"
)

// maxSkew is how far a leader's clock may be from the others'.
const maxSkew = 5 * time.Second

// Fitness is what a server can say for itself as a leader.
type Fitness struct {
	// Able says that it has just read the end of the log.
	Able bool `json:"able,omitzero"`
	// Rules is the version of its rules. The oldest leads, so that all can read what it stores.
	Rules int `json:"rules,omitzero"`
	// Near says that it leads the log's stream.
	Near bool `json:"near,omitzero"`
}

// stand is where a server stands in an election.
type stand struct {
	Fitness
	Name string `json:"name"`
	// Bound says that it is a leader, has one, or may still be counted on by one.
	Bound bool `json:"bound,omitzero"`
	// Chosen says that it has won an election, and not yet resigned.
	Chosen bool `json:"chosen,omitzero"`
	// Steady says that its clock agrees with the last leader's.
	Steady bool      `json:"steady,omitzero"`
	Now    time.Time `json:"now"`

	skew time.Duration // from the clock of the server that has asked
}

// choose returns who is to lead, or "" if nobody is yet. The stands include the chooser's own.
func choose(stands []stand, majority int) string {
	free := 0
	for _, s := range stands {
		if s.Chosen {
			return s.Name
		} else if !s.Bound {
			free++
		}
	}
	var best *stand
	for _, s := range onTime(stands, majority) {
		if free >= majority && s.Able && (best == nil || s.before(*best)) {
			best = &s
		}
	}
	if best == nil {
		return ""
	}
	return best.Name
}

// onTime returns those whose clocks agree with a majority's. If there is none, as between two, the last leader's decides.
func onTime(stands []stand, majority int) []stand {
	var agreeing, steady []stand
	for _, s := range stands {
		near := 0
		for _, other := range stands {
			if (s.skew - other.skew).Abs() <= maxSkew {
				near++
			}
		}
		if near >= majority {
			agreeing = append(agreeing, s)
		} else if s.Steady {
			steady = append(steady, s)
		}
	}
	if len(agreeing) > 0 {
		return agreeing
	}
	return steady
}

func (s stand) before(other stand) bool {
	far := func(s stand) int {
		if s.Near {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(s.Rules, other.Rules), cmp.Compare(far(s), far(other)), cmp.Compare(s.Name, other.Name)) < 0
}
